// Turns BuildKit's status messages into build events.
import type { BuildEvent, LogEvent, StepEvent, StepState } from "../build_event.ts";
import { Fields } from "./wire.ts";

export interface FailedStep {
  readonly name: string;
  readonly error: string;
  readonly lastLines: readonly string[];
}

/** One of a step's two output streams, between line endings. */
interface Output {
  readonly step: string;
  readonly decoder: TextDecoder;
  unfinished: string;
}

const LAST_LINES = 10;
/** Output that never ends a line is broken here, so that it shows and does not pile up. */
const LONGEST_LINE = 16 * 1024;
/** Instructions are named "[stage 2/5] RUN …"; everything else is the builder's own doing. */
const INSTRUCTION = /^\[[^\]]*\d+\/\d+\]/;

/** Turns BuildKit's status messages, which repeat themselves and split lines anywhere, into events. */
export class StatusReader {
  readonly #steps = new Map<string, StepEvent>();
  readonly #outputs = new Map<string, Output>();
  readonly #lastLines = new Map<string, string[]>();
  readonly #warnings = new Set<string>();
  #failed: { readonly step: StepEvent; readonly error: string } | undefined;

  /** At least one event for each message. */
  read(statusResponse: Uint8Array): BuildEvent[] {
    const status = new Fields(statusResponse);
    const steps = status.messages(1).flatMap((vertex) => this.#step(vertex));
    const ended = steps.filter(({ state }) => state !== "started");
    const output = [
      ...status.messages(3).flatMap((log) => this.#log(log)),
      ...ended.flatMap(({ id }) => this.flush(id)),
    ];
    // A step's output belongs after its start and before its end.
    const isLastOfStep = (step: StepEvent): boolean => step.state !== "started" && this.#steps.get(step.id) === step;
    const events = [
      ...steps.filter((step) => !isLastOfStep(step)),
      ...status.messages(2).flatMap(progressOf),
      ...output,
      ...steps.filter(isLastOfStep),
      ...status.messages(4).flatMap((warning) => this.#warning(warning.text(3))),
    ];
    return events.length > 0 ? events : [{ type: "activity" }];
  }

  /** The unfinished lines of one step, or of all. */
  flush(step?: string): LogEvent[] {
    return [...this.#outputs].flatMap(([key, output]) => {
      if (step !== undefined && output.step !== step) return [];
      this.#outputs.delete(key);
      const rest = output.unfinished + output.decoder.decode();
      return rest === "" ? [] : [this.#line(output.step, rest)];
    });
  }

  /** The first step to fail. */
  failedStep(): FailedStep | undefined {
    if (!this.#failed) return undefined;
    const { step, error } = this.#failed;
    return { name: step.name, error, lastLines: this.#lastLines.get(step.id) ?? [] };
  }

  #step(vertex: Fields): StepEvent[] {
    const id = vertex.text(1);
    const name = vertex.text(3);
    const error = vertex.text(7);
    const startedAt = vertex.time(5);
    const endedAt = vertex.time(6);
    const state = stateOf({ error, cached: vertex.number(4) !== 0, startedAt, endedAt });
    if (state === undefined) return [];
    const step: StepEvent = {
      type: "step",
      id,
      name,
      state,
      internal: !INSTRUCTION.test(name),
      inputs: vertex.texts(2),
      ...(startedAt === undefined ? {} : { startedAt }),
      ...(endedAt === undefined ? {} : { endedAt }),
    };
    const known = this.#steps.get(id);
    if (!isNews(step, known)) return [];
    this.#steps.set(id, step);
    if (state === "failed") this.#failed ??= { step, error };
    if (state === "started" || state === "cached" || known?.state === "started") return [step];
    // The engine merges the start of a quick step into its end.
    const { endedAt: _, ...start } = step;
    return [{ ...start, state: "started" }, step];
  }

  #log(log: Fields): LogEvent[] {
    const step = log.text(1);
    const output = this.#outputs.getOrInsertComputed(
      `${step} ${log.number(3)}`,
      () => ({ step, decoder: new TextDecoder(), unfinished: "" }),
    );
    const lines = (output.unfinished + output.decoder.decode(log.bytes(4), { stream: true })).split("\n");
    output.unfinished = lines.pop() ?? "";
    if (output.unfinished.length > LONGEST_LINE) {
      lines.push(output.unfinished);
      output.unfinished = "";
    }
    return lines.map((line) => this.#line(step, line));
  }

  #line(step: string, line: string): LogEvent {
    // A progress bar redraws itself after a carriage return; only its last state is worth keeping.
    const text = line.split("\r").findLast((part) => part !== "") ?? "";
    const last = this.#lastLines.getOrInsert(step, []);
    if (last.push(text) > LAST_LINES) last.shift();
    return { type: "log", step, text };
  }

  #warning(text: string): BuildEvent[] {
    if (this.#warnings.has(text)) return [];
    this.#warnings.add(text);
    return [{ type: "warning", text }];
  }
}

/** Undefined for a step that is only planned. */
function stateOf(
  vertex: { error: string; cached: boolean; startedAt?: number; endedAt?: number },
): StepState | undefined {
  if (vertex.error) return vertex.error.endsWith("context canceled") ? "cancelled" : "failed";
  if (vertex.cached) return "cached";
  if (vertex.endedAt !== undefined) return "done";
  return vertex.startedAt === undefined ? undefined : "started";
}

function isNews(step: StepEvent, known: StepEvent | undefined): boolean {
  if (!known) return true;
  const start = step.startedAt ?? 0;
  const knownStart = known.startedAt ?? 0;
  // A step that is done and starts again has a later start; a message that is merely late does not.
  if (step.state === "started") return known.state !== "started" && start > knownStart;
  return step.state !== known.state || (step.state === "done" && start > knownStart);
}

function progressOf(transfer: Fields): BuildEvent[] {
  const current = transfer.number(4);
  const total = transfer.number(5);
  if (current <= 0) return [];
  const action = transfer.text(3) || "transferring";
  return [{ type: "progress", step: transfer.text(2), action, current, ...(total > 0 ? { total } : {}) }];
}
