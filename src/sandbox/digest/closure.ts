// Collects the entries that a build's sources reach.

import { BosnError } from "../../base/errors.ts";
import type { Scan, TreeNode } from "./file_tree.ts";
import { hasWildcard } from "./glob.ts";
import { IGNORE_NOTHING, type IgnoreScope } from "./ignore.ts";
import { MOST_ENTRIES } from "./limits.ts";
import type { Source } from "./reach.ts";
import { quoted, refusal } from "./refusal.ts";
import { type Selection, SourceFinder } from "./sources.ts";
import type { InputEntry } from "./types.ts";

/** A directory whose entry is placed and whose contents are still to come. */
interface Pending {
  readonly node: TreeNode;
  readonly scope: IgnoreScope;
  readonly copies: readonly IgnoreScope[];
  readonly slot: number;
}

class Collector {
  /** An ignored directory holds an empty slot until something inside it turns out to be brought back. */
  readonly slots: (InputEntry | undefined)[] = [];
  readonly emptyAndIgnored = new Set<TreeNode>();
  #filled = 0;

  constructor(readonly finder: SourceFinder, readonly scan: Scan) {}

  /** `inherited` has one scope for each source that copies the directory from above. */
  async collect(directory: TreeNode, scope: IgnoreScope, inherited: readonly IgnoreScope[]): Promise<void> {
    const { scan, finder: { copied, passed, selection: { hidden } } } = this;
    const copies = [...inherited, ...copied.get(directory) ?? []];
    const copiesAll = copies.includes(IGNORE_NOTHING);
    const pending: Pending[] = [];
    for (const node of directory.children ?? []) {
      if (scan.pacer.due()) await scan.pacer.pace();
      const { name } = node;
      // In path order `a.txt` comes between `a` and `a/b`.
      while (pending.length > 0 && `${pending.at(-1)?.node.name}/` < name) await this.#descend(pending.pop());
      if (!copiesAll && !passed.has(node) && copies.every((copy) => copy.ignores(name))) continue;
      if (hidden.size > 0 && hidden.has(node.path)) continue;
      const ignored = scope.ignores(name);
      if (ignored && (scope.inside(name).sealed || scan.typeOf(node) !== "dir")) continue;
      const entry = scan.typeOf(node) && (node.current ? node.entry : await scan.read(node));
      if (!entry) continue;
      if (entry.type === "dir") {
        const inner = copiesAll ? [IGNORE_NOTHING] : copies.map((copy) => copy.inside(name));
        pending.push({ node, scope: scope.inside(name), copies: inner, slot: this.slots.length });
      }
      this.slots.push(ignored ? undefined : entry);
      if (!ignored && ++this.#filled > MOST_ENTRIES) throw tooLarge();
    }
    while (pending.length > 0) await this.#descend(pending.pop());
  }

  async #descend(directory: Pending | undefined): Promise<void> {
    if (!directory) return;
    const { node, scope, copies, slot } = directory;
    const before = this.#filled;
    await this.collect(node, scope, copies);
    if (this.#filled > before) this.slots[slot] = node.entry;
    else if (scope.ignored) this.emptyAndIgnored.add(node);
  }
}

function tooLarge(): BosnError {
  return new BosnError(
    "context.too_large",
    `The Dockerfile copies more than ${MOST_ENTRIES} files and directories`,
    "List generated directories in .dockerignore, or mount the tree instead of copying it.",
  );
}

function missing({ path, where }: Source, ignored: boolean): BosnError {
  const [problem, remedy] = ignored
    ? ["is left out by the ignore file", "Remove the pattern that matches it, or bring it back with a ! line."]
    : [
      "is not in the build context",
      "Create it or correct the path, which starts at the context and cannot leave it.",
    ];
  return refusal("context.missing_source", where, `${quoted(path)} ${problem}`, remedy);
}

function isRequired({ optional, matching, path }: Source): boolean {
  return !optional && (matching === "literal" || (matching === "glob" && !hasWildcard(path)));
}

/** Sorted by path. */
export async function closureOf(root: TreeNode, selection: Selection, scan: Scan): Promise<InputEntry[]> {
  if (selection.sources.length === 0) return [];
  await scan.read(root);
  const finder = new SourceFinder(root, selection, scan);
  const required = new Map<TreeNode, Source>();
  for (const source of selection.sources) {
    const [node] = await finder.find(source);
    if (!isRequired(source)) continue;
    if (!node) throw missing(source, finder.metIgnored);
    required.set(node, source);
  }
  const collector = new Collector(finder, scan);
  await collector.collect(root, selection.ignore, []);
  for (const [node, source] of required) if (collector.emptyAndIgnored.has(node)) throw missing(source, true);
  const { slots } = collector;
  return slots.includes(undefined) ? slots.filter((entry) => entry !== undefined) : slots as InputEntry[];
}
