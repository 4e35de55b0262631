import { type BosnError, type Failure, failureOf, hasCode } from "../../base/errors.ts";
import type { BuildEvent } from "../../engine/build_event.ts";
import type { Owner } from "../../model/owner.ts";
import { BuildLog } from "./progress.ts";

/** `pending` waits for its own stack's build to end, and `queued` for one of the machine's slots. */
export type JobState = "pending" | "queued" | "running" | "succeeded" | "failed" | "cancelled" | "superseded";

export interface JobRequest extends Owner {
  /** Requests with the same product share one job. */
  readonly product: string;
  readonly kind: "build" | "pull" | "pack";
  /** How long it may run without any output from the engine. */
  readonly silenceMs: number;
  work(job: Job): Promise<void>;
}

export interface JobSummary extends Owner {
  readonly id: string;
  readonly kind: JobRequest["kind"];
  readonly product: string;
  readonly state: JobState;
  readonly createdAt: number;
  readonly startedAt?: number;
  readonly endedAt?: number;
  readonly failure?: Failure;
}

export type Watcher = (event: BuildEvent) => void;

/** One build or pull. It belongs to the daemon: watchers come and go, and it runs on. */
export class Job {
  state: JobState = "pending";
  startedAt?: number;
  endedAt?: number;
  /** Whether a request from another workspace or stack waits for it too. */
  shared: boolean = false;
  readonly #log = new BuildLog();
  readonly #watchers = new Set<Watcher>();
  readonly #abort = new AbortController();
  readonly #ended = Promise.withResolvers<void>();
  #error: unknown;
  readonly signal: AbortSignal = this.#abort.signal;
  /** Resolves when the job has ended, whether or not it succeeded. */
  readonly ended: Promise<void> = this.#ended.promise;

  constructor(readonly id: string, readonly request: JobRequest, readonly createdAt: number) {}

  emit(event: BuildEvent): void {
    this.#log.append(event);
    for (const watcher of this.#watchers) watcher(event);
  }

  listen(watcher: Watcher): Disposable {
    this.#watchers.add(watcher);
    return { [Symbol.dispose]: () => void this.#watchers.delete(watcher) };
  }

  /** Replays what was kept, follows the rest, and throws if the job does not succeed. */
  async follow(watcher: Watcher): Promise<void> {
    this.#log.replay().forEach((event) => watcher(event));
    using _ = this.listen(watcher);
    await this.ended;
    if (this.state !== "succeeded") throw this.#error;
  }

  abort(reason: BosnError): void {
    this.#abort.abort(reason);
  }

  end(now: number, error?: unknown): void {
    this.endedAt = now;
    this.#error = error;
    this.state = stateAfter(error);
    this.#ended.resolve();
  }

  summary(): JobSummary {
    const { id, state, createdAt, startedAt, endedAt, request: { workspace, stack, kind, product } } = this;
    const failure = this.#error === undefined ? undefined : failureOf(this.#error);
    return { id, state, createdAt, startedAt, endedAt, workspace, stack, kind, product, failure };
  }
}

function stateAfter(error: unknown): JobState {
  if (error === undefined) return "succeeded";
  if (hasCode(error, "build.superseded")) return "superseded";
  return hasCode(error, "build.cancelled", "build.stalled") ? "cancelled" : "failed";
}
