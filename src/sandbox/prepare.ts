// From a target to a sandbox that is ready for commands: image, pack, container, setup, services.
import { BosnError } from "../base/errors.ts";
import type { Requester } from "../build/images.ts";
import { EngineRefusal } from "../engine/api.ts";
import type { ImageDetails } from "../engine/objects.ts";
import {
  commandEnvironment,
  type EnvSources,
  keepingOddVariables,
  passedEnvironment,
  proxiesFor,
} from "../exec/environment.ts";
import { LaunchFailure } from "../exec/launcher.ts";
import type { ExecContext } from "../exec/step.ts";
import { sandboxUser } from "../exec/user.ts";
import { shownAt, startDirectory, type WorkdirInputs } from "../exec/workdir.ts";
import type { SandboxRecord } from "../registry/sandbox_records.ts";
import { ownPathInside } from "./binds.ts";
import { type ClaimedContainer, noShell } from "./containers.ts";
import { converge, type Converged, type ConvergeDeps, convergeOn } from "./converge.ts";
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

const ATTEMPTS = 3;
const DRAIN_POLL_MS = 200;

/** Retries when a container or volume vanishes or stops midway. `work` must not have run a user's command. */
export async function retryIfVanished<T>({ lease }: Requester, stop: AbortSignal, work: () => Promise<T>): Promise<T> {
  for (let attempt = 1;; attempt++) {
    try {
      return await work();
    } catch (error) {
      const retryable = error instanceof LaunchFailure ||
        (error instanceof EngineRefusal && [404, 409].includes(error.status));
      if (!retryable || stop.aborted) throw error;
      if (attempt < ATTEMPTS) continue;
      // A sandbox that stops each time it is started lacks a tool that its first process needs.
      throw /is not running|stopped/.test(error.message) ? noShell(lease) : error;
    }
  }
}

/** The image and volumes, and the pack if the stack has one. `imageId` is what the sandbox runs. */
export async function prepareImage(
  deps: PrepareDeps,
  requester: Requester,
  { record, stack, effectiveStack, worktree }: Target,
  afresh: boolean = false,
): Promise<{ converged: Converged; imageId: string; unpacked?: PackSpec }> {
  if (record.snapshot) {
    const image = await snapshotOf(requester, record);
    const converged = await convergeOn(deps.converge, requester, stack, {
      image,
      generation: image.id,
      fork: record.parent && record.key,
      manifest: record.manifest,
    });
    return { converged, imageId: image.id };
  }
  const converged = await converge(deps.converge, requester, stack, record.manifest);
  if (effectiveStack.imageSetup.length === 0) return { converged, imageId: converged.image.id };
  const spec = {
    stack: effectiveStack,
    worktree,
    base: converged.image,
    afresh,
    proxies: proxiesFor(effectiveStack, requester.host),
  };
  const pack = await ensurePack(deps.packs, requester, spec);
  return pack ? { converged, imageId: pack.id } : { converged, imageId: converged.image.id, unpacked: spec };
}

export async function prepare(
  deps: PrepareDeps,
  requester: Requester,
  target: Target,
  { stop, rebuild }: PrepareOptions,
): Promise<Prepared> {
  const { sandboxes, services } = deps;
  const { lease, lease: { store }, host, watcher } = requester;
  const { engine: { api, objects, info }, registry, clock } = store;
  const { effectiveStack: stack, worktree } = target;
  const mountPlan = planMounts(target);
  const { record } = target;
  if (record.parent) registry.resources.touchScope(record.parent, clock.now());

  const { converged, imageId, unpacked } = await prepareImage(deps, requester, target, rebuild);
  const { image, volumes } = converged;
  stop.throwIfAborted();
  services.refuseSecondWriter(record, stack, volumes);

  const user = sandboxUser(stack.user, image.user, host, info.rootless);
  const spec = { record, stack, converged, imageId, mountPlan, user };
  const claimed = await sandboxes.claim(lease, spec);
  if (mountPlan.stale && claimed.container.state !== "running") {
    registry.uses.demote(claimed.key);
    return await prepare(deps, requester, { ...target, record: { ...record, shown: [] } }, { stop });
  }
  const containerId = claimed.container.id;
  registry.sandboxes.update(record, {
    shown: mountPlan.worktrees,
    manifest: record.manifest,
    borrowedBy: record.borrowedBy,
    done: undefined,
  });
  if (claimed.container.state !== "running" || services.of(record)?.containerId !== containerId) {
    await services.stop(record);
  }
  if (claimed.container.state !== "running") await awaitFixedPorts(deps, requester, target, containerId, stop);
  await sandboxes.start(
    lease,
    claimed,
    spec,
    unpacked && (() => setUpInPlace(api, containerId, unpacked, watcher, stop)),
  );
  await store.pause("converged");

  const envSources = {
    stack,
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
  const context: ExecContext = {
    api,
    containerId,
    user: user.id,
    env: { ...commandEnvironment(envSources), ...passedEnvironment(envSources) },
    directory: startDirectory(workdirInputs),
    wrap: (argv) => keepingOddVariables(argv, envSources),
  };
  await ensureSetup(
    store,
    target,
    root ? { ...context, directory: { path: root, create: false } } : context,
    volumes,
    watcher,
    stop,
  );
  await awaitReady(stack, await services.ensure(record, stack, context, volumes, objects), context, clock, stop);
  return { ...claimed, record, converged, envSources, workdirInputs };
}

/** Where a command would start in the main worktree, moved to the same place in the caller's. */
function workdirAtHostPath(main: WorkdirInputs, worktree: string): WorkdirInputs {
  const [root, usual] = [shownAt(main.workspace, main), startDirectory(main).path];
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

/** The sandbox that this one replaces holds its fixed ports until its last command ends. */
async function awaitFixedPorts(
  { retire }: PrepareDeps,
  { watcher, lease: { store: { registry, clock, engine: { objects } } } }: Requester,
  { record, effectiveStack: { ports } }: Target,
  containerId: string,
  stop: AbortSignal,
): Promise<void> {
  const fixed = ports.flatMap(({ host }) => host ?? []);
  for (let round = 0; fixed.length > 0; round++) {
    await retire(record.workspaceId);
    const others = containersOf(registry, record).filter(({ engineId }) => engineId !== containerId);
    const holders = await Promise.all(others.map(({ name }) => objects.container(name)));
    if (!holders.some((holder) => holder?.ports.some(({ host }) => fixed.includes(host)))) return;
    if (round === 0) {
      watcher({ type: "note", text: "waiting for the commands in the old sandbox to end, since it holds the ports" });
    }
    await clock.sleep(DRAIN_POLL_MS, stop);
    stop.throwIfAborted();
  }
}
