// All that must happen on the host before a sandbox is prepared: trust, `[prep]`, features, the door and Compose.
import { BosnError } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { DOOR_DESTINATION } from "../../model/names.ts";
import { load } from "../../base/platform/load.ts";
import type { Caller } from "../protocol/requests.ts";
import { bindOf } from "../../sandbox/binds.ts";
import { type Target, withFreePorts, withRefetch } from "../../sandbox/target.ts";
import { bindsOf, type Grant, hostCommandGrants, stackGrants } from "../../sandbox/trust/grants.ts";
import { exposedRecord, TrustRecord } from "../../sandbox/trust/record.ts";
import type { ComposeNeeds } from "./compose_services.ts";
import type { OpenRequest } from "./open_request.ts";

export interface Completion {
  readonly stop: AbortSignal;
  /** Download the features again. */
  readonly rebuild?: boolean;
  /** Start nothing. */
  readonly imageOnly?: boolean;
}

/** It stands where a stack's name does in the records of `setup`, and no stack can have it. */
const PREP = "[prep]";

export async function completeTarget(
  app: ComposeNeeds,
  opened: OpenRequest,
  caller: Caller,
  target: Target,
  { stop, rebuild = false, imageOnly }: Completion,
): Promise<Target> {
  const { runtime: { sandbox: { packs: { paths } }, store: { engine }, disk }, requester: { policy, host } } = opened;
  const { worktree, prep } = target;
  let trust: TrustRecord | undefined;
  const record = (): TrustRecord => trust ??= new TrustRecord(paths, worktree);
  const mounts = target.effectiveStack.mounts.map(({ hostPath: path, readonly }) => ({ path, readonly }));
  const requireTrust = (grants: readonly Grant[], mounted: typeof mounts): void => {
    // A command that needs no trust could still forge the record for the next one.
    const exposing = mounted.some(({ path }) => path !== worktree) || grants.length > 0
      ? record().voidIfExposed(mounted)
      : undefined;
    if (policy.trust === "all" || grants.length === 0) return;
    if (exposing) throw exposedRecord(exposing);
    record().require(grants);
  };
  if (prep.length > 0 && !target.bare) {
    using _lock = await opened.runtime.store.locks.acquire(`prep ${worktree}`);
    requireTrust(hostCommandGrants(prep, worktree), mounts);
    // What the trusted commands themselves have written is no reason to ask again.
    if (await runPrep(opened, target, stop) && policy.trust !== "all") record().add(hostCommandGrants(prep, worktree));
  }

  const declared = target.effectiveStack;
  const more = (declared.compose ?? declared.devContainer) &&
    await load<typeof import("../../sandbox/devcontainer/complete.ts")>("sandbox/devcontainer/complete.ts");
  const complete =
    await more?.completeStack(declared, worktree, host, { directory: paths.features, refresh: rebuild }) ??
      { stack: declared, features: [] };
  const { project, features } = complete;
  let { stack } = complete;
  const all = [...stack.mounts.map(({ hostPath: path, readonly }) => ({ path, readonly })), ...bindsOf(project)];
  requireTrust(stackGrants(complete, worktree), all);

  let completed = target;
  if (stack.devContainer) {
    const { withImage } = await load<typeof import("../../sandbox/devcontainer/merge.ts")>(
      "sandbox/devcontainer/merge.ts",
    );
    completed = withRefetch({
      ...target,
      stack,
      withImage: (same, image) => withImage(same, features, image, host, engine.info.rootless),
    });
  }
  if (stack.docker && !imageOnly) {
    if (!await disk.isLocal()) {
      throw new BosnError(
        "door.unsupported",
        "`docker = true` needs an engine on this machine's own kernel. A socket cannot be mounted into a virtual machine.",
        "Run those tests on the host with `bosn wrap -- CMD`, or start their services with `compose_file`.",
      );
    }
    completed = { ...completed, doorDirectory: app.doors.openForSandbox(target.workspace, engine.api.address) };
    stack = { ...stack, env: { DOCKER_HOST: `unix://${DOOR_DESTINATION}/docker.sock`, ...stack.env } };
  }
  if (stack.compose && project && !imageOnly) {
    const { ensureServices, networkOptions } = await load<typeof import("./compose_services.ts")>(
      "daemon/app/compose_services.ts",
    );
    const containers = await ensureServices(app, opened, caller, target, { compose: stack.compose, project }, stop);
    const network = networkOptions(stack.compose, project, containers);
    completed = { ...completed, serviceIds: containers.map(({ id }) => id) };
    // In another's network namespace it has no ports or name of its own.
    const joined = network.network ? { hostname: undefined, extraHosts: undefined } : {};
    stack = {
      ...stack,
      ports: network.network ? [] : stack.ports,
      options: { ...stack.options, ...network, ...joined },
    };
  }
  return withFreePorts({ ...completed, effectiveStack: stack });
}

/** Returns whether the commands ran. */
async function runPrep(
  { runtime: { store: { registry } }, requester }: OpenRequest,
  { worktree, prep }: Target,
  stop: AbortSignal,
): Promise<boolean> {
  const state = {
    commands: sha256(JSON.stringify(prep)),
    directory: bindOf(worktree, "", true)?.inode ?? "",
    inputs: {},
    filled: {},
  };
  const last = registry.sandboxes.setupOf(worktree, PREP);
  if (last?.commands === state.commands && last.directory === state.directory) return false;
  const { host: { env, os }, watcher } = requester;
  const { runOnHost } = await load<typeof import("../../sandbox/exec/host_program.ts")>("sandbox/exec/host_program.ts");
  for (const [index, line] of prep.entries()) {
    const name = `[prep ${index + 1}/${prep.length}] ${line.trim()}`;
    const argv = os === "windows" ? ["cmd", "/c", line] : ["/bin/sh", "-c", line];
    const { exitCode, tail } = await runOnHost(name, { argv, cwd: worktree, env }, watcher, stop);
    if (exitCode !== 0) {
      throw new BosnError(
        "prep.failed",
        `${name} exited with ${exitCode}.${tail.quoted()}`,
        "Fix that command. It runs again with the next command.",
      );
    }
  }
  registry.sandboxes.recordSetup(worktree, PREP, { ...state, succeeded: true });
  return true;
}
