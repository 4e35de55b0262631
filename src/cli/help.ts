import { table } from "./output.ts";
import { type Flags, GLOBAL_FLAGS, TASK, type Verb, VERBS } from "./verb_table.ts";

function flagTable(flags: Flags): string {
  const rows = Object.entries(flags).flatMap(([name, { value, help }]) =>
    help ? [[`--${name} ${value ?? ""}`, help]] : []
  );
  return table(rows, "  ");
}

function examples(lines: readonly string[]): string {
  return `Examples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

export function overview(): string {
  return [
    "bosn runs commands in managed Docker sandboxes, keeps their caches warm, and keeps the disk bounded.",
    "Usage: bosn [FLAGS] VERB [ARGS]\n       bosn TASK [-- ARGS]",
    `Verbs:\n${table(VERBS.map(({ name, summary }) => [name, summary]), "  ")}`,
    `Flags:\n${flagTable(GLOBAL_FLAGS)}\n  Every policy key is a flag too, as in --run-max-duration 10m.`,
    examples(["bosn run --image alpine:3.20 -- ls", "bosn unit", "bosn status"]),
    "`bosn VERB --help` says more. `bosn :VERB` means the verb even where a task has its name.",
  ].join("\n\n");
}

export function helpFor(verb: Verb): string {
  return [
    `${verb.summary}.${verb === TASK ? " `bosn tasks` lists them." : ""}`,
    `Usage: bosn ${verb.name} [FLAGS] ${verb.operands ?? ""}`.trimEnd(),
    `Flags:\n${flagTable({ ...verb.flags, ...GLOBAL_FLAGS })}`,
    examples(verb.examples),
  ].join("\n\n");
}
