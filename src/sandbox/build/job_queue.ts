// Queues builds and pulls, so that requests for the same image share one job.
import type { Clock } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { randomHex } from "../../base/text.ts";
import { formatDuration } from "../../base/units.ts";
import { isSameOwner } from "../../cleanup/buildcache/build_needs.ts";
import { Job, type JobRequest } from "./job.ts";

const FINISHED_JOBS_KEPT = 50;

/**
 * Each workspace and stack has at most one job in flight and one waiting, so rapid edits cannot pile up. Only a job
 * that has not started is ever dropped for a newer one.
 */
export class JobQueue {
  #open: Job[] = [];
  #finished: Job[] = [];
  #counter = 0;

  constructor(
    private readonly clock: Clock,
    private readonly slots: () => number,
    private readonly onEnd: (job: Job) => void,
  ) {}

  /** The job that will make the product: a new one, or one that the request joins. */
  submit(request: JobRequest): Job {
    // Another owner's pending job is not joined, because it waits for a build that this request does not need.
    const same = this.#open.find((job) =>
      job.request.product === request.product && !job.signal.aborted &&
      (job.state !== "pending" || isSameOwner(job.request, request))
    );
    if (same) {
      same.shared ||= !isSameOwner(same.request, request);
      return same;
    }
    const job = new Job(`j${++this.#counter}-${randomHex(4)}`, request, this.clock.now());
    const obsolete = this.#open.filter((other) =>
      isSameOwner(other.request, request) && other.state !== "running" && !other.shared
    );
    this.#open.push(job);
    for (const other of obsolete) {
      const message =
        `Job ${other.id} was superseded by ${job.id} before it started, because its inputs changed again.`;
      this.#end(other, new BosnError("build.superseded", message, "Run the command again to use the newest inputs."));
    }
    this.#advance();
    if (job.state !== "running") {
      const cause = job.state === "pending" ? "this stack's running build" : "a free build slot";
      job.emit({ type: "note", text: `job ${job.id} is waiting for ${cause}` });
    }
    return job;
  }

  /** Oldest first. */
  all(): Job[] {
    return [...this.#finished, ...this.#open].sort((a, b) => parseInt(a.id.slice(1)) - parseInt(b.id.slice(1)));
  }

  unfinished(): readonly Job[] {
    return this.#open;
  }

  find(id: string): Job {
    const job = this.all().find((known) => known.id === id);
    if (job) return job;
    throw new BosnError(
      "job.unknown",
      `There is no such job: ${id}.`,
      `\`bosn jobs\` lists the last ${FINISHED_JOBS_KEPT}.`,
    );
  }

  /** Resolves once the job has ended. */
  cancel(job: Job, reason: BosnError): Promise<void> {
    if (job.state === "running") job.abort(reason);
    else if (job.endedAt === undefined) {
      this.#end(job, reason);
      this.#advance();
    }
    return job.ended;
  }

  #advance(): void {
    for (const job of this.#open) {
      const first = this.#open.find((other) => isSameOwner(other.request, job.request));
      if (job === first && job.state === "pending") job.state = "queued";
      const running = this.#open.filter(({ state }) => state === "running").length;
      if (job.state === "queued" && running < this.slots()) void this.#run(job);
    }
  }

  async #run(job: Job): Promise<void> {
    job.state = "running";
    job.startedAt = this.clock.now();
    const finished = new AbortController();
    void this.#reapIfSilent(job, finished.signal);
    const error = await job.request.work(job).then(() => undefined, (thrown) => job.signal.reason ?? thrown);
    finished.abort();
    this.#end(job, error);
    this.#advance();
  }

  /** Cancels a job that stays silent. It counts sleeps because the clock jumps when a laptop wakes. */
  async #reapIfSilent(job: Job, finished: AbortSignal): Promise<void> {
    const steps = 10;
    let quietSteps = 0;
    using _ = job.listen(() => quietSteps = 0);
    while (quietSteps++ <= steps && !finished.aborted) await this.clock.sleep(job.request.silenceMs / steps, finished);
    if (finished.aborted) return;
    const message = `Job ${job.id} was cancelled after ${formatDuration(job.request.silenceMs)} without progress.`;
    job.abort(
      new BosnError("build.stalled", message, "If a step is meant to be silent that long, raise build_ttl_seconds."),
    );
  }

  #end(job: Job, error: unknown): void {
    job.end(this.clock.now(), error);
    this.#open = this.#open.filter((other) => other !== job);
    this.#finished = [...this.#finished, job].slice(-FINISHED_JOBS_KEPT);
    this.onEnd(job);
  }
}
