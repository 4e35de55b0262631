import { shortName } from "../../model/names.ts";
import type { Results } from "../../daemon/protocol/replies.ts";
import { shortPath, wrapped } from "../output.ts";
import { removalLines } from "./pass.ts";

const NAMES_SHOWN = 5;

function abridgedNames(names: readonly string[]): string {
  const shown = [...new Set(names)].slice(0, NAMES_SHOWN).map(shortName).join(", ");
  return names.length > NAMES_SHOWN ? `${shown} and ${names.length - NAMES_SHOWN} more` : shown;
}

export function doneText(result: Results["done"], subject: string, dryRun: boolean, home: string): string {
  const { known, pinned, left, outside, report, deferred } = result;
  const short = (path: string): string => shortPath(path, home);
  const opening = !known
    ? `Nothing is known for ${short(subject)}, so there is nothing to end.`
    : dryRun
    ? `This is a dry run for ${short(subject)}.`
    : `Finished with ${short(subject)}.`;
  const outcome = report
    ? removalLines(report, !dryRun, home)
    : wrapped(`Its objects go at the next pass. ${deferred}`);
  const spared = left.filter((one) => one.spared);
  const notes = [
    ...pinned.map((name) => `${name} is pinned and stays; \`bosn done --pinned\` lets it go.`),
    ...spared.length > 0
      ? [`Data stays: ${abridgedNames(spared.map(({ name }) => name))}. \`bosn done --data\` moves data to the trash.`]
      : [],
    ...left.filter(({ usedBy, spared }) => !spared && (report || usedBy.length > 0)).map(({ name, usedBy }) => {
      return usedBy.length > 0
        ? `${name} stays, since ${usedBy.map(short).join(" and ")} used it too.`
        : `${name} is in use, and goes at a later pass.`;
    }),
    ...outside
      ? [
        `What \`run\` made belongs to ${
          short(outside)
        }, outside this checkout, and stays. \`bosn done\` there ends it.`,
      ]
      : [],
    ...report?.errors ?? [],
  ];
  return [
    ...wrapped(opening),
    ...known || report?.removed.length ? outcome : [],
    ...notes.flatMap((note) => wrapped(note)),
  ].join("\n");
}
