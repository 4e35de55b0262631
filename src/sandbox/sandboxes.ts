import { posix } from "node:path";
import { BosnError } from "../base/errors.ts";
import { PULSE_DESTINATION } from "../config/manifest.ts";
import { EngineRefusal } from "../engine/api.ts";
import type { Engine } from "../engine/engine.ts";
import type { Container, MountSpec } from "../engine/objects.ts";
import type { StatePaths } from "../platform/state_paths.ts";
import type { Custody, Lease } from "../registry/custody.ts";
import { resourceKey } from "../registry/resources.ts";
import { pathBelow } from "../scope/workspace.ts";
import { type Bind, declaredBinds, gitBinds } from "./binds.ts";
import type { Converged } from "./converge.ts";
import { sandboxName } from "./names.ts";
import { pathsToOwn, prepareUser, type SandboxUser } from "./user.ts";

// The container's first process. Waiting reaps orphans. It stops only on a signal that no `pkill` inside is likely to
// send, or when the heartbeat is both old and standing still, which a skewed clock alone cannot cause.
const STOP_SIGNAL = "USR2";
const KEEPER = `
trap 'exit 0' ${STOP_SIGNAL}
trap '' INT
PATH=$PATH:/usr/bin:/bin
for tool in sleep stat date; do command -v $tool || exit 127; done
while :; do
  beat=$(stat -c %Y ${PULSE_DESTINATION}/heartbeat) || beat=0
  [ "$beat" = "$last" ] && [ $(($(date +%s) - beat)) -gt 600 ] && exit 0
  last=$beat
  sleep 5 & wait $!
done`;

const REMEMBERED_PREPARATIONS = 1000;

export interface SandboxOrder {
  readonly converged: Converged;
  readonly scopeKey: string;
  readonly binds: readonly Bind[];
  readonly user: SandboxUser;
}

/** The persistent containers of one engine. */
export class Sandboxes {
  readonly #engine: Engine;
  readonly #custody: Custody;
  readonly #paths: StatePaths;
  /** Kept in memory only: preparing twice is harmless, and one cut short by a crash must be done again. */
  readonly #prepared = new Set<string>();

  constructor(engine: Engine, custody: Custody, paths: StatePaths) {
    this.#engine = engine;
    this.#custody = custody;
    this.#paths = paths;
  }

  /** The id of a running container that fits the order, made or mended as needed. */
  async ensure(lease: Lease, order: SandboxOrder): Promise<string> {
    const { objects, api } = this.#engine;
    const { converged: { stack, generation, image, volumes }, scopeKey, user } = order;
    const pulse = {
      name: "heartbeat",
      source: "",
      hostPath: this.#paths.pulse,
      destination: PULSE_DESTINATION,
      readonly: true,
    };
    const binds = [...order.binds, ...gitBinds(order.binds), ...declaredBinds([pulse])];
    const mounts: MountSpec[] = [
      ...binds.map(({ source, target, readonly }) => ({ type: "bind", source, target, readonly } as const)),
      ...volumes.map((
        { name, destination, labels },
      ) => ({ type: "volume", source: name, target: destination, labels } as const)),
      ...[...stack.tmpfs, ...this.#stateShownBy(order.binds)].map((target) => ({ type: "tmpfs", target } as const)),
    ];
    const shape = [generation, image.id, binds, volumes.map(({ name }) => name)];
    const env = { ...stack.env, BOSN_INSIDE: "1" };

    const { key, object } = await lease.obtain<Container>({
      draft: {
        kind: "container",
        role: "sandbox",
        name: sandboxName(stack.name, scopeKey, shape),
        scope: "stack",
        generation,
        sandbox: scopeKey,
      },
      find: (name) => objects.container(name),
      create: (name, labels) =>
        objects.createContainer({
          name,
          labels,
          imageId: image.id,
          argv: ["sh", "-c", KEEPER],
          stopSignal: `SIG${STOP_SIGNAL}`,
          env,
          mounts,
        })
          .catch((error) => Promise.reject(explainStartFailure(error, stack.name))),
      discard: ({ id }) => objects.removeContainer(id),
    });
    if (!object) throw new Error(`${key} was not created`);

    using _lock = await this.#custody.locks.acquire(key);
    const anonymous = object.volumes.filter((name) => !volumes.some((volume) => volume.name === name));
    for (const name of anonymous) this.#claimAnonymous(lease, name, generation);
    if (object.state !== "running") {
      await objects.start(object).catch((error) => Promise.reject(explainStartFailure(error, stack.name)));
    }
    const preparation = `${object.id} ${user.id}`;
    if (!this.#prepared.has(preparation)) {
      const paths = pathsToOwn(user, volumes.map(({ destination }) => destination), binds.map(({ target }) => target));
      await prepareUser(api, object.id, user, paths);
      if (this.#prepared.size >= REMEMBERED_PREPARATIONS) this.#prepared.clear();
      this.#prepared.add(preparation);
    }
    return object.id;
  }

  /** An image's `VOLUME` lines make volumes without our labels. Their ids are recorded, in case the container goes first. */
  #claimAnonymous(lease: Lease, name: string, generation: string): void {
    const key = resourceKey("volume", name);
    lease.claim({ key, kind: "volume", role: "anonymous", name, scope: "stack", generation, sandbox: null });
    this.#custody.registry.resources.markLive(key, name);
  }

  /** Where a mount would show the state directory, and with it the daemon's token. Those paths get an empty cover. */
  #stateShownBy(binds: readonly Bind[]): string[] {
    return binds.flatMap(({ source, target }) => {
      const way = pathBelow(source, this.#paths.root);
      return way ? [posix.join(target, way)] : [];
    });
  }
}

export function noShell(stack: string): BosnError {
  return new BosnError(
    "image.no_shell",
    `The image of the stack "${stack}" cannot host a sandbox: it needs \`sh\` on its PATH, with sleep, stat and date.`,
    "Use an image with a shell, such as the -debug, -slim or alpine variant; scratch and distroless images have none.",
  );
}

function explainStartFailure(error: unknown, stack: string): unknown {
  if (!(error instanceof EngineRefusal) || error.status === 404 || error.status === 409) return error;
  if (/"sh": (executable file not found|stat )|executable file `sh` not found/.test(error.detail)) {
    return noShell(stack);
  }
  if (/bind source path does not exist|mounts denied|is not shared/i.test(error.detail)) {
    return new BosnError(
      "engine.paths_invisible",
      `The engine cannot see this machine's files: ${error.detail}`,
      "Run bosn where the engine runs, or share the workspace and the state directory with it under the same paths.",
    );
  }
  return new BosnError(
    "sandbox.start_failed",
    `The sandbox of "${stack}" did not start: ${error.detail}`,
    "Check the stack's image and mounts.",
  );
}
