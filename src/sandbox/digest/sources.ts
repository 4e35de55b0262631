// Finds what each source names in the context, following links as if the context were the root of a filesystem.

import { Automaton } from "./automaton.ts";
import type { Scan, TreeNode } from "./file_tree.ts";
import { cleanSegments, hasWildcard, parseGlob } from "./glob.ts";
import { IGNORE_NOTHING, type IgnoreScope, parseExcludes } from "./ignore.ts";
import type { Source } from "./reach.ts";

const MOST_LINK_HOPS = 40;

export interface Selection {
  readonly sources: readonly Source[];
  readonly ignore: IgnoreScope;
  /** Paths in the context that are treated as absent. */
  readonly hidden: ReadonlySet<string>;
}

interface Place {
  readonly node: TreeNode;
  readonly scope: IgnoreScope;
  readonly parent?: Place;
}

function childNamed({ children = [] }: TreeNode, name: string): TreeNode | undefined {
  let low = 0;
  for (let high = children.length; low < high;) {
    const middle = (low + high) >>> 1;
    if ((children[middle]?.name ?? name) < name) low = middle + 1;
    else high = middle;
  }
  return children[low]?.name === name ? children[low] : undefined;
}

function rootedSegments(path: string): string[] {
  return cleanSegments(`/${path}`);
}

export class SourceFinder {
  /** Nodes to send with everything below them, less what the scopes of `--exclude` leave out. */
  readonly copied = new Map<TreeNode, Set<IgnoreScope>>();
  /** Nodes to send because the engine passes through them. */
  readonly passed = new Set<TreeNode>();
  /** Whether the last search ran into an ignored path. */
  metIgnored = false;
  readonly #root: Place;

  constructor(root: TreeNode, readonly selection: Selection, readonly scan: Scan) {
    this.#root = { node: root, scope: selection.ignore };
  }

  /** Marks what the source names, and returns those nodes. */
  async find(source: Source): Promise<TreeNode[]> {
    this.metIgnored = false;
    const isGlob = source.matching !== "literal" && hasWildcard(source.path);
    let places = [this.#root];
    let branched = false;
    for (const segment of rootedSegments(source.path)) {
      const deep = source.matching === "deep" && segment.includes("**");
      // `**` inside a name can cross directories, so everything below is taken.
      if (deep && segment !== "**") break;
      branched ||= isGlob && hasWildcard(segment);
      places = deep ? await this.#descendants(places) : await this.#step(places, segment, isGlob);
      if (!branched) { for (const place of places) this.#pass(place); }
    }
    const excludes = isGlob || source.matching === "deep" ? IGNORE_NOTHING : parseExcludes(source.excludes);
    for (const place of places) {
      this.#pass(place);
      this.copied.set(place.node, (this.copied.get(place.node) ?? new Set<IgnoreScope>()).add(excludes));
      if (this.scan.pacer.due()) await this.scan.pacer.pace();
    }
    return places.map(({ node }) => node);
  }

  async #step(places: readonly Place[], segment: string, isGlob: boolean): Promise<Place[]> {
    const tokens = isGlob ? parseGlob(segment, false) : undefined;
    const glob = tokens && new Automaton([tokens]);
    // Keyed by node, or links that lead back up would multiply the places at every step.
    const found = new Map<TreeNode, Place>();
    for (const place of places) {
      if (this.scan.pacer.due()) await this.scan.pacer.pace();
      if (this.scan.typeOf(place.node) !== "dir") continue;
      await this.scan.read(place.node);
      for (const node of glob ? place.node.children ?? [] : [childNamed(place.node, segment)]) {
        if (this.scan.pacer.due()) await this.scan.pacer.pace();
        if (!node || glob?.after(glob.start, node.name).matching.length === 0) continue;
        const target = await this.#followed(this.#enter(place, node), { hops: 0 });
        if (target) found.set(target.node, target);
      }
    }
    return [...found.values()];
  }

  /** The places themselves and everything below them, without following links. */
  async #descendants(places: readonly Place[]): Promise<Place[]> {
    const found = new Map(places.map((place) => [place.node, place]));
    for (const place of found.values()) {
      if (this.scan.typeOf(place.node) !== "dir") continue;
      await this.scan.read(place.node);
      for (const node of place.node.children ?? []) {
        const child = this.#enter(place, node);
        if (child) found.set(node, child);
        if (this.scan.pacer.due()) await this.scan.pacer.pace();
      }
    }
    return [...found.values()];
  }

  #enter(parent: Place, node: TreeNode | undefined): Place | undefined {
    if (!node || this.selection.hidden.has(node.path)) return undefined;
    const scope = parent.scope.inside(node.name);
    if (scope.sealed || (scope.ignored && this.scan.typeOf(node) !== "dir")) {
      this.metIgnored = true;
      return undefined;
    }
    return this.scan.typeOf(node) === undefined ? undefined : { node, scope, parent };
  }

  async #followed(place: Place | undefined, budget: { hops: number }): Promise<Place | undefined> {
    if (place?.node.type !== "link") return place;
    const link = await this.scan.read(place.node);
    if (!link || ++budget.hops > MOST_LINK_HOPS) return undefined;
    this.#pass(place);
    let target: Place | undefined = this.#root;
    for (
      const name of rootedSegments(link.content.startsWith("/") ? link.content : `${link.path}/../${link.content}`)
    ) {
      await this.scan.read(target.node);
      target = await this.#followed(this.#enter(target, childNamed(target.node, name)), budget);
      if (!target) return undefined;
    }
    return target;
  }

  #pass(place: Place): void {
    for (let at: Place | undefined = place; at && !this.passed.has(at.node); at = at.parent) this.passed.add(at.node);
  }
}
