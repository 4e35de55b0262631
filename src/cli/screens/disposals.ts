// What became of the data volumes that a command removed, and the command that undoes it.
import { attempt } from "../../base/errors.ts";
import { shellWord } from "../../base/text.ts";
import { declaredTaskNames } from "../../config/manifest/manifest_file.ts";
import type { Disposal } from "../../store/trash/trash.ts";
import type { Call } from "../call.ts";

export function restoreCommand(call: Call, names: readonly string[]): string {
  const isTask = attempt(() => declaredTaskNames(call.cwd, undefined).includes("restore")) ?? true;
  const state = call.has("state-dir") ? ["--state-dir", call.paths.root] : [];
  return ["bosn", ...state, isTask ? ":restore" : "restore", ...names].map(shellWord).join(" ");
}

/** For `--json`, where a volume's name is also under `volume`. */
export function disposalFields(disposals: readonly Disposal[]): object[] {
  return disposals.map((disposal) => disposal.kind === "volume" ? { volume: disposal.name, ...disposal } : disposal);
}

export function disposalLines(call: Call, disposals: readonly Disposal[]): string[] {
  const archived = [...new Set(disposals.flatMap(({ name, outcome }) => outcome === "archived" ? [name] : []))];
  const others = disposals.flatMap((disposal) => {
    if (disposal.outcome === "archived") return [];
    const { name, outcome, cause } = disposal;
    return outcome === "lost"
      ? `${name} is gone for good, since it could not be archived: ${cause}.`
      : `${name} stays, since it cannot be archived: ${cause}. ` +
        `To remove it for good: bosn clean ${shellWord(name)} --no-trash --apply`;
  });
  return [
    ...others,
    ...archived.length > 0 ? [`Data is in the trash. To undo: ${restoreCommand(call, archived)}`] : [],
  ];
}
