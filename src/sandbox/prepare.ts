// From a target to a sandbox that is ready for commands: image, pack, container, setup, services.
import { attempt, BosnError } from "../base/errors.ts";
import type { Requester } from "./build/images.ts";
import { EngineRefusal } from "../engine/api.ts";
import { UnmountedContainer } from "../engine/exec.ts";
import type { ImageDetails } from "../engine/objects.ts";
import { readEnvFiles } from "./exec/env_files.ts";
import {
  commandEnvironment,
  type EnvSources,
  keepingOddVariables,
  passedEnvironment,
  proxiesFor,
} from "./exec/environment.ts";
import { LaunchFailure } from "./exec/launcher.ts";
import { endOrphans } from "./exec/orphans.ts";
import type { ExecContext } from "./exec/step.ts";
import { sandboxUser } from "./exec/user.ts";
import { shownAt, startDirectory, type WorkdirInputs } from "./exec/workdir.ts";
import type { Stack } from "../config/manifest/stack.ts";
import { DOOR_DESTINATION } from "../model/names.ts";
import type { SandboxRecord } from "../store/registry/sandbox_records.ts";
import type { Lease } from "../store/lease.ts";
import { ownPathInside } from "./binds.ts";
import { type ClaimedContainer, noShell } from "./containers.ts";
import { converge, type Converged, type ConvergeDeps, convergeOn } from "./converge.ts";
import type { Hooks } from "./hooks.ts";
import { runLifecycle } from "./lifecycle.ts";
import { planMounts } from "./mount_plan.ts";
import { claimImage, ensurePack, type PackDeps, type PackSpec, setUpInPlace } from "./packs/packs.ts";
import { containersOf, type Sandboxes } from "./sandboxes.ts";
import { awaitReady, type ServiceKeeper } from "./services.ts";
import { ensureSetup } from "./setup.ts";
import type { Target } from "./target.ts";

export interface PrepareDeps {
  readonly converge: ConvergeDeps;
  readonly packs: PackDeps;
  readonly sandboxes: Sandboxes;
  readonly services: ServiceKeeper;
  readonly hooks: Hooks;
  /** Removes a workspace's replaced sandboxes, if they have drained. */
  readonly retire: (workspace: string) => Promise<void>;
}

export interface Prepared extends ClaimedContainer {
  readonly record: SandboxRecord;
  readonly converged: Converged;
  readonly envSources: EnvSources;
  readonly workdirInputs: WorkdirInputs;
}

export interface PrepareOptions {
  readonly stop: AbortSignal;
  /** Make the pack afresh. */
  readonly rebuild?: boolean;
}

/** For programs that ignore DOCKER_HOST. */
const LINK_DOOR = `mkdir -p /var/run && ln -s ${DOOR_DESTINATION}/docker.sock /var/run/docker.sock || :`;
const ATTEMPTS = 3;
const DRAIN_POLL_MS = 200;

/** Retries when a container or volume vanishes or stops midway. `work` must not have run a user's command. */
export async function retryIfVanished<T>({ lease }: Requester, stop: AbortSignal, work: () => Promise<T>): Promise<T> {
  for (let tries = 1;; tries++) {
    try {
      return await work();
    } catch (error) {
      if (error instanceof UnmountedContainer && tries < ATTEMPTS && await stopUnmounted(lease, error)) continue;
      const retryable = error instanceof LaunchFailure ||
        (error instanceof EngineRefusal && [404, 409].includes(error.status));
      if (!retryable || stop.aborted) throw error;
      if (tries < ATTEMPTS) continue;
      // A sandbox that stops each time it is started lacks a tool that its first process needs.
      throw /is not running|stopped/.test(error.message) ? noShell(lease) : error;
    }
  }
}

/** Whether it was stopped. Starting it again mounts its files, with all that was written to them. */
async function stopUnmounted({ requestId, store }: Lease, { containerId }: UnmountedContainer): Promise<boolean> {
  const { registry, remover } = store;
  await endOrphans(store);
  const sandbox = registry.resources.withPurpose("sandbox").find(({ engineId }) => engineId === containerId);
  return sandbox !== undefined && await remover.stopUnusable(sandbox, requestId) === "done";
}

/** The image and volumes, and the pack if the stack has one. `imageId` is what the sandbox runs. */
export async function prepareImage(
  deps: PrepareDeps,
  requester: Requester,
  { record, stack, effectiveStack: declared, worktree, withImage = (same) => same }: Target,
  afresh: boolean = false,
): Promise<{ converged: Converged; imageId: string; effectiveStack: Stack; unpacked?: PackSpec }> {
  if (record.snapshot) {
    const image = await snapshotOf(requester, record);
    const converged = await convergeOn(deps.converge, requester, stack, {
      image,
      generation: image.id,
      fork: record.parent && record.key,
      manifest: record.manifest,
    });
    return { converged, imageId: image.id, effectiveStack: withImage(declared, image) };
  }
  const converged = await converge(deps.converge, requester, stack, record.manifest);
  const effectiveStack = withImage(declared, converged.image);
  const unpacked = { converged, imageId: converged.image.id, effectiveStack };
  if (effectiveStack.imageSetup.length === 0) return unpacked;
  const spec = {
    // Features are installed without mounts, so that every worktree finds the same pack.
    stack: effectiveStack.lifecycle ? { ...effectiveStack, mounts: [], env: {} } : effectiveStack,
    worktree,
    base: converged.image,
    afresh,
    proxies: proxiesFor(effectiveStack, requester.host),
  };
  const pack = await ensurePack(deps.packs, requester, spec);
  return pack ? { ...unpacked, imageId: pack.id } : { ...unpacked, unpacked: spec };
}

/** A sandbox whose container runs, with the final form of its stack. */
interface Started {
  readonly claimed: ClaimedContainer;
  readonly record: SandboxRecord;
  readonly stack: Stack;
  readonly converged: Converged;
  readonly mountPlan: ReturnType<typeof planMounts>;
  readonly user: EnvSources["user"];
}

/** Brings the sandbox into being, and runs all that must precede a command: the lifecycle, `setup` and the services. */
export async function prepare(
  deps: PrepareDeps,
  requester: Requester,
  target: Target,
  options: PrepareOptions,
): Promise<Prepared> {
  const { host } = requester;
  const { bare } = target;
  // A fault in an env file is reported before anything is built.
  const fromFiles = bare
    ? attempt(() => readEnvFiles(target.stack.envFiles, host.env))
    : readEnvFiles(target.stack.envFiles, host.env);
  const started = await startSandbox(deps, requester, target, options);
  await requester.lease.store.pause("converged");
  return await makeReady(deps, requester, target, { ...started, fromFiles }, options.stop);
}

/** Converges the image and the volumes, and then finds or creates the container and starts it. */
async function startSandbox(
  deps: PrepareDeps,
  requester: Requester,
  target: Target,
  { stop, rebuild }: PrepareOptions,
): Promise<Started> {
  const { sandboxes, services } = deps;
  const { lease, host, watcher } = requester;
  const { engine: { api, info }, registry, clock } = lease.store;
  const { bare } = target;
  const mountPlan = planMounts(target);
  const { record } = target;
  if (record.parent) registry.resources.touchScope(record.parent, clock.now());

  const { converged, imageId, unpacked, effectiveStack: stack } = await prepareImage(deps, requester, target, rebuild)
    .catch((error: unknown) => {
      // A key that was left out may be why the build failed.
      const text = unhonouredWarning(target.effectiveStack);
      if (text) watcher({ type: "warning", text });
      throw error;
    });
  const { image, volumes } = converged;
  stop.throwIfAborted();
  if (!bare) services.refuseSecondWriter(record, stack, volumes);

  const user = sandboxUser(stack.user, image.user, host, info.rootless);
  const spec = { record, stack, converged, imageId, mountPlan, user };
  const claimed = await sandboxes.claim(lease, spec);
  if (mountPlan.stale && claimed.container.state !== "running") {
    registry.uses.demote(claimed.key);
    return await startSandbox(deps, requester, { ...target, record: { ...record, shown: [] } }, { stop });
  }
  const containerId = claimed.container.id;
  registry.sandboxes.update(record, {
    shown: mountPlan.worktrees,
    manifest: record.manifest,
    borrowedBy: record.borrowedBy,
    hasDoor: stack.docker || undefined,
    done: undefined,
  });
  if (claimed.container.state !== "running" || services.of(record)?.containerId !== containerId) {
    await services.stop(record);
  }
  const isStarting = claimed.container.state !== "running";
  const warning = unhonouredWarning(stack);
  // A key may be added to the file while the sandbox runs.
  if (warning && (sandboxes.isNewWarning(containerId, warning) || isStarting)) {
    watcher({ type: "warning", text: warning });
  }
  if (isStarting) await awaitOldSandbox(deps, requester, record, stack, containerId, stop);
  await sandboxes.start(
    lease,
    claimed,
    spec,
    unpacked && (() => setUpInPlace(api, containerId, unpacked, watcher, stop)),
  );
  return { claimed, record, stack, converged, mountPlan, user };
}

function unhonouredWarning({ devContainer }: Stack): string | undefined {
  const { unhonoured = [], source } = devContainer ?? {};
  return unhonoured.length > 0 ? `${source?.path}: bosn does not honour ${unhonoured.join(", ")}` : undefined;
}

async function makeReady(
  { services, hooks }: PrepareDeps,
  { lease: { store }, host, watcher }: Requester,
  target: Target,
  { claimed, record, stack, converged, mountPlan, user, fromFiles }: Started & Pick<EnvSources, "fromFiles">,
  stop: AbortSignal,
): Promise<Prepared> {
  const { engine: { api, objects }, clock } = store;
  const { worktree, bare = false } = target;
  const { image, volumes } = converged;
  const containerId = claimed.container.id;
  const sources = {
    stack,
    fromFiles,
    imageEnv: image.env,
    caller: host.env,
    proxies: proxiesFor(stack, host),
    user,
    terminal: false,
  };
  const covers = [...stack.tmpfs, ...stack.volumes.map(({ destination }) => destination)];
  const declared = {
    workspace: record.workspace,
    stackWorkdir: stack.workdir,
    imageWorkdir: image.workdir,
    binds: mountPlan.shown,
    covers,
  };
  const workdirInputs = mountPlan.atHostPath ? workdirAtHostPath(declared, worktree) : declared;
  const root = shownAt(worktree, workdirInputs);
  const { container } = claimed;
  const { lifecycle } = stack;
  const contextOf = (envSources: EnvSources): ExecContext => ({
    api,
    containerId,
    user: user.id,
    env: { ...commandEnvironment(envSources), ...passedEnvironment(envSources) },
    directory: startDirectory(workdirInputs),
    wrap: (argv) => keepingOddVariables(argv, envSources),
  });
  const currentSources = async (): Promise<EnvSources> => ({
    ...sources,
    ofDevContainer: lifecycle && await hooks.environmentOf(lifecycle, container, { api, user: user.id }),
  });
  const asRoot = {
    ...contextOf({ ...sources, ofDevContainer: lifecycle?.containerEnv }),
    user: "0",
    directory: { path: "/", create: false },
  };
  if (stack.docker) await hooks.once("door", container, { context: asRoot, lines: [LINK_DOOR] }, () => {}, stop);
  const asUser = async (): Promise<ExecContext> => contextOf(await currentSources());
  if (lifecycle) await runLifecycle(lifecycle, { hooks, container, watcher, stop, asRoot, asUser }, bare);
  const envSources = await currentSources();
  const prepared = { ...claimed, record, converged, envSources, workdirInputs };
  if (bare) return prepared;

  const context = contextOf(envSources);
  const atRoot = root ? { ...context, directory: { path: root, create: false } } : context;
  await ensureSetup(store, target, atRoot, volumes, watcher, stop);
  const set = await services.ensure(record, stack, context, volumes, objects);
  await awaitReady(stack, set, context, clock, stop);
  const cause = [stack.start, target.serviceIds];
  await hooks.once("after-ready", container, { context: atRoot, lines: stack.afterReady, cause }, watcher, stop);
  return prepared;
}

/** Where a command would start in the main worktree, moved to the same place in the caller's. */
function workdirAtHostPath(main: WorkdirInputs, worktree: string): WorkdirInputs {
  const root = shownAt(main.workspace, main);
  const usual = startDirectory(main).path;
  const subpath = root !== undefined && `${usual}/`.startsWith(`${root}/`) ? usual.slice(root.length) : "";
  return { ...main, workspace: worktree, stackWorkdir: `${ownPathInside(worktree)}${subpath}` };
}

async function snapshotOf({ lease }: Requester, { key, snapshot = "" }: SandboxRecord): Promise<ImageDetails> {
  const resource = lease.store.registry.resources.get(snapshot);
  const image = resource && await claimImage(lease, resource);
  if (image) return image;
  throw new BosnError(
    "pack.unknown",
    `The image that ${key} starts from has been removed from the engine.`,
    "Choose another with `bosn pack use`, or go back to the stack's own with `bosn up --rebuild`.",
  );
}

/** The sandbox that this one replaces holds its fixed ports, and runs its main command, until its last command ends. */
async function awaitOldSandbox(
  { retire }: PrepareDeps,
  { watcher, lease: { store: { registry, clock, engine: { objects } } } }: Requester,
  record: SandboxRecord,
  { ports, lifecycle }: Stack,
  containerId: string,
  stop: AbortSignal,
): Promise<void> {
  const fixed = ports.flatMap(({ host }) => host ?? []);
  const needsVolumes = lifecycle?.main?.mayWriteVolumes ?? false;
  for (let round = 0; fixed.length > 0 || needsVolumes; round++) {
    await retire(record.workspaceId);
    const others = containersOf(registry, record).filter(({ engineId }) => engineId !== containerId);
    const holders = await Promise.all(others.map(({ name }) => objects.container(name)));
    const holdsPorts = holders.some((holder) => holder?.ports.some(({ host }) => fixed.includes(host)));
    if (!holdsPorts && !(needsVolumes && holders.some((holder) => holder?.state === "running"))) return;
    if (round === 0) {
      watcher({
        type: "note",
        text: `waiting for the commands in the old sandbox to end, since it holds the ${
          holdsPorts ? "ports" : "volumes"
        }`,
      });
    }
    await clock.sleep(DRAIN_POLL_MS, stop);
    stop.throwIfAborted();
  }
}
