// Lists the commands and builds that run, so that the guard or a shutdown can stop them.
import { type Clock, SECOND } from "../../base/clock.ts";
import { type BosnError, hasCode } from "../../base/errors.ts";
import type { JobQueue } from "../../sandbox/build/job_queue.ts";
import type { EngineApi } from "../../engine/api.ts";
import type { Activity } from "../../engine/container_activity.ts";
import type { Writer } from "../../cleanup/guard/writers.ts";
import type { ServiceKeeper } from "../../sandbox/services.ts";

export interface Work extends Omit<Writer, "key"> {
  /** For people. */
  readonly description: string;
}

const PING_EVERY_MS = 5 * SECOND;

/** The commands and builds that are running. */
export class RunningWork {
  readonly #jobs: JobQueue;
  readonly #services: ServiceKeeper;
  readonly #commands = new Set<Work & Writer>();
  #watchingEngine = false;

  constructor(jobs: JobQueue, services: ServiceKeeper) {
    this.#services = services;
    this.#jobs = jobs;
  }

  add(work: Work): Disposable {
    const command = { ...work, key: work };
    this.#commands.add(command);
    return { [Symbol.dispose]: () => void this.#commands.delete(command) };
  }

  /** Oldest first. */
  all(): (Work & Writer)[] {
    const builds = this.#jobs.unfinished().filter(({ state }) => state === "running").map((job): Work & Writer => ({
      key: job,
      isBuild: true,
      description: `job ${job.id} for ${job.request.stack} in ${job.request.workspace}`,
      startedAt: job.startedAt ?? job.createdAt,
      stop: (reason) => this.#jobs.cancel(job, reason),
    }));
    return [...builds, ...this.#commands].sort((a, b) => a.startedAt - b.startedAt);
  }

  /** With the sandboxes' services, which can fill a disk as well as any command. */
  writers(): Writer[] {
    const services = this.#services.running().map(({ record, services, startedAt }) => {
      const signal = (order: "STOP" | "CONT") => async (): Promise<void> =>
        void await Promise.all(services.map(({ command }) => command?.signal(order)));
      const stop = async (reason: BosnError): Promise<void> => {
        for (const { log } of services) log.add(`[bosn] ${reason.message}`);
        await Promise.all([this.#services.stop(record), ...services.map(({ command }) => command?.kill())]);
      };
      const activity = async (): Promise<Activity> => {
        const all = await Promise.all(services.map(({ command }) => command?.activity()));
        const sum = (field: keyof Activity): number => all.reduce((total, one) => total + (one?.[field] ?? 0), 0);
        return { writtenBytes: sum("writtenBytes"), cachedBytes: 0, cpuMs: sum("cpuMs") };
      };
      return { key: services, startedAt, activity, freeze: signal("STOP"), thaw: signal("CONT"), stop };
    });
    return [...services, ...this.all()].sort((a, b) => a.startedAt - b.startedAt);
  }

  async stopAll(reason: BosnError, reasonForJobs: BosnError = reason): Promise<void> {
    // Queued jobs are cancelled first, or they would start as the running ones end.
    const jobs = this.#jobs.unfinished().toReversed().map((job) => this.#jobs.cancel(job, reasonForJobs));
    await Promise.allSettled([...jobs, ...[...this.#commands].map((command) => command.stop(reason))]);
  }

  /** A stream from a hung engine is merely silent, so the engine is asked for a sign of life while anything runs. */
  async watchEngine(api: EngineApi, clock: Clock): Promise<void> {
    if (this.#watchingEngine) return;
    this.#watchingEngine = true;
    do {
      await clock.sleep(Math.min(PING_EVERY_MS, api.timeoutMs));
      if (this.all().length === 0) break;
      // Twice, since the first may have been under way as the machine went to sleep.
      const ping = (): Promise<unknown> => api.call({ method: "GET", path: "/_ping" });
      await ping().catch(ping).catch((error) => hasCode(error, "engine.timeout") ? this.stopAll(error) : undefined);
    } while (this.all().length > 0);
    this.#watchingEngine = false;
  }
}
