// The commands that a dev container runs once after its container is created, and once after each start.
import type { Requester } from "./build/images.ts";
import type { Container } from "../engine/objects.ts";
import type { Stack } from "../config/manifest/stack.ts";
import type { ExecContext } from "./exec/step.ts";
import type { Hooks } from "./hooks.ts";

export interface LifecycleRun {
  readonly hooks: Hooks;
  readonly container: Container;
  readonly watcher: Requester["watcher"];
  readonly stop: AbortSignal;
  readonly asRoot: ExecContext;
  /** Asked again before each step, since an earlier step may have changed the user's environment. */
  readonly asUser: () => Promise<ExecContext>;
}

/** Runs the steps that this container has not had yet. A `bare` command needs only the container's own preparation. */
export async function runLifecycle(
  { onCreate, onStart }: NonNullable<Stack["lifecycle"]>,
  { hooks, container, watcher, stop, asRoot, asUser }: LifecycleRun,
  bare: boolean,
): Promise<void> {
  await hooks.once("root-create", container, { context: asRoot, lines: onCreate.asRoot }, () => {}, stop);
  if (bare) return;
  await hooks.once("root-start", container, { context: asRoot, lines: onStart.asRoot }, watcher, stop);
  for (const [marker, lines] of [["create", onCreate.asUser], ["start", onStart.asUser]] as const) {
    if (lines.length > 0) await hooks.once(marker, container, { context: await asUser(), lines }, watcher, stop);
  }
}
