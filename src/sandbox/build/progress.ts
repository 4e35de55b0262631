import type { BuildEvent } from "../../engine/build_event.ts";

const KEPT_LINES = 5000;
const KEPT_REMARKS = 200;
const LONGEST_TEXT = 2000;

/** The bounded history of one build, for a watcher who comes late. */
export class BuildLog {
  /** In order of arrival. An event under a key that is taken replaces the one there. */
  readonly #events = new Map<string, BuildEvent>();
  readonly #counts = { log: 0, remark: 0 };

  append(event: BuildEvent): void {
    switch (event.type) {
      case "log":
        return this.#keepLast("log", KEPT_LINES, { ...event, text: cut(event.text) });
      case "note":
      case "warning":
        return this.#keepLast("remark", KEPT_REMARKS, { ...event, text: cut(event.text) });
      case "progress":
        return this.#replace(`progress ${event.step}`, event);
      case "step": {
        const step = { ...event, name: cut(event.name) };
        this.#events.delete(`end ${step.id}`);
        if (step.state === "started") return void this.#events.set(`start ${step.id}`, step);
        this.#events.delete(`progress ${step.id}`);
        return void this.#events.set(`end ${step.id}`, step);
      }
    }
  }

  /** Every step, with the newest lines and progress, in the order they came. */
  replay(): BuildEvent[] {
    const dropped = this.#counts.log - KEPT_LINES;
    const events = [...this.#events.values()];
    if (dropped <= 0) return events;
    const note: BuildEvent = { type: "note", text: `earlier lines of output no longer kept: ${dropped}` };
    return events.toSpliced(events.findIndex(({ type }) => type === "log"), 0, note);
  }

  #keepLast(kind: "log" | "remark", kept: number, event: BuildEvent): void {
    const number = this.#counts[kind]++;
    this.#events.set(`${kind} ${number}`, event);
    this.#events.delete(`${kind} ${number - kept}`);
  }

  #replace(key: string, event: BuildEvent): void {
    this.#events.delete(key);
    this.#events.set(key, event);
  }
}

/** Copies, because a slice would keep the whole of the text it came from alive. */
function cut(text: string): string {
  return text.length > LONGEST_TEXT ? structuredClone(`${text.slice(0, LONGEST_TEXT).toWellFormed()}…`) : text;
}
