// Turns the text of a Podman build into build events.
import { type BuildEvent, startedStep, type StepEvent, type StepState } from "../build_event.ts";

const LAST_LINES = 10;
/** Output that never ends a line is broken here, so that it shows and does not pile up. */
const LONGEST_LINE = 16 * 1024;
const STEP = /^(?:\[(\d+)\/\d+\] )?STEP (\d+\/\d+): (.*)$/;
const RESULT = /^--> (Using cache )?([0-9a-f]{11,64})$/;
const CHATTER = /^((\[\d+\/\d+\] )?COMMIT( \S+)?|Successfully (tagged|built) \S+|[0-9a-f]{64})$/;
/** runc says this before it kills what a step left running. */
const RUNTIME_NOISE = /^time="[^"]+" level=\w+ msg="Failed to remove (cgroup|paths)/;

/** Turns the text of a Podman build into events. Buildah runs one step at a time. */
export class BuildahOutput {
  #step: StepEvent | undefined;
  #count = 0;
  #cached = false;
  #unfinished = "";
  #lastLines: string[] = [];

  constructor(private readonly now: () => number) {}

  /** The step that is running, and the end of its output. */
  get current(): { readonly name: string; readonly lastLines: readonly string[] } | undefined {
    return this.#step && { name: this.#step.name, lastLines: this.#lastLines };
  }

  /** At least one event for each frame's text. */
  read(text: string): BuildEvent[] {
    // Buildah's own lines come in frames of their own, even after half a line of output.
    const events = text.startsWith("--> ") || STEP.test(text.trimEnd()) ? this.#flush() : [];
    const lines = (this.#unfinished + text).split("\n");
    this.#unfinished = lines.pop() ?? "";
    events.push(...lines.flatMap((line) => this.#line(line)));
    if (this.#unfinished.length > LONGEST_LINE) events.push(...this.#flush());
    return events.length > 0 ? events : [{ type: "activity" }];
  }

  /** The last events of a build that ends in this state. `current` still gives the step that failed. */
  end(state: StepState): BuildEvent[] {
    return [...this.#flush(), ...this.#step ? [{ ...this.#step, state, endedAt: this.now() }] : []];
  }

  #flush(): BuildEvent[] {
    const rest = this.#unfinished;
    this.#unfinished = "";
    return rest === "" ? [] : this.#log(rest);
  }

  #line(line: string): BuildEvent[] {
    const [, stage, position, instruction] = STEP.exec(line) ?? [];
    if (instruction !== undefined) {
      const ended = this.end("done");
      const name = `[${stage ? `stage-${stage} ` : ""}${position}] ${instruction}`;
      const internal = instruction.startsWith("LABEL com.zackees.bosn.");
      this.#step = { ...startedStep(`step-${++this.#count}`, name, this.now()), internal };
      [this.#cached, this.#lastLines] = [false, []];
      return [...ended, this.#step];
    }
    const [, usingCache, image] = RESULT.exec(line) ?? [];
    if (image === undefined) return CHATTER.test(line) || RUNTIME_NOISE.test(line) ? [] : this.#log(line);
    this.#cached ||= usingCache !== undefined;
    const step = usingCache ? undefined : this.#step;
    if (!step) return [];
    this.#step = undefined;
    return [{ ...step, state: this.#cached ? "cached" : "done", endedAt: this.now(), image }];
  }

  #log(line: string): BuildEvent[] {
    if (!this.#step) return [];
    const text = line.split("\r").findLast((part) => part !== "") ?? "";
    if (this.#lastLines.push(text) > LAST_LINES) this.#lastLines.shift();
    return [{ type: "log", step: this.#step.id, text }];
  }
}
