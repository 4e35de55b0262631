// The entries of the trash, and snapshots, as files. Each is a directory with a description, and needs no database.
// A directory is written under another name and then renamed, so one that is listed is whole.
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import { attempt, BosnError } from "../../base/errors.ts";
import { randomHex } from "../../base/text.ts";
import { NETWORK_SETTINGS } from "../../engine/container_copy.ts";
import { RESOURCE } from "../../model/resource.ts";
import { replaceFileDurably, syncDirectory } from "../../base/platform/durable_files.ts";
import { ifExists, namesIn } from "../../base/platform/files.ts";
import { SAVED_ROW, SAVED_WORKSPACE } from "../saved_row.ts";
import { ARCHIVE_FILE, type ArchiveFile, GZIP_ARCHIVE_FILE } from "./archive_file.ts";
import { withoutSecrets } from "./volume_options.ts";

const texts = v.record(v.string(), v.string());

/** What is known of a container without its settings, which may hold secrets. */
const OUTLINE = v.object({
  id: v.string(),
  name: v.string(),
  imageId: v.string(),
  createdAt: v.optional(v.number()),
  /** Only bosn's and Compose's. */
  labels: texts,
  mounts: v.array(v.object({ volume: v.string(), path: v.string() })),
});
export type Outline = v.InferOutput<typeof OUTLINE>;

/** One volume of a snapshot. Its files are in the directory that is named after its place in the list. */
const SNAPSHOT_PART = v.object({
  /** The volume's role, which is the same in every checkout: its Compose key, or its service and path. */
  role: v.string(),
  /** Where its Compose project is in the checkout, if that is known. */
  projectPath: v.optional(v.string()),
  volume: v.string(),
  labels: texts,
  row: v.optional(SAVED_ROW),
  /** The container that had it, if it is anonymous. */
  container: v.optional(OUTLINE),
});
export type SnapshotPart = v.InferOutput<typeof SNAPSHOT_PART>;

const SNAPSHOT = v.object({
  name: v.string(),
  isAutomatic: v.boolean(),
  takenAt: v.number(),
  workspace: SAVED_WORKSPACE,
  /** Git's directory for the whole repository or, outside git, the workspace's directory. */
  repository: v.string(),
  branch: v.optional(v.string()),
  commit: v.optional(v.string()),
  /** A hash of the files' sizes and times, by which an automatic snapshot sees that nothing has changed. */
  fingerprint: v.optional(v.string()),
  parts: v.array(SNAPSHOT_PART),
});
export type SnapshotFacts = v.InferOutput<typeof SNAPSHOT>;

const DESCRIPTION = v.object({
  /** 1 has its tar in gzip, and 2 in zstd. */
  format: v.picklist([1, 2]),
  kind: v.optional(RESOURCE.entries.kind, "volume"),
  name: v.string(),
  labels: texts,
  driver: v.optional(v.string(), "local"),
  options: v.optional(texts, {}),
  /** The names of the driver options that were left out, since they may hold secrets. */
  withheld: v.optional(v.array(v.string()), []),
  removedAt: v.number(),
  /** When the volume was first made, even if it has been restored since. */
  bornAt: v.optional(v.number()),
  /** The object is a one-shot container, or a volume of such a container. */
  isOneShot: v.optional(v.boolean(), false),
  /** Only linked worktrees have used it. */
  isOfWorktree: v.optional(v.boolean(), false),
  /** The directory from which it was removed, or that of its workspace. */
  from: v.string(),
  /** `docker` for the user's own Docker command, and otherwise bosn's reason. */
  by: v.optional(v.string(), "docker"),
  /** The object's row in the registry, if the object was bosn's. */
  row: v.optional(SAVED_ROW),
  /** The container itself or, for an anonymous volume, the Compose container that was removed with the volume. */
  container: v.optional(OUTLINE),
  /** For an anonymous volume whose container has stayed, its service and path. */
  shownAs: v.optional(v.string()),
  /** How many of its image's files the container had deleted. */
  deletedFiles: v.optional(v.number(), 0),
  image: v.optional(v.object({ id: v.string(), tags: v.array(v.string()) })),
  network: v.optional(NETWORK_SETTINGS),
  snapshot: v.optional(SNAPSHOT),
  /**
   * Where the files are. `vault`: in the entry's vault. `none`: there are none. The others are tars: `tree` has the
   * volume as `./`, `directory` has it as `data/`, and `content` has only the files, or the image.
   */
  layout: v.picklist(["vault", "tree", "directory", "content", "none"]),
  /** Whether a volume's extended attributes, ACLs and holes were kept. */
  isExact: v.optional(v.boolean(), false),
  tarBytes: v.optional(v.number(), 0),
  /** The room that the files take, or took, in the vault. It is the last known size of the volume until `isMeasured`. */
  vaultBytes: v.optional(v.number(), 0),
  isMeasured: v.optional(v.boolean(), false),
});

export type Description = Readonly<v.InferOutput<typeof DESCRIPTION>>;
export type NewDescription = Omit<v.InferInput<typeof DESCRIPTION>, "format">;

export interface Entry extends Description {
  readonly id: string;
  readonly path: string;
  /** On disk, in the vault or in the archive. */
  readonly bytes: number;
}

/** A directory of the trash whose description cannot be read. */
export type DamagedEntry = Pick<Entry, "id" | "path" | "bytes" | "removedAt">;

/** An entry's description has this file name, whatever the kind of object. */
const DESCRIPTION_FILE = "volume.json";
/** Ends the name of a directory that is being written or deleted. */
const UNFINISHED = ".partial";

export function newEntryId(): string {
  return randomHex(4);
}

export function descriptionText(description: NewDescription & { format?: 1 | 2 }): string {
  return `${JSON.stringify(v.parse(DESCRIPTION, { format: 2, ...description }), null, 2)}\n`;
}

export function parseDescription(text: string | undefined): Description | undefined {
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), DESCRIPTION), text);
  return parsed.success ? parsed.output : undefined;
}

export function archiveOf({ path, format, tarBytes }: Pick<Entry, "path" | "format" | "tarBytes">): ArchiveFile {
  return { path: join(path, format === 1 ? GZIP_ARCHIVE_FILE : ARCHIVE_FILE), tarBytes };
}

export function isPacked({ layout }: Description): boolean {
  return layout !== "vault" && layout !== "none";
}

function sizeOf(file: string): number {
  return attempt(() => Deno.statSync(file).size) ?? 0;
}

export function readEntry(directory: string, id: string): Entry | undefined {
  const path = join(directory, id);
  const description = parseDescription(attempt(() => Deno.readTextFileSync(join(path, DESCRIPTION_FILE))));
  if (!description) return undefined;
  const bytes = description.layout === "vault"
    ? description.vaultBytes
    : sizeOf(archiveOf({ ...description, path }).path);
  return { ...description, id, path, bytes };
}

function finishedIds(directory: string): string[] {
  return namesIn(directory).filter((name) => /^[0-9a-f]+$/.test(name));
}

export function unfinishedIds(directory: string): string[] {
  return namesIn(directory).filter((name) => name.endsWith(UNFINISHED)).map((name) =>
    name.slice(0, -UNFINISHED.length)
  );
}

export function unfinishedPath(directory: string, id: string): string {
  return join(directory, id + UNFINISHED);
}

/** Newest first. */
export function listEntries(directory: string): Entry[] {
  return finishedIds(directory).flatMap((id) => readEntry(directory, id) ?? []).sort((a, b) =>
    b.removedAt - a.removedAt
  );
}

export function listDamaged(directory: string): DamagedEntry[] {
  return finishedIds(directory).filter((id) => !readEntry(directory, id)).flatMap((id) => {
    const path = join(directory, id);
    const removedAt = attempt(() => Deno.statSync(path).mtime?.getTime());
    const bytes = namesIn(path).reduce((sum, name) => sum + sizeOf(join(path, name)), 0);
    return removedAt === undefined ? [] : [{ id, path, bytes, removedAt }];
  });
}

/** Returns the entries with that name, newest first, or the entry with that id. */
export function findEntries(trash: string, nameOrId: string): [Entry, ...Entry[]] {
  const all = listEntries(trash);
  const [first, ...rest] = all.filter(({ name, id }) => name === nameOrId || id === nameOrId);
  if (first) return [first, ...rest];
  const damaged = listDamaged(trash).find(({ id }) => id === nameOrId);
  if (damaged) {
    throw new BosnError(
      "restore.failed",
      `The description of the entry ${nameOrId} is damaged.`,
      `Unpack the archive in ${damaged.path} with \`tar -xf\`, or remove it with \`bosn trash rm ${nameOrId}\`.`,
    );
  }
  throw new BosnError("trash.unknown", `The trash has nothing named ${nameOrId}.`, "`bosn trash` lists what it has.");
}

/** The tag of the image that holds the settings of the container in that entry. */
export function settingsTag(entryId: string): string {
  return `bosn-trash:${entryId}`;
}

/** Writes the description into an entry's directory, and returns the entry as it then is. */
export function describeEntry(path: string, description: NewDescription & { format?: 1 | 2 }): Entry {
  Deno.mkdirSync(path, { recursive: true, mode: 0o700 });
  replaceFileDurably(join(path, DESCRIPTION_FILE), descriptionText(description));
  const entry = readEntry(dirname(path), basename(path));
  if (!entry) throw new Error("its description cannot be read back");
  return entry;
}

/** Takes secrets out of the descriptions that format 2 wrote. */
export function removeStoredSecrets(trash: string): void {
  for (const entry of listEntries(trash)) {
    const { options, withheld } = withoutSecrets(entry.options);
    if (withheld.length > 0) describeEntry(entry.path, { ...entry, options, withheld });
  }
}

/** Makes the directory of a new entry, which is not listed until `finishEntry`. Returns its path. */
export function beginEntry(directory: string, id: string): string {
  Deno.mkdirSync(unfinishedPath(directory, id), { recursive: true, mode: 0o700 });
  return unfinishedPath(directory, id);
}

export function finishEntry(directory: string, id: string, description: NewDescription): Entry {
  return renameEntry(describeEntry(unfinishedPath(directory, id), description), directory, id);
}

/** Moves an entry to another directory, as between the snapshots and the trash. */
export function renameEntry(entry: Entry, directory: string, id: string = entry.id): Entry {
  const path = join(directory, id);
  Deno.mkdirSync(directory, { recursive: true, mode: 0o700 });
  Deno.renameSync(entry.path, path);
  syncDirectory(directory);
  return { ...entry, id, path };
}

/**
 * Deletes an entry, finished or not. Its directory is renamed first and deleted last, so that after a crash the vault
 * is known to be unwanted. `removeVault` returns whether the vault is gone.
 */
export async function deleteEntry(directory: string, id: string, removeVault: () => Promise<boolean>): Promise<void> {
  const unfinished = unfinishedPath(directory, id);
  ifExists(() => Deno.renameSync(join(directory, id), unfinished));
  if (await removeVault()) ifExists(() => Deno.removeSync(unfinished, { recursive: true }));
}
