// The names by which people ask for what is in the trash.
import { BosnError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import { isShownAs } from "../../base/text.ts";
import { COMPOSE_SERVICE, COMPOSE_VOLUME } from "../../model/labels.ts";
import { shortName } from "../../model/names.ts";
import type { Entry, Outline } from "./entries.ts";

/** An anonymous volume goes by its service, or else its container, and its path there. */
export function entryLabel({ name, container: own }: Entry, all: readonly Entry[]): string {
  if (shortName(name) === name) return name;
  const pathIn = (container?: Outline): string | undefined =>
    container?.mounts.find(({ volume }) => volume === name)?.path;
  // A container that went to the trash with the volume has an entry of its own.
  const container = own ?? all.find((entry) => pathIn(entry.container))?.container;
  const path = pathIn(container);
  return container && path ? `${container.labels[COMPOSE_SERVICE] || container.name}:${path}` : shortName(name);
}

export interface Asker {
  /** Whether the entry was removed from the caller's checkout. */
  isOwn(entry: Entry): boolean;
  /** What a name in the Compose file means in the caller's worktree, if that is another object. */
  readonly ownName: string | undefined;
}

/** Returns the name or id of the entries that `typed` means, the caller's own checkout first. Throws if in doubt. */
export function resolveEntryName(entries: readonly Entry[], typed: string, { isOwn, ownName }: Asker): string {
  const exact = [ownName, typed].find((name) => entries.some((entry) => entry.name === name || entry.id === name));
  if (exact !== undefined) return exact;
  const own = entries.filter(isOwn);
  const answers = (entry: Entry): boolean =>
    [entryLabel(entry, entries), shortName(entry.name)].some((name) => isShownAs(name, typed));
  const ownMatches = own.filter((entry) => answers(entry) || entry.labels[COMPOSE_VOLUME] === typed);
  const matches = ownMatches.length > 0 ? ownMatches : entries.filter(answers);
  const [newest] = matches;
  if (!newest) {
    const names = (own.length > 0 ? own : entries).map((entry) => entryLabel(entry, entries));
    const close = names.find((name) => name.endsWith(typed.replace(/^[^_]*/, "") || typed)) ?? nearest(typed, names);
    throw new BosnError(
      "trash.unknown",
      `The trash has nothing named ${typed}.`,
      close ? `Did you mean "${close}"?` : "`bosn trash` lists what it has. Caches never go there.",
    );
  }
  const rivals = [...Map.groupBy(matches, (entry) => `${entry.from} ${entryLabel(entry, entries)}`).values()];
  if (rivals.length === 1) return newest.name;
  throw new BosnError(
    "name.ambiguous",
    `Several things in the trash are called ${typed}.`,
    `Give one of these ids, which \`bosn trash\` lists: ${rivals.map(([entry]) => entry?.id).join(", ")}.`,
  );
}
