// Notes when each container last had a connection, so that `ls` can say how long a project has been idle.
import { SECOND } from "../../base/clock.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { readLastConnections, writeLastConnections } from "./files.ts";

const NOTED_EVERY_MS = 10 * SECOND;

export class LastConnections {
  #times: Record<string, number>;

  /** `containerIds` gives the containers that are still worth a note. */
  constructor(private readonly paths: StatePaths, private readonly containerIds: () => readonly string[]) {
    this.#times = readLastConnections(paths);
  }

  /** Counts the container as in use until the result is disposed of. */
  whileConnected(containerId: string): Disposable {
    this.#note(containerId);
    const timer = setInterval(() => this.#note(containerId), NOTED_EVERY_MS);
    return { [Symbol.dispose]: () => clearInterval(timer) };
  }

  #note(containerId: string): void {
    const now = Date.now();
    if (now - (this.#times[containerId] ?? 0) < NOTED_EVERY_MS) return;
    const known = this.containerIds();
    const kept = Object.entries(this.#times).filter(([id]) => known.includes(id));
    this.#times = { ...Object.fromEntries(kept), [containerId]: now };
    writeLastConnections(this.paths, this.#times);
  }
}
