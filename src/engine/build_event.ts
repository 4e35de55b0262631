// The events by which any builder reports its progress.
/** "cancelled" is a step that was cut short because another one failed. */
export type StepState = "started" | "cached" | "done" | "failed" | "cancelled";

/** A step changed state. One that fetches something may start again after it was done. */
export interface StepEvent {
  readonly type: "step";
  readonly id: string;
  readonly name: string;
  readonly state: StepState;
  /** The builder's own housekeeping, as opposed to a Dockerfile instruction or a pull. */
  readonly internal: boolean;
  /** The ids of the steps whose results this one uses. */
  readonly inputs: readonly string[];
  /** Milliseconds since the epoch, with a fraction: by the engine's clock in a build, by ours in a pull. */
  readonly startedAt?: number;
  readonly endedAt?: number;
  /** On Podman, the start of the id of the image that holds its result. */
  readonly image?: string;
}

/** One whole line of a step's output, without its ending. It may hold control characters. */
export interface LogEvent {
  readonly type: "log";
  readonly step: string;
  readonly text: string;
}

/** How many bytes a step has moved. It replaces the step's earlier progress. */
export interface ProgressEvent {
  readonly type: "progress";
  readonly step: string;
  readonly action: string;
  readonly current: number;
  readonly total?: number;
}

/** What a pull or a build reports while it runs. Plain data, so that it crosses to the CLI as JSON. */
export type BuildEvent =
  | StepEvent
  | LogEvent
  | ProgressEvent
  | { readonly type: "warning"; readonly text: string }
  | { readonly type: "note"; readonly text: string }
  /** The engine sent something that there is nothing to show for yet, such as half a line. */
  | { readonly type: "activity" };

/** The first event of a step that we time by our own clock, because the engine gives no times for it. */
export function startedStep(id: string, name: string, startedAt: number = Date.now()): StepEvent {
  return { type: "step", id, name, state: "started", internal: false, inputs: [], startedAt };
}
