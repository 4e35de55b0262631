// Finds, creates and starts the container of a sandbox.
import { posix } from "node:path";
import type { MountSpec } from "../engine/objects.ts";
import { pathsToOwn, prepareUser, type SandboxUser } from "./exec/user.ts";
import type { Stack } from "../config/manifest/stack.ts";
import { sandboxName, sandboxPrefix } from "../model/names.ts";
import { newResource, type Resource } from "../model/resource.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";
import type { Registry } from "../store/registry/registry.ts";
import type { SandboxRecord } from "../store/registry/sandbox_records.ts";
import type { Lease } from "../store/lease.ts";
import { pathBelow } from "../store/scope/workspace.ts";
import { claimContainer, type ClaimedContainer, heartbeatBind, startContainer } from "./containers.ts";
import type { Converged } from "./converge.ts";
import type { MountPlan } from "./mount_plan.ts";

const REMEMBERED_PREPARATIONS = 1000;

export interface SandboxSpec {
  readonly record: Pick<SandboxRecord, "key" | "epoch">;
  readonly stack: Stack;
  readonly converged: Converged;
  /** The converged image, or its pack. */
  readonly imageId: string;
  readonly mountPlan: Pick<MountPlan, "binds" | "shape">;
  readonly user: SandboxUser;
}

/** The rows of a sandbox's containers: the current one first, then any that are draining. */
export function containersOf(registry: Registry, { key, stack }: SandboxRecord): Resource[] {
  return registry.resources.sandboxesOf(key).filter(({ name }) => name.startsWith(sandboxPrefix(stack, key)));
}

/** The persistent containers of one engine. */
export class Sandboxes {
  /** Kept in memory only: preparing twice is harmless, and one cut short by a crash must be done again. */
  readonly #prepared = new Set<string>();

  /** The last warning about each container's devcontainer.json. */
  readonly #warned = new Map<string, string>();

  constructor(private readonly paths: StatePaths) {}

  /** Whether a warning differs from the last one about this container. It then counts as given. */
  isNewWarning(containerId: string, text: string): boolean {
    if (this.#warned.get(containerId) === text) return false;
    if (this.#warned.size >= REMEMBERED_PREPARATIONS) this.#warned.clear();
    this.#warned.set(containerId, text);
    return true;
  }

  /** Finds or makes a container that matches the spec. An older one is left to finish its commands. */
  claim(
    lease: Lease,
    { record, stack, converged: { generation, volumes, image }, imageId, mountPlan }: SandboxSpec,
  ): Promise<ClaimedContainer> {
    const paths = this.paths;
    // A mount that shows the state directory would show the daemon's token, so that path gets an empty cover.
    const state = mountPlan.binds.flatMap(({ source, target }) => {
      const subpath = pathBelow(source, paths.root);
      return subpath ? [posix.join(target, subpath)] : [];
    });
    const mounts: MountSpec[] = [
      ...volumes.map((
        { name, destination, labels },
      ) => ({ type: "volume", source: name, target: destination, labels } as const)),
      ...[...stack.tmpfs, ...state].map((target) => ({ type: "tmpfs", target } as const)),
    ];
    const { env, ports, tmpfs, imageSetup, options } = stack;
    const hasOptions = Object.values(options).some((value) => value !== undefined);
    const attached = volumes.map(({ name, destination }) => [name, destination]);
    const shape = [
      generation,
      imageId,
      record.epoch,
      mountPlan.shape,
      heartbeatBind(paths),
      attached,
      env,
      ports,
      tmpfs,
      imageSetup,
      ...hasOptions ? [options] : [],
      ...stack.lifecycle?.main ? [stack.lifecycle.main] : [],
    ];
    const name = sandboxName(stack.name, record.key, shape);
    return claimContainer(paths, lease, {
      resource: newResource("sandbox", name, generation, { sandbox: record.key }),
      image: imageId === image.id ? image : { volumes: image.volumes, id: imageId },
      sharesFiles: mountPlan.binds.length > 0,
      env,
      ports,
      options: hasOptions ? options : undefined,
      mounts,
      binds: mountPlan.binds,
    });
  }

  /** `first` is done once in a container, before anything else, and must be safe to repeat. */
  async start(
    lease: Lease,
    { key, container }: ClaimedContainer,
    spec: SandboxSpec,
    first?: () => Promise<void>,
  ): Promise<void> {
    const { engine: { objects, api }, locks } = lease.store;
    const { converged: { volumes }, mountPlan: { binds }, user } = spec;
    using _lock = await locks.acquire(key);
    // Another request may have started it while this one waited.
    await startContainer(
      lease,
      container.state === "running" ? container : await objects.container(container.id) ?? container,
    );
    const preparation = `${container.id} ${user.id}`;
    if (this.#prepared.has(preparation)) return;
    await first?.();
    await prepareUser(
      api,
      container.id,
      user,
      pathsToOwn(user, volumes.map(({ destination }) => destination), binds.map(({ target }) => target)),
    );
    if (this.#prepared.size >= REMEMBERED_PREPARATIONS) this.#prepared.clear();
    this.#prepared.add(preparation);
  }
}
