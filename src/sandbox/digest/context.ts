// Runs the scans of one build context, one at a time, and caches their results.

import { createHash } from "node:crypto";
import { sha256 } from "../../base/hash.ts";
import type { CacheFiles } from "./cache_files.ts";
import { closureOf } from "./closure.ts";
import { Scan, type TreeNode } from "./file_tree.ts";
import { type IgnoreScope, parseIgnoreFile } from "./ignore.ts";
import type { Pacer } from "./pacer.ts";
import type { Source } from "./reach.ts";
import { loadTree, saveTree, treeKey } from "./stored_tree.ts";
import type { InputEntry } from "./types.ts";

const CLOSURES_KEPT = 8;
const ENTRIES_PER_UPDATE = 256;
/** Saving writes a row for every entry, so the tree is saved only when that spares a new process as much reading. */
const ROWS_AS_COSTLY_AS_A_FILE = 20;

export interface Request {
  readonly sources: readonly Source[];
  readonly ignoreFile: { readonly name: string; readonly text: string };
  readonly hidden: readonly string[];
}

export interface Closure {
  readonly entries: readonly InputEntry[];
  readonly hash: string;
}

async function hashOf(entries: readonly InputEntry[], pacer: Pacer): Promise<string> {
  const hash = createHash("sha256");
  for (let at = 0; at < entries.length; at += ENTRIES_PER_UPDATE) {
    const batch = entries.slice(at, at + ENTRIES_PER_UPDATE);
    // No path or link target can hold a NUL.
    hash.update(batch.map(({ type, mode, path, content }) => `${type}\0${mode}\0${path}\0${content}\0`).join(""));
    await pacer.pace();
  }
  return hash.digest("hex");
}

export class Context {
  readonly cacheKey: string;
  usedAt = 0;
  #root?: TreeNode;
  #lastScan: Promise<unknown> = Promise.resolve();
  /** Only a scan that has not started may be joined: one that has could have passed a file the caller just saved. */
  readonly #queued = new Map<string, Promise<Closure>>();
  /** By request, least recently used first. */
  readonly #previous = new Map<string, { readonly ignore: IgnoreScope; readonly closure: Closure }>();
  #unsaved = 0;

  /** `path` has its links resolved. */
  constructor(readonly path: string, readonly files: CacheFiles) {
    this.cacheKey = treeKey(path);
  }

  closure(request: Request): Promise<Closure> {
    const key = sha256(JSON.stringify(request));
    return this.#queued.getOrInsertComputed(key, () => {
      const result = this.#lastScan.then(() => {
        this.#queued.delete(key);
        return this.#scan(key, request);
      });
      this.#lastScan = result.catch(() => {});
      return result;
    });
  }

  async #scan(key: string, { sources, ignoreFile, hidden }: Request): Promise<Closure> {
    const scan = new Scan();
    const previous = this.#previous.get(key);
    const ignore = previous?.ignore ?? parseIgnoreFile(ignoreFile.text, ignoreFile.name, Deno.build.os === "windows");
    const root = this.#root ??= await loadTree(this.files, this.path);
    const entries = await closureOf(root, { sources, ignore, hidden: new Set(hidden) }, scan)
      .finally(() => this.#unsaved += scan.learned);
    const old = previous?.closure;
    const unchanged = old?.entries.length === entries.length && entries.every((entry, at) => entry === old.entries[at]);
    const closure = unchanged ? old : { entries, hash: await hashOf(entries, scan.pacer) };

    this.#previous.delete(key);
    this.#previous.set(key, { ignore, closure });
    for (const stale of [...this.#previous.keys()].slice(0, -CLOSURES_KEPT)) this.#previous.delete(stale);
    if (this.#unsaved * ROWS_AS_COSTLY_AS_A_FILE > entries.length) {
      this.#unsaved = 0;
      await saveTree(this.files, root);
    } else await this.files.touch(this.cacheKey);
    return closure;
  }
}
