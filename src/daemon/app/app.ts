// What a use case is given: the daemon's parts that it names, and the client that sent the request.
import type { Clock } from "../../base/clock.ts";
import type { JobQueue } from "../../sandbox/build/job_queue.ts";
import type { Doors } from "../../door/doors.ts";
import type { BuildEvent } from "../../engine/build_event.ts";
import type { Command } from "../../sandbox/exec/command.ts";
import type { ProcessProbe } from "../../base/platform/process.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import type { LivePolicy } from "../../config/policy/live_policy.ts";
import type { Registry } from "../../store/registry/registry.ts";
import type { ServiceKeeper } from "../../sandbox/services.ts";
import type { EngineLink } from "./engine_link.ts";
import type { RunningWork } from "./running_work.ts";

/** What the daemon offers to use cases. Each names the parts that it needs. */
interface App {
  readonly paths: StatePaths;
  readonly registry: Registry;
  readonly clock: Clock;
  readonly probe: ProcessProbe;
  readonly log: (text: string) => void;
  readonly policy: LivePolicy;
  readonly link: EngineLink;
  readonly jobs: JobQueue;
  readonly services: ServiceKeeper;
  readonly work: RunningWork;
  readonly doors: Doors;
  readonly collectSoon: () => void;
}

export type Needs<Part extends keyof App = keyof App> = Pick<App, Part>;

/** The program that sent the request. */
export interface Sender {
  /** Aborts when it exits, however it does. */
  readonly gone: AbortSignal;
  show(event: BuildEvent): void;

  /** Starts the command and carries its streams and signals. Returns its exit code, or throws the reason of `stop`. */
  relay(command: Command, terminal: boolean, stop: AbortSignal): Promise<number>;
}
