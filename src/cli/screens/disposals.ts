// What became of the data volumes that a command removed, and the command that undoes it.
import { attempt } from "../../base/errors.ts";
import { shellWord } from "../../base/text.ts";
import { declaredTaskNames } from "../../config/manifest/manifest_file.ts";
import { shortName } from "../../model/names.ts";
import { listEntries } from "../../store/trash/entries.ts";
import type { Disposal } from "../../store/trash/trash.ts";
import type { Call } from "../call.ts";
import { commandLines, MESSAGE_WIDTH, wrapped } from "../output.ts";

export function restoreCommand(call: Call, names: readonly string[]): string {
  return restoreWords(call, names).join(" ");
}

function restoreWords(call: Call, names: readonly string[]): string[] {
  const isTask = attempt(() => declaredTaskNames(call.cwd, undefined).includes("restore")) ?? true;
  const state = call.has("state-dir") ? ["--state-dir", call.paths.root] : [];
  const verb = ["bosn", ...state, isTask ? ":restore" : "restore"].map(shellWord).join(" ");
  return [verb, ...names.map(shortName).map(shellWord)];
}

/** Names are easier to read, but the entries' ids stand in for anonymous volumes and for names that would wrap. */
export function undoLines(
  call: Call,
  sentence: string,
  removed: readonly Pick<Disposal, "kind" | "name">[],
  flags: readonly string[] = [],
): string[] {
  const entries = listEntries(call.paths.trash);
  const idOf = ({ kind, name }: typeof removed[number]): string =>
    entries.find((entry) => entry.kind === kind && entry.name === name)?.id ?? name;
  const words = (handles: readonly string[]): string[] => restoreWords(call, [...new Set(handles), ...flags]);
  const byName = words(removed.map((one) => shortName(one.name) === one.name ? one.name : idOf(one)));
  const fits = ["To undo:", ...byName].join(" ").length <= MESSAGE_WIDTH;
  const byShortest = words(removed.map((one) => idOf(one).length < one.name.length ? idOf(one) : one.name));
  return commandLines(sentence, "To undo:", fits ? byName : byShortest);
}

/** For `--json`, where a volume's name is also under `volume`. */
export function disposalFields(disposals: readonly Disposal[]): object[] {
  return disposals.map((disposal) => disposal.kind === "volume" ? { volume: disposal.name, ...disposal } : disposal);
}

export function disposalLines(call: Call, disposals: readonly Disposal[], flags: readonly string[] = []): string[] {
  const archived = disposals.filter(({ outcome }) => outcome === "archived");
  const others = disposals.flatMap((disposal) => {
    if (disposal.outcome === "archived") return [];
    const { outcome, cause } = disposal;
    const name = shortName(disposal.name);
    return outcome === "lost"
      ? wrapped(`${name} is gone for good, since it could not be archived: ${cause}.`)
      : commandLines(`${name} stays, since it cannot be archived: ${cause}.`, "To remove it for good:", [
        "bosn",
        "clean",
        shellWord(name),
        "--no-trash",
        "--apply",
      ]);
  });
  return [
    ...others,
    ...archived.length > 0 ? undoLines(call, "Data is in the trash.", archived, flags) : [],
  ];
}
