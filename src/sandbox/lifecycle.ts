// The commands that a dev container runs once after its container is created, and once after each start.
import type { Requester } from "./build/images.ts";
import type { Container } from "../engine/objects.ts";
import type { Lifecycle, MainCommand } from "../config/manifest/stack.ts";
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

const MAIN_LOG = "/tmp/dev-container-command.log";
/**
 * Starts its arguments in the background, and gives them half a second's start on the lifecycle commands. It prints
 * only if they fail within that time. There is no log if the user cannot write to /tmp.
 */
const START_MAIN = `log=${MAIN_LOG}; true 2>/dev/null >$log || log=/dev/null
"$@" >>$log 2>&1 </dev/null &
sleep 0.5 2>/dev/null || sleep 1
kill -0 $! 2>/dev/null || wait $! || echo "exited with $?"`;

/** The sandbox outlives its main command, so a failure is a warning. The arguments may hold secrets, and are not shown. */
async function startMain(
  { argv, user, directory }: MainCommand,
  { hooks, container, watcher, stop, asRoot }: LifecycleRun,
): Promise<void> {
  const context: ExecContext = {
    ...asRoot,
    user,
    directory: { path: directory, create: true },
    wrap: (shell) => asRoot.wrap([...shell, "sh", ...argv]),
  };
  const warn: Requester["watcher"] = (event) => {
    if (event.type !== "log" || !event.text.startsWith("exited with")) return;
    watcher({ type: "warning", text: `the dev container's command ${event.text}; see \`bosn run cat ${MAIN_LOG}\`` });
  };
  await hooks.once("main", container, { context, lines: [START_MAIN] }, warn, stop);
}

/** Runs the steps that this container has not had yet. A `bare` command needs only the container's own preparation. */
export async function runLifecycle(
  { onCreate, onStart, main }: Lifecycle,
  run: LifecycleRun,
  bare: boolean,
): Promise<void> {
  const { hooks, container, watcher, stop, asRoot, asUser } = run;
  await hooks.once("root-create", container, { context: asRoot, lines: onCreate.asRoot }, () => {}, stop);
  if (bare) return;
  await hooks.once("root-start", container, { context: asRoot, lines: onStart.asRoot }, watcher, stop);
  if (main) await startMain(main, run);
  for (const [marker, lines] of [["create", onCreate.asUser], ["start", onStart.asUser]] as const) {
    if (lines.length > 0) await hooks.once(marker, container, { context: await asUser(), lines }, watcher, stop);
  }
}
