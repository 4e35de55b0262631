// What a Compose project costs now: its room on the disk, its memory, and how long nobody has used it.
import { ignoring } from "../../base/errors.ts";
import { totalBytes } from "../../base/units.ts";
import { eachAnswered } from "../../cleanup/disk/each_answered.ts";
import { readLastConnections } from "../../door/router/files.ts";
import { readMemoryBytes } from "../../engine/container_activity.ts";
import { isRunning } from "../../engine/objects.ts";
import { resourceKey } from "../../model/resource.ts";
import type { ProjectView } from "./projects.ts";
import type { Reader } from "./reader.ts";
import { measureQuickly } from "./storage.ts";

export interface ProjectLoad {
  /** Null if nothing runs, or the engine does not count memory. */
  readonly memoryBytes: number | null;
  /** The last start, the last `exec`, `attach` or `cp` through bosn, or the last routed connection. Null if nothing runs. */
  readonly lastUsedAt: number | null;
}

/** A project that has only just started has no stored size, so it is measured now if that is quick. */
export async function withSizes(reader: Reader, projects: readonly ProjectView[]): Promise<readonly ProjectView[]> {
  const contents = projects.some(({ unmeasured }) => unmeasured > 0) ? await measureQuickly(reader) : undefined;
  if (!contents) return projects;
  const sizes = new Map(contents.items.map(({ object, bytes }) => [object.id, bytes]));
  return projects.map((project) => {
    const rows = project.rows.map(({ engineId, bytes }) => ({ bytes: bytes ?? sizes.get(engineId ?? "") ?? 0 }));
    return project.unmeasured > 0 ? { ...project, bytes: totalBytes(rows), unmeasured: 0 } : project;
  });
}

/** By project name. */
export async function readLoads(reader: Reader, projects: readonly ProjectView[]): Promise<Map<string, ProjectLoad>> {
  const running = projects.flatMap(({ containers }) => containers.filter(isRunning));
  const memory = new Map<string, number | undefined>();
  const used = new Map<string, number>();
  if (running.length > 0) {
    const { api, objects } = await reader.engine();
    const connections = readLastConnections(reader.viewer.paths);
    await eachAnswered(running, async ({ id }) => {
      memory.set(id, await readMemoryBytes(api, id).catch(ignoring("engine.refused")));
      const startedAt = Date.parse((await objects.container(id))?.details?.startedAt ?? "") || 0;
      const enteredAt = reader.registry?.resources.get(resourceKey("container", id))?.evidence.enteredAt ?? 0;
      used.set(id, Math.max(startedAt, enteredAt, connections[id] ?? 0));
    });
  }
  return new Map(projects.map(({ name, containers }) => [name, {
    memoryBytes: containers.reduce((sum, { id }) => sum + (memory.get(id) ?? 0), 0) || null,
    lastUsedAt: Math.max(0, ...containers.map(({ id }) => used.get(id) ?? 0)) || null,
  }]));
}
