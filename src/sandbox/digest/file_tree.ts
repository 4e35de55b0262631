// A context as last seen. Listings and hashes are reused while the metadata of their directory or file is unchanged.

import { createHash } from "node:crypto";
import { systemClock } from "../../base/clock.ts";
import { BosnError, messageOf } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { printable } from "../../base/text.ts";
import { KIB, MIB } from "../../base/units.ts";
import { Pacer } from "./pacer.ts";
import type { InputEntry } from "./types.ts";

/**
 * Deno gives change times in whole seconds and FAT keeps them in twos, so until a file is this old a second write could
 * leave its metadata as it is.
 */
export const SETTLE_MS = 2100;
const CHUNK_BYTES = 256 * KIB;
/** From this size on, waiting for a file to settle is cheaper than reading it a second time. */
const WORTH_WAITING_BYTES = 256 * MIB;
const BYTES_AS_COSTLY_AS_A_FILE = 4 * KIB;
const LARGE_DIRECTORY_BYTES = 128 * KIB;

/** The metadata that any change to a file, or to a directory's list of names, alters. */
export type Stamp = readonly [modified: number, changed: number, inode: number, size: number, mode: number];

export class TreeNode {
  /** Undefined for what is missing, and for sockets, FIFOs and devices. */
  type?: InputEntry["type"];
  /** Set only if the node was older than SETTLE_MS when it was seen. */
  stamp?: Stamp;
  /** Whether `entry` and `children` were read under the metadata last seen. */
  current = false;
  entry?: InputEntry;
  /** Sorted by name. */
  children?: readonly TreeNode[];
  mode = 0;
  size = 0;
  seenInScan = 0;
  readonly path: string;
  readonly hostPath: string;

  /** The root has no parent, and its name is its absolute path. */
  constructor(readonly name: string, parent?: TreeNode) {
    this.path = parent === undefined ? "" : parent.path === "" ? name : `${parent.path}/${name}`;
    this.hostPath = parent === undefined ? name : `${parent.hostPath}/${name}`;
  }
}

function matches(stamp: Stamp, info: Deno.FileInfo): boolean {
  return stamp[0] === (info.mtime?.getTime() ?? 0) && stamp[1] === changedAt(info) && stamp[2] === (info.ino ?? 0) &&
    stamp[3] === info.size && stamp[4] === (info.mode ?? 0);
}

function changedAt(info: Deno.FileInfo): number {
  return (info.ctime ?? info.mtime)?.getTime() ?? Infinity;
}

function permissionsOf(info: Deno.FileInfo): number {
  if (info.isSymlink) return 0o777;
  // Windows has no modes, and Docker's client sends everything from there as executable.
  return Deno.build.os === "windows" ? 0o755 : (info.mode ?? 0) & 0o7777;
}

function unreadable(node: TreeNode, reason: string, remedy: string, cause?: unknown): BosnError {
  const message = printable(`Cannot read ${node.hostPath} in the build context: ${reason}`);
  return new BosnError("context.unreadable", message, `${remedy}, or list it in .dockerignore.`, cause);
}

let scansStarted = 0;

/** One scan of a tree. Each node is examined at most once, so the scan is consistent. */
export class Scan {
  readonly #id = ++scansStarted;
  readonly pacer: Pacer = new Pacer();
  /** How much reading a later scan is spared, counted in small files. */
  learned = 0;

  typeOf(node: TreeNode): InputEntry["type"] | undefined {
    if (node.seenInScan !== this.#id) this.#examine(node);
    return node.type;
  }

  /** The node's entry, with a directory's `children` brought up to date; undefined if there is nothing to send. */
  async read(node: TreeNode): Promise<InputEntry | undefined> {
    const type = this.typeOf(node);
    if (type === undefined) return undefined;
    if (node.current) return node.entry;
    try {
      if (type === "dir") await this.#list(node);
      const link = type === "link" ? Deno.readLinkSync(node.hostPath) : "";
      const { size, content } = type === "file" ? await this.#hash(node) : { size: 0, content: link };
      const old = node.entry;
      // Keeping the same object lets callers compare whole closures by identity.
      if (old?.type !== type || old.mode !== node.mode || old.content !== content) {
        node.entry = { path: node.path, type, mode: node.mode, size, content };
      }
      node.current = true;
      if (node.stamp) this.learned += 1 + size / BYTES_AS_COSTLY_AS_A_FILE;
    } catch (error) {
      this.#dropIfGone(node, error);
    }
    await this.pacer.pace();
    return node.entry;
  }

  #examine(node: TreeNode): void {
    node.seenInScan = this.#id;
    let info: Deno.FileInfo;
    try {
      info = Deno.lstatSync(node.hostPath);
    } catch (error) {
      return this.#dropIfGone(node, error);
    }
    if (node.stamp && matches(node.stamp, info)) return;
    const changed = changedAt(info);
    // File times come from the system, so an injected clock must not judge them.
    const settled = Date.now() - changed >= SETTLE_MS;
    node.stamp = settled ? [info.mtime?.getTime() ?? 0, changed, info.ino ?? 0, info.size, info.mode ?? 0] : undefined;
    node.type = info.isSymlink ? "link" : info.isDirectory ? "dir" : info.isFile ? "file" : undefined;
    node.mode = permissionsOf(info);
    node.size = info.size;
    node.current = false;
    if (node.type !== "dir") node.children = undefined;
  }

  #dropIfGone(node: TreeNode, error: unknown): void {
    if (!(error instanceof Deno.errors.NotFound || error instanceof Deno.errors.NotADirectory)) {
      throw unreadable(node, messageOf(error), "Make it readable", error);
    }
    if (node.name.includes("\ufffd")) throw unreadable(node, "its name is not UTF-8", "Rename it");
    node.type =
      node.stamp =
      node.entry =
      node.children =
        undefined;
    node.current = false;
  }

  async #list(node: TreeNode): Promise<void> {
    const names: string[] = [];
    if (node.size < LARGE_DIRECTORY_BYTES) { for (const { name } of Deno.readDirSync(node.hostPath)) names.push(name); }
    else for await (const { name } of Deno.readDir(node.hostPath)) names.push(name);
    const old = node.children ?? [];
    const children: TreeNode[] = [];
    let at = 0;
    for (const name of names.sort()) {
      while ((old[at]?.name ?? name) < name) at++;
      const known = old[at];
      children.push(known?.name === name ? known : new TreeNode(name, node));
      if (this.pacer.due()) await this.pacer.pace();
    }
    node.children = children;
  }

  async #hash(node: TreeNode): Promise<{ size: number; content: string }> {
    if (node.size <= CHUNK_BYTES) {
      const bytes = Deno.readFileSync(node.hostPath);
      return { size: bytes.length, content: sha256(bytes) };
    }
    if (node.size >= WORTH_WAITING_BYTES && !node.stamp) {
      await systemClock.sleep(SETTLE_MS);
      this.#examine(node);
    }
    using file = await Deno.open(node.hostPath);
    const hash = createHash("sha256");
    const buffer = new Uint8Array(CHUNK_BYTES);
    let size = 0;
    // Stopping at the size seen keeps a file that is still growing from holding the scan for ever.
    while (size < node.size) {
      const count = await file.read(buffer.subarray(0, node.size - size));
      if (count === null) break;
      hash.update(buffer.subarray(0, count));
      size += count;
    }
    return { size, content: hash.digest("hex") };
  }
}
