// The names by which people ask for what is in the trash.
import { BosnError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import { isShownAs } from "../../base/text.ts";
import { anonymousLabel, COMPOSE_VOLUME } from "../../model/labels.ts";
import { shortName } from "../../model/names.ts";
import type { Entry } from "./entries.ts";

/** The name to show. A container that went to the trash with an anonymous volume has an entry of its own. */
export function entryLabel(entry: Entry, all: readonly Entry[]): string {
  const { name, shownAs } = entry;
  if (shortName(name) === name) return name;
  const labels = [entry, ...all].map(({ container }) => container && anonymousLabel(name, container));
  return shownAs ?? labels.find(Boolean) ?? shortName(name);
}

export interface Asker {
  /** Whether the entry was removed from the caller's checkout. */
  isOwn(entry: Entry): boolean;
  /** What a name in the Compose file means in the caller's worktree, if that is another object. */
  readonly ownName: string | undefined;
}

/** Returns the name or id of the entries that `typed` means, the caller's own checkout first. Throws if in doubt. */
export function resolveEntryName(entries: readonly Entry[], typed: string, { isOwn, ownName }: Asker): string {
  const meant = ownName ?? typed;
  if (entries.some(({ name, id }) => name === meant || id === meant)) return meant;
  if (ownName !== undefined && entries.some(({ name }) => name === typed)) {
    throw new BosnError(
      "trash.unknown",
      `The trash has no ${typed} of this worktree's.`,
      "It has another checkout's. Run this command in that checkout, or give the id from `bosn trash`.",
    );
  }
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
  // Another checkout may have removed something of the same name.
  if (rivals.length === 1) return newest.id;
  throw new BosnError(
    "name.ambiguous",
    `Several things in the trash are called ${typed}.`,
    `Give one of these ids, which \`bosn trash\` lists: ${rivals.map(([entry]) => entry?.id).join(", ")}.`,
  );
}
