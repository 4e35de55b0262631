// Times the digest of large contexts beside `git status`, and measures what it costs the rest of the process.

import { systemClock } from "../src/base/clock.ts";
import { encode } from "../src/base/text.ts";
import { formatBytes, formatDuration, GIB } from "../src/base/units.ts";
import { SETTLE_MS } from "../src/sandbox/digest/file_tree.ts";
import { Fixture } from "../tools/digest_fixture.ts";

const FILES_PER_DIRECTORY = 25;
const REPEATS = 5;
const DOCKERFILE = "FROM scratch\nCOPY . /src\n";

interface Cost {
  readonly ms: number;
  readonly longestStallMs: number;
  readonly addedBytes: number;
}

async function costOf(work: () => Promise<unknown>): Promise<Cost> {
  const baseline = Deno.memoryUsage().rss;
  const started = performance.now();
  let lastTick = started;
  let longestStallMs = 0;
  let addedBytes = 0;
  const tick = (): void => {
    longestStallMs = Math.max(longestStallMs, performance.now() - lastTick);
    addedBytes = Math.max(addedBytes, Deno.memoryUsage().rss - baseline);
    lastTick = performance.now();
  };
  const timer = setInterval(tick, 1);
  await work().finally(() => clearInterval(timer));
  tick();
  return { ms: performance.now() - started, longestStallMs, addedBytes };
}

async function medianCostOf(work: () => Promise<unknown>): Promise<Cost> {
  const costs: Cost[] = [];
  while (costs.length < REPEATS) costs.push(await costOf(work));
  return costs.sort((a, b) => a.ms - b.ms)[REPEATS >> 1] as Cost;
}

async function git(cwd: string, ...args: string[]): Promise<void> {
  const { success } = await new Deno.Command("git", { args, cwd, stderr: "inherit" }).output();
  if (!success) throw new Error(`git ${args.join(" ")} failed`);
}

function row(name: string, ...cells: string[]): string {
  return name.padEnd(36) + cells.map((cell) => cell.padStart(15)).join("").trimEnd();
}

function costRow(name: string, { ms, longestStallMs }: Cost): string {
  return row(name, formatDuration(ms), formatDuration(longestStallMs));
}

async function treeRows(count: number): Promise<string[]> {
  using fixture = new Fixture({ Dockerfile: DOCKERFILE, ".dockerignore": ".git\n**/node_modules\n**/*.log\n" });
  for (let index = 0; index < count; index++) {
    const directory = Math.floor(index / FILES_PER_DIRECTORY);
    // Repeated contents keep git's object store small; the digest reads every file regardless.
    fixture.write({ [`p${directory % 100}/m${directory}/file${index}.rs`]: `// ${index % 100}\n`.repeat(200) });
  }
  await systemClock.sleep(SETTLE_MS);
  await git(fixture.context, "init", "--quiet");
  await git(fixture.context, "add", ".");
  const identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "commit.gpgsign=false"];
  await git(fixture.context, ...identity, "-c", "gc.auto=0", "commit", "--quiet", "--no-verify", "--message=files");
  const label = `${count.toLocaleString("en")} files`;
  let edits = 0;
  return [
    costRow(`${label}, no cache`, await costOf(() => fixture.inputs())),
    costRow(`${label}, new process`, await costOf(() => (fixture.restart(), fixture.inputs()))),
    costRow(`${label}, unchanged`, await medianCostOf(() => fixture.inputs())),
    costRow(
      `${label}, one edited`,
      await medianCostOf(() => (fixture.write({ "p0/m0/file0.rs": String(edits++) }), fixture.inputs())),
    ),
    row(`${label}, git status`, formatDuration((await medianCostOf(() => git(fixture.context, "status", "-s"))).ms)),
  ];
}

async function largeFileRow(): Promise<string> {
  using fixture = new Fixture({ Dockerfile: DOCKERFILE, large: "" });
  await Deno.truncate(`${fixture.context}/large`, 2 * GIB);
  await systemClock.sleep(SETTLE_MS);
  const cost = await costOf(() => Promise.all([fixture.inputs(), fixture.inputs(), fixture.inputs()]));
  const cells = [formatDuration(cost.ms), formatDuration(cost.longestStallMs), formatBytes(cost.addedBytes)];
  return row("one 2 GiB file, three callers", ...cells);
}

export async function digestBenchmark(): Promise<string> {
  // The large file goes first, while there is no freed memory for it to hide in.
  const rows = [await largeFileRow(), ...await treeRows(20_000), ...await treeRows(200_000)];
  return [row("digest", "time", "longest stall", "memory added"), ...rows].join("\n");
}

if (import.meta.main) await Deno.stdout.write(encode(`${await digestBenchmark()}\n`));
