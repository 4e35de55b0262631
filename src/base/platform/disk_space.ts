// Reads the free bytes and inodes of a filesystem.
import { statfs } from "node:fs/promises";

export interface FilesystemSpace {
  readonly freeBytes: number;
  readonly totalBytes: number;
  readonly inodes?: { readonly free: number; readonly total: number };
}

export function spaceOf(
  { bsize, blocks, bavail, files, ffree }: Record<"bsize" | "blocks" | "bavail" | "files" | "ffree", number>,
): FilesystemSpace {
  const bytes = { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
  return files > 0 ? { ...bytes, inodes: { free: ffree, total: files } } : bytes;
}

/** Needs no access to the directory itself, so it works on a data root that only root may enter. */
export function spaceAt(path: string): Promise<FilesystemSpace | undefined> {
  return statfs(path).then(
    spaceOf,
    () => undefined,
  );
}
