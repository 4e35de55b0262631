import assert from "node:assert/strict";
import { encode } from "../../src/base/text.ts";
import { BuildLog } from "../../src/sandbox/build/progress.ts";
import { type BuildOutputOptions, createBuildOutput } from "../../src/cli/screens/build_output.ts";
import type { BuildEvent, StepState } from "../../src/engine/build_event.ts";
import { StatusReader } from "../../src/engine/buildkit/status.ts";
import { message } from "../../src/engine/buildkit/wire.ts";

function step(id: string, state: StepState, took = 0): BuildEvent {
  const internal = id.startsWith("[internal]");
  return { type: "step", id, name: id, state, internal, inputs: [], startedAt: 0, endedAt: took };
}
const log = (step: string, text: string): BuildEvent => ({ type: "log", step, text });
const progress = (step: string, current: number): BuildEvent => ({
  type: "progress",
  step,
  action: "downloading",
  current,
});

Deno.test("status messages give each change once, and whole lines", () => {
  const vertex = (times: object) => message({ 1: message({ 1: "id", 3: "[1/1] RUN x", ...times }) });
  const [started, ended] = [vertex({ 5: message({ 1: 1 }) }), vertex({ 5: message({ 1: 1 }), 6: message({ 1: 2 }) })];
  const output = (bytes: Uint8Array) => message({ 3: message({ 1: "id", 3: 1, 4: bytes }) });
  const text = encode("é\r\n10%\r99%\nrest");
  const reader = new StatusReader();
  const events = [vertex({}), started, started, output(text.slice(0, 1)), output(text.slice(1)), ended, started, ended]
    .flatMap((status) => reader.read(status))
    .map((event) => event.type === "step" ? event.state : event.type === "log" ? event.text : ".");
  assert.equal(events.join(" "), ". started . . é 99% rest done . .");
});

Deno.test("the history keeps every step, the last lines and the newest progress", () => {
  const history = new BuildLog();
  history.append(step("a", "started"));
  for (let line = 0; line < 6000; line++) {
    [log("a", String(line)), progress("a", line)].forEach((event) => history.append(event));
  }
  history.append({ type: "activity" });
  history.append(log("a", "x".repeat(1e6)));
  const events = history.replay();
  assert.equal(events.length, 5003);
  assert.deepEqual(events.slice(0, 3), [
    step("a", "started"),
    { type: "note", text: "earlier lines of output no longer kept: 1001" },
    log("a", "1001"),
  ]);
  assert.deepEqual(events.slice(-2), [progress("a", 5999), log("a", `${"x".repeat(2000)}…`)]);
});

function shown(events: BuildEvent[], terminal: BuildOutputOptions["terminal"]) {
  let [text, time] = ["", 0];
  const output = createBuildOutput({ write: (more) => text += more, terminal, now: () => time += 100 });
  for (const event of events) output.show(event);
  output.finish();
  return text;
}

const events = [
  { type: "note", text: "Dockerfile changed" } as const,
  step("[internal] send context", "started"),
  progress("[internal] send context", 1),
  step("[internal] send context", "done"),
  step("[1/3] COPY . /", "cached"),
  step("[2/3] RUN a", "started"),
  step("[3/3] RUN b", "started"),
  log("[3/3] RUN b", "\x1b[31mred\x1b[0m \x1b]0;title\x07"),
  log("[2/3] RUN a", "語".repeat(50)),
  step("[2/3] RUN a", "done", 2500),
  step("[3/3] RUN b", "failed"),
];

Deno.test("plain output names each step and gives its lines", () => {
  assert.deepEqual(shown(events, false).split("\n"), [
    "Dockerfile changed",
    "[1/3] COPY . / (cached)",
    "[2/3] RUN a",
    "[3/3] RUN b",
    "  | red \\x1b]0;title\\x07",
    "[2/3] RUN a (continued)",
    `  | ${"語".repeat(50)}`,
    "  done in 2.5 s",
    "[3/3] RUN b (continued)",
    "  failed",
    "",
  ]);
});

Deno.test("a terminal gets lines that fit, and is left with the finished steps", () => {
  const text = shown(events, { columns: () => 30, colour: false });
  const screen: string[] = [];
  for (const part of text.split("\r")) {
    const [erase = "", count = 0] = new RegExp("^\x1b\\[(\\d+)A\x1b\\[J").exec(part) ?? [];
    screen.length -= Number(count);
    const lines = part.slice(erase.length).split("\n").slice(0, -1);
    for (const line of lines) assert.match(line.replaceAll("語", "xx"), /^\P{Cc}{0,29}$/u);
    screen.push(...lines);
  }
  assert.match(text, /│ 語+…/);
  assert.deepEqual(screen, [
    "Dockerfile changed",
    "✓ [1/3] COPY . /       cached",
    "✓ [2/3] RUN a           2.5 s",
    "✗ [3/3] RUN b            0 ms",
  ]);
});
