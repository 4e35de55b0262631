// What stays when bosn is turned off, and how plain Docker reaches it.
import { attempt, ignoring } from "../../base/errors.ts";
import { totalBytes } from "../../base/units.ts";
import { projectNameIn, usualName } from "../../compose/files.ts";
import { takeInventory } from "../../cleanup/gc/inventory.ts";
import { knownProjects } from "../../compose/known_projects.ts";
import { isAlias } from "../../door/isolation/own_names.ts";
import { routesIn } from "../../compose/ports/routes_label.ts";
import { isMarker } from "../../model/resource.ts";
import { exists } from "../../base/platform/files.ts";
import { defaultPolicy } from "../../config/policy/policy_keys.ts";
import type { Registry } from "../../store/registry/registry.ts";
import { readRecords } from "../../store/records.ts";
import { lookAtWorkspaces } from "../../store/workspace_files.ts";
import type { Reader } from "./reader.ts";
import { type TrashView, trashView } from "./trash.ts";

export interface RenamedProject {
  readonly directory: string;
  readonly name: string;
  /** The volumes that have another name in the engine than in the Compose file. */
  readonly volumes: readonly { readonly inFile: string; readonly inEngine: string }[];
}

export interface Leftovers {
  readonly data: readonly { readonly kind: string; readonly name: string; readonly bytes: number | null }[];
  readonly cacheBytes: number;
  readonly trash: TrashView;
  readonly renamed: readonly RenamedProject[];
  /** The projects that have their files' ports only through the router. */
  readonly routed: readonly { readonly name: string; readonly directory: string; readonly ports: readonly number[] }[];
}

/** Reads what would stay behind without bosn. With no engine, each container and image counts as data. */
export async function readLeftovers(reader: Reader): Promise<Leftovers> {
  const { registry, viewer: { paths } } = reader;
  const policy = attempt(() => reader.policy().values) ?? defaultPolicy(1);
  const trash = await trashView(paths, policy);
  if (!registry) return { data: [], cacheBytes: 0, trash, renamed: [], routed: [] };

  const { listing } = await reader.list().catch(ignoring("engine.mismatch", "engine.unsupported")) ?? {};
  const inventory = takeInventory(readRecords(registry), listing, lookAtWorkspaces(), policy, Date.now()).filter((
    facts,
  ) => !isMarker(facts));
  const { data = [], caches = [] } = Object.groupBy(
    inventory,
    ({ retention }) => retention === "cache" ? "caches" : "data",
  );
  return {
    data: data.map(({ kind, name, bytes }) => ({ kind, name, bytes })).sort((a, b) => (b.bytes ?? 0) - (a.bytes ?? 0)),
    cacheBytes: totalBytes(caches),
    trash,
    renamed: renamedProjects(registry),
    routed: [...knownProjects(listing, registry).values()].flatMap(
      ({ name, containers, statedDirectories: [directory] }) => {
        const ports = containers.flatMap(({ labels }) => routesIn(labels)?.routes ?? []).map(({ port }) => port);
        return directory && ports.length > 0
          ? [{ name, directory, ports: [...new Set(ports)].sort((a, b) => a - b) }]
          : [];
      },
    ),
  };
}

function renamedProjects({ composeProjects, isolation, resources }: Registry): RenamedProject[] {
  const named = [
    ...composeProjects.all(),
    ...isolation.projects().filter(({ project, mainProject }) => project !== mainProject).map((
      { project, directory },
    ) => ({ name: project, directory })),
  ];
  return [...new Map(named.map((one) => [one.name, one])).values()].flatMap(({ name, directory }) => {
    const volumes = isolation.namesOfKind("volume").filter((move) =>
      move.project === name && move.moved !== move.original && !isAlias(move)
    )
      .map(({ original, moved }) => ({ inFile: original, inEngine: moved }));
    const differs = name !== (projectNameIn(directory) ?? usualName(directory)) || volumes.length > 0;
    return differs && exists(directory) && resources.ofProject(name).length > 0 ? [{ directory, name, volumes }] : [];
  });
}
