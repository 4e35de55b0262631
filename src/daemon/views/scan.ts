// All that the engine stores, ours or not, each byte in one group.
import { shellWord } from "../../base/text.ts";
import { totalBytes } from "../../base/units.ts";
import { findLocation } from "../../cleanup/disk/location.ts";
import { protection } from "../../cleanup/scan/clean.ts";
import { BUILD_CACHE, handleOf, labelOf, SHARED_LAYERS } from "../../cleanup/scan/names.ts";
import { isRunning, nameOf } from "../../engine/objects.ts";
import type { ObjectKind } from "../../model/resource.ts";
import { type FilesystemSpace, spaceAt } from "../../base/platform/disk_space.ts";
import { type CleanPlan, isAbandoned, planClean } from "../../cleanup/scan/clean_plan.ts";
import { cacheBytesOf, isPartlyMeasured, readContents, withSeenUses } from "../../cleanup/scan/engine_contents.ts";
import { type Group, groupContents, type GroupKind } from "../../cleanup/scan/groups.ts";
import { lookAtWorkspaces } from "../../store/workspace_files.ts";
import type { Reader } from "./reader.ts";

export interface ScanGroup extends Pick<Group, "name" | "running" | "directory" | "directoryState"> {
  readonly kind: GroupKind | "shared-layers" | "build-cache";
  /** The word by which `clean` takes the group. */
  readonly handle: string;
  readonly bytes: number;
  readonly lastUsedAt: number | null;
  /** The one that would free it. Null while it runs or is in use. */
  readonly command: string | null;
  /** Largest first. */
  readonly objects: readonly ScanObject[];
}

export interface ScanObject {
  readonly kind: ObjectKind;
  readonly name: string;
  /** The name, but for an anonymous volume its service and path. */
  readonly label: string;
  /** Its other names, such as an image's further tags. */
  readonly aliases: readonly string[];
  readonly bytes: number | null;
  readonly running: boolean;
  readonly ours: boolean;
}

export interface ScanView {
  /** Largest first. */
  readonly groups: readonly ScanGroup[];
  readonly bytes: number;
  /** Some sizes are unknown, or only known to be at least what is counted. */
  readonly isLowerBound: boolean;
  /** What `clean --orphans` would take beside build cache. */
  readonly cleanableBytes: number;
  readonly disk?: FilesystemSpace;
  /** What `clean` would leave of that group or object, and why. */
  obstaclesTo(handles: readonly string[]): CleanPlan["skipped"];
}

function commandFor(group: Group): string | null {
  const { kind, name, running, members, directoryState, namesake } = group;
  if (running && isAbandoned(group)) return `bosn clean ${shellWord(name)}`;
  if (running || kind === "images-in-use") return null;
  if (kind === "dangling-images" || kind === "networks") return "bosn clean";
  if (kind === "anonymous-volumes" || (kind === "project" && directoryState === "gone" && !namesake)) {
    return "bosn clean --orphans";
  }
  if (kind === "workspace") {
    if (members.some(({ isAnothers }) => isAnothers)) return null;
    return name === "(machine)"
      ? "bosn gc --free SIZE"
      : directoryState === "present"
      ? "bosn done"
      : `bosn done --manifest ${shellWord(name)}`;
  }
  if (kind === "image") {
    return ["bosn", "clean", ...members.flatMap(({ object }) => object.names)].map(shellWord).join(" ");
  }
  return kind === "volume" && members.some(({ users }) => users.length > 0) ? null : `bosn clean ${shellWord(name)}`;
}

export async function scanEngine(reader: Reader, cwd: string, progress: (text: string) => void): Promise<ScanView> {
  const { registry, viewer: { host } } = reader;
  const engine = await reader.engine();
  const contents = withSeenUses(await readContents(engine, host, progress), registry);
  const groups = groupContents(contents, registry, cwd);
  const listed = groups.map((group): ScanGroup => {
    const { kind, name, running, directory, directoryState, members } = group;
    return {
      ...{ kind, name, running, directory, directoryState },
      handle: handleOf(group),
      bytes: totalBytes(members),
      lastUsedAt: members.reduce((latest, { lastUsedAt }) => Math.max(latest, lastUsedAt ?? 0), 0) || null,
      command: commandFor(group),
      objects: members.map((member): ScanObject => {
        const { object, bytes, row } = member;
        const [name, label] = [nameOf(object), labelOf(member)];
        return {
          kind: object.kind,
          name,
          label,
          aliases: object.names.slice(1),
          bytes,
          running: isRunning(object),
          ours: row !== undefined,
        };
      }).sort((a, b) => (b.bytes ?? 0) - (a.bytes ?? 0)),
    };
  });

  const rest = { running: false, objects: [] };
  const all: ScanGroup[] = [
    ...listed,
    {
      ...rest,
      kind: "shared-layers",
      handle: SHARED_LAYERS,
      name: "shared image layers",
      bytes: contents.sharedLayerBytes,
      lastUsedAt: null,
      command: null,
    },
    {
      ...rest,
      kind: "build-cache",
      handle: BUILD_CACHE,
      name: "build cache",
      bytes: cacheBytesOf(contents),
      lastUsedAt: contents.cacheRecords.reduce((latest, { lastUsedAt }) => Math.max(latest, lastUsedAt), 0) || null,
      command: `bosn clean ${BUILD_CACHE}`,
    },
  ];
  const [dataPath] = (await findLocation(engine, host)).dataPaths;
  const { removals } = planClean(groups, { orphans: true, names: [] }, () => undefined);
  return {
    groups: all.filter(({ bytes, objects }) => bytes > 0 || objects.length > 0).sort((a, b) => b.bytes - a.bytes),
    bytes: totalBytes(all),
    isLowerBound: isPartlyMeasured(contents),
    cleanableBytes: totalBytes(removals.map(({ member }) => member)),
    disk: dataPath === undefined ? undefined : await spaceAt(dataPath),
    obstaclesTo: (names) =>
      planClean(groups, { orphans: false, names }, protection(registry, lookAtWorkspaces())).skipped,
  };
}
