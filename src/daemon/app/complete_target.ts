// All that must happen on the host before a sandbox is prepared: trust, `[prep]`, features, the door and Compose.
import { BosnError } from "../../base/errors.ts";
import type { Stack } from "../../config/manifest/stack.ts";
import { DOOR_DESTINATION } from "../../model/names.ts";
import { load } from "../../base/platform/load.ts";
import type { CompleteStack } from "../../sandbox/devcontainer/complete.ts";
import type { Caller } from "../protocol/requests.ts";
import { type Target, withFreePorts, withRefetch } from "../../sandbox/target.ts";
import { bindsOf, type Grant, hostCommandGrants, stackGrants } from "../../sandbox/trust/grants.ts";
import { exposedRecord, TrustRecord } from "../../sandbox/trust/record.ts";
import type { ComposeNeeds } from "./compose_services.ts";
import type { OpenRequest } from "./open_request.ts";
import { runPrep } from "./prep.ts";

export interface Completion {
  readonly stop: AbortSignal;
  /** Download the features again. */
  readonly rebuild?: boolean;
  /** Start nothing. */
  readonly imageOnly?: boolean;
}

/**
 * Does the host's part of a request, and returns the target with its final stack. Each step needs the one before:
 * `[prep]` may write the files that are read next, and nothing is started before the user's trust has been checked.
 */
export async function completeTarget(
  app: ComposeNeeds,
  opened: OpenRequest,
  caller: Caller,
  declared: Target,
  { stop, rebuild = false, imageOnly }: Completion,
): Promise<Target> {
  const { runtime: { sandbox: { packs: { paths } } }, requester: { policy, host } } = opened;
  const { worktree, prep, effectiveStack } = declared;
  const trust = new TrustCheck(paths, worktree, policy.trust === "all");
  if (prep.length > 0 && !declared.bare) {
    using _lock = await opened.runtime.store.locks.acquire(`prep ${worktree}`);
    trust.require(hostCommandGrants(prep, worktree), bindsOfStack(effectiveStack));
    // What the trusted commands themselves have written is no reason to ask again.
    if (await runPrep(opened, declared, stop)) trust.renew(hostCommandGrants(prep, worktree));
  }

  const complete: CompleteStack = effectiveStack.compose ?? effectiveStack.devContainer
    ? await (await load<typeof import("../../sandbox/devcontainer/complete.ts")>("sandbox/devcontainer/complete.ts"))
      .completeStack(effectiveStack, worktree, host, { directory: paths.features, refresh: rebuild })
    : { stack: effectiveStack, features: [] };
  trust.require(stackGrants(complete, worktree), [...bindsOfStack(complete.stack), ...bindsOf(complete.project)]);

  const withFeatures = await addFeatures(opened, declared, complete);
  if (imageOnly) return withFreePorts(withFeatures);
  const withDoor = await addDoor(app, opened, withFeatures);
  const { compose, ports } = withDoor.effectiveStack;
  const { project } = complete;
  if (!compose || !project) return withFreePorts(withDoor);
  const { ensureServices } = await load<typeof import("./compose_services.ts")>(
    "daemon/app/compose_services.ts",
  );
  const { containers, network } = await ensureServices(
    app,
    opened,
    caller,
    declared,
    { compose, project, ports },
    stop,
  );
  return withFreePorts(joinServices(withDoor, containers, network));
}

type Bind = { readonly path: string; readonly readonly: boolean };

function bindsOfStack({ mounts }: Stack): Bind[] {
  return mounts.map(({ hostPath: path, readonly }) => ({ path, readonly }));
}

/** Checks what a request asks of the host against what the user has trusted. The record is read only if needed. */
class TrustCheck {
  #record: TrustRecord | undefined;

  constructor(
    private readonly paths: ConstructorParameters<typeof TrustRecord>[0],
    private readonly worktree: string,
    private readonly trustsAll: boolean,
  ) {}

  require(grants: readonly Grant[], binds: readonly Bind[]): void {
    // A command that needs no trust could still forge the record for the next command.
    const mayExpose = binds.some(({ path }) => path !== this.worktree) || grants.length > 0;
    const exposing = mayExpose ? this.#read().voidIfExposed(binds) : undefined;
    if (this.trustsAll || grants.length === 0) return;
    if (exposing) throw exposedRecord(exposing);
    this.#read().require(grants);
  }

  renew(grants: readonly Grant[]): void {
    if (!this.trustsAll) this.#read().add(grants);
  }

  #read(): TrustRecord {
    return this.#record ??= new TrustRecord(this.paths, this.worktree);
  }
}

/** A dev container's settings also come from its image, so they are merged once the image is known. */
async function addFeatures(opened: OpenRequest, target: Target, { stack, features }: CompleteStack): Promise<Target> {
  if (!stack.devContainer) return { ...target, effectiveStack: stack };
  const { requester: { host }, runtime: { store: { engine } } } = opened;
  const { withImage } = await load<typeof import("../../sandbox/devcontainer/merge.ts")>(
    "sandbox/devcontainer/merge.ts",
  );
  const { snapshot, parent, inside, isolation } = target.record;
  const merged: Target = withRefetch<Target>({
    ...target,
    stack,
    withImage: (same, image) =>
      withImage(same, features, image, {
        host,
        rootless: engine.info.rootless,
        isCopy: snapshot !== undefined,
        sharesVolumes: parent === undefined && (inside || isolation === "session" || isolation === "subagent"),
      }),
  });
  return { ...merged, effectiveStack: stack };
}

/** Gives a stack with `docker = true` a door of its own. */
async function addDoor(app: ComposeNeeds, { runtime: { disk, store } }: OpenRequest, target: Target): Promise<Target> {
  const stack = target.effectiveStack;
  if (!stack.docker) return target;
  if (!await disk.isLocal()) {
    throw new BosnError(
      "door.unsupported",
      "`docker = true` needs an engine on this machine's own kernel. A socket cannot be mounted into a virtual machine.",
      "Run those tests on the host with `bosn wrap -- CMD`, or start their services with `compose_file`.",
    );
  }
  return {
    ...target,
    doorDirectory: app.doors.openForSandbox(target.workspace, store.engine.api.address),
    effectiveStack: { ...stack, env: { DOCKER_HOST: `unix://${DOOR_DESTINATION}/docker.sock`, ...stack.env } },
  };
}

/** Puts the sandbox on the networks of its Compose services. */
function joinServices(target: Target, services: readonly { readonly id: string }[], network: Stack["options"]): Target {
  const stack = target.effectiveStack;
  // In another container's network namespace, the sandbox has no ports or host name of its own.
  const isBorrowed = (network.network ?? stack.options.network)?.startsWith("container:");
  const joined = isBorrowed ? { hostname: undefined, extraHosts: undefined } : {};
  return {
    ...target,
    serviceIds: services.map(({ id }) => id),
    effectiveStack: {
      ...stack,
      ports: network.network ? [] : stack.ports,
      options: { ...stack.options, ...network, ...joined },
    },
  };
}
