// Decides what must be copied again, after a volume was copied while programs were writing to it.

export interface FileFacts {
  /** As `find` prints it: `d` for a directory, `f` for a regular file. */
  readonly type: string;
  readonly inode: string;
  /** The size and the modification time, which a copy has too. */
  readonly sizeAndTime: string;
  /** When the inode last changed, in seconds. No program can set this time back. */
  readonly changedAt: number;
}

/** By path. The root is `.`, and every other path starts with `./`. */
export type FileList = ReadonlyMap<string, FileFacts>;

export interface CopyFacts {
  /** When the first copy began, in whole seconds. */
  readonly startedAt: number;
  /** The source before the first copy, and now that its writers are paused. */
  readonly before: FileList;
  readonly now: FileList;
  /** What the first copy made. */
  readonly copied: FileList;
  /** The inodes that were mapped or open for writing, at the start or now. */
  readonly busyInodes: ReadonlySet<string>;
}

/** The steps that make the copy equal to the source, in this order. */
export interface CopyUpdate {
  readonly remove: readonly string[];
  /** Directories. */
  readonly create: readonly string[];
  /** All but directories. */
  readonly copy: readonly string[];
  /** Directories whose owner, mode, attributes and times are set again. */
  readonly restamp: readonly string[];
}

/** A filesystem's clock may lag behind the system's, by up to its own resolution. */
const CLOCK_SLACK_SECONDS = 1;

export function planUpdate({ startedAt, before, now, copied, busyInodes }: CopyFacts): CopyUpdate {
  const isStale = ([path, file]: [string, FileFacts]): boolean => {
    const copy = copied.get(path);
    return file.changedAt >= startedAt - CLOCK_SLACK_SECONDS || busyInodes.has(file.inode) ||
      // Renaming a directory puts other files at these paths, and changes none of their times.
      before.get(path)?.inode !== file.inode || copy?.type !== file.type ||
      (file.type !== "d" && copy.sizeAndTime !== file.sizeAndTime);
  };
  // All names of a file are copied together, so that they stay hard links.
  const staleInodes = new Set(now.entries().filter(isStale).map(([, { inode }]) => inode));
  const stale = [...now].filter(([, { inode }]) => staleInodes.has(inode));
  const copy = stale.filter(([, { type }]) => type !== "d").map(([path]) => path);
  const directories = stale.filter(([, { type }]) => type === "d").map(([path]) => path);
  const extra = [...copied].filter(([path, { type }]) => now.get(path)?.type !== type).map(([path]) => path);
  const remove = [...new Set([...extra, ...copy.filter((path) => copied.has(path))])];
  const touched = [...remove, ...copy, ...directories].flatMap(ancestorsOf);
  return {
    remove,
    create: directories.filter((path) => copied.get(path)?.type !== "d"),
    copy,
    restamp: [...new Set([".", ...touched, ...directories])].filter((path) => now.get(path)?.type === "d"),
  };
}

function ancestorsOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}
