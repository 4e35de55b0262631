// Decides which checkout a name from `ls` means.
import { basename } from "node:path";
import { BosnError } from "../base/errors.ts";
import { nearest } from "../base/nearest.ts";
import { isShownAs, shellWord } from "../base/text.ts";
import { shortPath } from "./output.ts";

/** One row of `ls`. */
export interface ListedCheckout {
  /** The name of the project or the sandbox. */
  readonly name: string;
  /** The directory that the row shows. */
  readonly directory: string;
  /** The directory in which `done` would finish it. */
  readonly workspace: string;
  readonly branch: string | null;
  /** The checkout was deleted, and another is at its path. */
  readonly isReplaced: boolean;
}

function namesOf({ name, directory, workspace, branch }: ListedCheckout, home: string): string[] {
  const paths = [directory, workspace].flatMap((path) => [path, shortPath(path, home), basename(path)]);
  return [name, ...paths, ...branch === null ? [] : [branch]];
}

/** `path` is what `typed` would be as a path from the caller's directory. Throws unless exactly one checkout fits. */
export function chooseCheckout(
  listed: readonly ListedCheckout[],
  typed: string,
  path: string | undefined,
  home: string,
): ListedCheckout {
  const matches = listed.filter((one) => namesOf(one, home).some((name) => name === path || isShownAs(name, typed)));
  const places = [...Map.groupBy(matches, ({ workspace, isReplaced }) => `${isReplaced} ${workspace}`).values()];
  const [first] = matches;
  if (!first) {
    const close = nearest(typed, listed.flatMap((one) => namesOf(one, home)));
    throw new BosnError(
      "object.unknown",
      `\`bosn ls\` lists nothing named ${typed}.`,
      close ? `Did you mean "${close}"?` : "Give a directory, a branch or a project from `bosn ls`.",
    );
  }
  if (places.length > 1) {
    const choices = places.map(([one = first]) =>
      matches.some(({ isReplaced }) => isReplaced) ? one.name : shortPath(one.workspace, home)
    );
    throw new BosnError(
      "name.ambiguous",
      `${typed} could mean ${choices.join(" or ")}.`,
      "Name one of those. Nothing was changed.",
    );
  }
  if (!first.isReplaced) return first;
  throw new BosnError(
    "name.ambiguous",
    `The checkout of ${first.name} was deleted, and ${shortPath(first.workspace, home)} is another checkout now.`,
    `\`bosn clean ${shellWord(first.name)}\` removes only the old project.`,
  );
}
