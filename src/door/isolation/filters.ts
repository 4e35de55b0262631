// A listing that is narrowed by a name shows the objects that the name means in the caller's checkout.
import { attempt } from "../../base/errors.ts";
import { COMPOSE_PROJECT } from "../../model/labels.ts";
import type { ObjectKind } from "../../model/traits.ts";
import type { NameMove } from "../../store/registry/isolation.ts";
import { objectAt, parseObject, textsAt } from "../json_body.ts";
import type { Rename } from "./bodies.ts";

export type Filters = Readonly<Record<string, readonly string[]>>;

/** Filters come as lists or, from the Docker CLI, as sets. */
export function parseFilters(text: string | null): Filters {
  const parsed = (text && parseObject(text)) || {};
  return Object.fromEntries(
    Object.keys(parsed).map((key) => [key, [...textsAt(parsed, key), ...Object.keys(objectAt(parsed, key))]]),
  );
}

/** The filters whose value is one object's name. `before` and `since` name one of the kind that is listed. */
const NAMING_FILTERS: Readonly<Record<string, ObjectKind | "listed">> = {
  ancestor: "image",
  before: "listed",
  container: "container",
  image: "image",
  network: "network",
  since: "listed",
  volume: "volume",
};

export interface Names {
  readonly own: Rename;
  /** Gives the name that a Compose project has in the engine. */
  ownProject(name: string): string;
  /** Gives the private ports of the caller's checkout for a port in its Compose file, as in `5432` or `53/udp`. */
  ownPorts(port: string): string[];
  /** The caller's moves, and all other worktrees'. */
  readonly mine: readonly NameMove[];
  readonly others: readonly NameMove[];
}

export interface Narrowing {
  /** What to ask the engine. */
  readonly filters: Filters;
  /** The names to leave out of its answer. */
  readonly hidden: readonly string[];
}

/** The engine takes `name` as a regular expression, and `reference` as a glob in which the tag may be left out. */
function matches(kind: ObjectKind, pattern: string, name: string): boolean {
  if (kind === "image") {
    const glob = new RegExp(`^${RegExp.escape(pattern).replaceAll("\\*", "[^/]*").replaceAll("\\?", "[^/]")}$`);
    return glob.test(name) || glob.test(name.replace(/:[^/]*$/, ""));
  }
  const source = pattern.replace(/^\(\?i\)/, "");
  const expression = attempt(() => new RegExp(source, source === pattern ? "" : "i"));
  return expression !== undefined && (expression.test(name) || (kind === "container" && expression.test(`/${name}`)));
}

/** `listed` is absent for the stream of events, which has every kind. */
export function narrow(given: Filters, listed: ObjectKind | undefined, names: Names): Narrowing {
  const filters = Object.fromEntries(
    Object.entries(given).map(([key, values]) => {
      const kind = NAMING_FILTERS[key] === "listed" ? listed : NAMING_FILTERS[key];
      const projectIn = (label: string): string =>
        label.startsWith(`${COMPOSE_PROJECT}=`)
          ? `${COMPOSE_PROJECT}=${names.ownProject(label.slice(COMPOSE_PROJECT.length + 1))}`
          : label;
      if (key === "publish") return [key, values.flatMap((port) => [port, ...names.ownPorts(port)])];
      return [key, values.map((value) => key === "label" ? projectIn(value) : kind ? names.own(kind, value) : value)];
    }),
  );
  const patternKey = listed === "image" ? "reference" : "name";
  const patterns = given[patternKey];
  if (!listed || !patterns) return { filters, hidden: [] };

  const asked = (moves: readonly NameMove[]): NameMove[] =>
    moves.filter(({ kind, original, moved, isShared }) =>
      kind === listed && moved !== original && !isShared && patterns.some((pattern) => matches(kind, pattern, original))
    );
  const mine = asked(names.mine);
  // Go's regular expressions do not read every escape that `RegExp.escape` writes, and a name has no other special.
  const exact = mine.map(({ moved }) => listed === "image" ? moved : `^${moved.replaceAll(".", "\\.")}$`);
  return {
    filters: { ...filters, [patternKey]: [...patterns, ...exact] },
    hidden: [...mine.map(({ original }) => original), ...asked(names.others).map(({ moved }) => moved)],
  };
}
