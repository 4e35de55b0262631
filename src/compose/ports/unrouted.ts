// Finds the services of a project that hold their TCP ports themselves, since they are from before isolation.
import * as v from "valibot";
import type { EngineApi } from "../../engine/api.ts";
import { readPublishedPorts } from "../../engine/addresses.ts";
import {
  COMPOSE_DIRECTORY,
  COMPOSE_PROJECT,
  COMPOSE_SERVICE,
  ROUTES_LABEL,
  serviceSlot,
  UNROUTABLE_LABEL,
} from "../../model/labels.ts";
import { realPath } from "../../store/scope/workspace.ts";

export interface UnroutedService {
  readonly service: string;
  readonly port: number;
  /** A file that the container has written, and that making the container again would lose. */
  readonly ownFile: string | undefined;
}

/** What servers write while they run, and do not need again. */
const PASSING_FILES =
  /^\/(run|var\/run|var\/cache|var\/log|var\/tmp|tmp|dev)(\/|$)|\/__pycache__(\/|$)|\.(pid|sock|lock)$/;
const DELETED = 2;
const FIRST_UNPRIVILEGED_PORT = 1024;

const CHANGES = v.nullish(v.array(v.object({ Path: v.string(), Kind: v.number() })), []);
const SETTINGS = v.object({
  Mounts: v.nullish(v.array(v.object({ Destination: v.string(), Type: v.string() })), []),
  HostConfig: v.object({
    Tmpfs: v.nullish(v.record(v.string(), v.string()), {}),
    PortBindings: v.nullish(v.record(v.string(), v.nullish(v.array(v.object({ HostPort: v.string() })), [])), {}),
  }),
});

/** The engine lists each changed file with all of its directories, and the places where volumes are mounted. */
export function firstOwnFile(changed: readonly string[], mountPoints: readonly string[]): string | undefined {
  const directories = new Set(changed.map((path) => path.replace(/\/[^/]*$/, "")));
  return changed.find((path) => !directories.has(path) && !mountPoints.includes(path) && !PASSING_FILES.test(path));
}

export async function findUnrouted(api: EngineApi, project: string, directory: string): Promise<UnroutedService[]> {
  const published = (await readPublishedPorts(api)).filter(({ labels, protocol }) =>
    protocol === "tcp" && labels[COMPOSE_PROJECT] === project && serviceSlot(labels) &&
    realPath(labels[COMPOSE_DIRECTORY] ?? "/") === realPath(directory) &&
    !(ROUTES_LABEL in labels || UNROUTABLE_LABEL in labels)
  );
  const found: UnroutedService[] = [];
  for (const [container, ports] of Map.groupBy(published, ({ container }) => container)) {
    const settings = await api.find(`/containers/${container}/json`, SETTINGS);
    const fixed = Object.values(settings?.HostConfig.PortBindings ?? {}).flat().map(({ HostPort }) => Number(HostPort));
    const held = ports.find(({ port }) =>
      fixed.includes(port) && (port >= FIRST_UNPRIVILEGED_PORT || Deno.uid() === 0)
    );
    if (!settings || !held) continue;
    const changes = await api.json({ method: "GET", path: `/containers/${container}/changes` }, CHANGES);
    const inMemory = [
      ...Object.keys(settings.HostConfig.Tmpfs),
      ...settings.Mounts.filter(({ Type }) => Type === "tmpfs").map(({ Destination }) => Destination),
    ];
    const ownFile = inMemory.find((path) => !PASSING_FILES.test(path)) ?? firstOwnFile(
      changes.filter(({ Kind }) => Kind !== DELETED).map(({ Path }) => Path),
      settings.Mounts.map(({ Destination }) => Destination),
    );
    found.push({ service: held.labels[COMPOSE_SERVICE] ?? "", port: held.port, ownFile });
  }
  return found;
}
