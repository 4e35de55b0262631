// Making and starting the containers that commands run in.
import { posix } from "node:path";
import { BosnError } from "../base/errors.ts";
import { describePortHolder, takenPortIn } from "../compose/ports/port_holder.ts";
import { EngineRefusal } from "../engine/api.ts";
import type { Container, ContainerSpec, ImageDetails, MountSpec } from "../engine/objects.ts";
import { HEARTBEAT_DESTINATION } from "../config/manifest/written_stack.ts";
import { bosnLabelsOf, type Labels, labelsOf } from "../model/labels.ts";
import { scratchName } from "../model/names.ts";
import { type NewResource, newResource } from "../model/resource.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";
import type { Lease } from "../store/lease.ts";
import { confirmObject } from "../store/rows.ts";
import { type Bind, declaredBinds } from "./binds.ts";

// The container's first process. Waiting reaps orphans. It stops only on a signal that no `pkill` inside is likely to
// send, or when the heartbeat is both old and standing still, which a skewed clock alone cannot cause. Whatever else
// runs then gets five seconds to end cleanly.
const STOP_SIGNAL = "USR2";
const INIT_SCRIPT = `
leave() {
  kill -TERM -1; wait $!
  n=0; while kill -0 -1 && [ $((n += 1)) -le 50 ]; do sleep 0.1; done
  exit 0
}
trap leave ${STOP_SIGNAL}
trap '' INT
PATH=$PATH:/usr/bin:/bin
for tool in sleep stat date; do command -v $tool || exit 127; done
while :; do
  beat=$(stat -c %Y ${HEARTBEAT_DESTINATION}/heartbeat) || beat=0
  [ "$beat" = "$last" ] && [ $(($(date +%s) - beat)) -gt 600 ] && leave
  last=$beat
  sleep 5 & wait $!
done`;

export interface WantedContainer extends Pick<ContainerSpec, "env" | "ports" | "sharesFiles" | "options"> {
  readonly image: Pick<ImageDetails, "id" | "volumes" | "chosenPlatform">;
  readonly resource: NewResource;
  readonly binds: readonly Bind[];
  /** Volumes and tmpfs. */
  readonly mounts: readonly MountSpec[];
}

export interface ClaimedContainer {
  readonly key: string;
  readonly container: Container;
}

export function heartbeatBind({ heartbeatDirectory: hostPath }: StatePaths): Bind[] {
  return declaredBinds([{ name: "heartbeat", hostPath, destination: HEARTBEAT_DESTINATION, readonly: true }]);
}

/** Finds or makes the container, which may not be running yet. */
export async function claimContainer(
  paths: StatePaths,
  lease: Lease,
  spec: WantedContainer,
): Promise<ClaimedContainer> {
  const { engine: { objects }, registry } = lease.store;
  const { resource, image, ports } = spec;
  const binds = [...spec.binds, ...heartbeatBind(paths)].map((bind): MountSpec => ({ type: "bind", ...bind }));
  const mounts = [...binds, ...spec.mounts];
  const common = {
    imageId: image.id,
    platform: image.chosenPlatform,
    sharesFiles: spec.sharesFiles,
    options: spec.options,
    ports,
    argv: ["sh", "-c", INIT_SCRIPT],
    stopSignal: `SIG${STOP_SIGNAL}`,
    env: { ...spec.env, BOSN_INSIDE: "1" },
  };
  const { key, object } = await lease.obtain<Container>({
    resource,
    find: (name) => objects.container(name),
    create: (name, labels) =>
      objects.createContainer({
        ...common,
        name,
        labels,
        mounts: [...mounts, ...anonymousMounts(image, mounts, labels)],
      })
        .catch(async (error) => Promise.reject(await explained(error, lease))),
  });
  if (!object) throw new Error(`${key} was not created`);

  const named = new Set(spec.mounts.map((mount) => mount.type === "volume" && mount.source));
  for (const name of object.volumes.filter((name) => !named.has(name))) {
    const volume = newResource("anonymous", name, resource.generation, { proof: "id" });
    lease.claim(volume);
    confirmObject(registry, volume.key, name);
  }
  return { key, container: object };
}

/** Left to the engine, an image's `VOLUME` lines make volumes without labels, which a crash would lose for good. */
function anonymousMounts(
  { volumes }: WantedContainer["image"],
  taken: readonly MountSpec[],
  ofContainer: Labels,
): MountSpec[] {
  const metadata = bosnLabelsOf(ofContainer);
  const labels = metadata ? labelsOf({ ...metadata, kind: "volume", name: undefined, sandbox: undefined }) : {};
  const targets = new Set(volumes.filter(posix.isAbsolute).map((path) => posix.resolve(path)));
  for (const { target } of taken) targets.delete(target);
  return [...targets].map((target) => ({ type: "volume", source: "", target, labels }));
}

export async function startContainer(lease: Lease, container: Container): Promise<void> {
  const { pauses, engine: { objects } } = lease.store;
  // Starting a container that is paused for a copy would resume it under that copy.
  const now = await pauses.waitForCopies(container.id) ? await objects.container(container.id) ?? container : container;
  if (now.state !== "running") {
    await objects.start(now).catch(async (error) => Promise.reject(await explained(error, lease)));
  }
}

/** Runs `work` in a container that is removed afterwards. If that fails, the collector takes it. */
export async function withScratch<T>(
  paths: StatePaths,
  lease: Lease,
  spec: Omit<WantedContainer, "resource" | "ports">,
  work: (container: Container) => Promise<T>,
): Promise<T> {
  const { registry, remover } = lease.store;
  const resource = newResource("scratch", scratchName(), spec.image.id);
  const { key, container } = await claimContainer(paths, lease, { ...spec, resource, ports: [] });
  try {
    await startContainer(lease, container);
    return await work(container);
  } finally {
    const row = registry.resources.get(key);
    if (row) await remover.remove(row, { by: "creator", requestId: lease.requestId }).catch(() => {});
  }
}

export function noShell({ owner: { stack } }: Lease): BosnError {
  return new BosnError(
    "image.no_shell",
    `The image of the stack "${stack}" cannot host a sandbox: it needs \`sh\` on its PATH, with sleep, stat and date.`,
    "Use an image with a shell, such as the -debug, -slim or alpine variant; scratch and distroless images have none.",
  );
}

async function explained(error: unknown, lease: Lease): Promise<unknown> {
  if (!(error instanceof EngineRefusal) || error.status === 404 || error.status === 409) return error;
  const { detail } = error;
  if (/"sh": (executable file not found|stat )|executable file `sh` not found/.test(detail)) return noShell(lease);
  if (/bind source path does not exist|mounts denied|is not shared|^statfs .*: no such file/i.test(detail)) {
    return new BosnError(
      "engine.paths_invisible",
      `The engine cannot see this machine's files: ${detail}`,
      "Run bosn where the engine runs, or share the workspace and the state directory with it under the same paths.",
    );
  }
  if (/port is already allocated|address already in use|ports are not available/i.test(detail)) {
    const port = takenPortIn(detail);
    return new BosnError(
      "port.taken",
      port
        ? `Port ${port} is held by ${await describePortHolder(lease.store.engine.api, port)}.`
        : `A port is taken: ${detail}`,
      'Stop what holds it, or write the port as "auto:PORT".',
    );
  }
  return new BosnError(
    "sandbox.start_failed",
    `The sandbox of "${lease.owner.stack}" did not start: ${detail}`,
    "Check the stack's image, mounts and run options.",
  );
}
