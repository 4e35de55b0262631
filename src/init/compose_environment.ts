// Only a value that the Compose file itself spells out, and that looks like no credential, is written down.
import type { Assignment } from "./compose_model.ts";
import type { StackDraft } from "./draft.ts";
import { looksSecret } from "./secrets.ts";
import { type Reading, readTemplate } from "./template.ts";

const PASSABLE = /^[A-Za-z_]\w*$/;

function readingOf([name, template]: Assignment): Reading {
  return template === null ? { text: undefined, variables: [name] } : readTemplate(template);
}

/** The value, unless it is unknown or suspect under any of the names that it goes by. */
function harmless(name: string, { text, variables }: Reading): string | undefined {
  if (text === undefined || `${name}${text}`.includes("\0")) return undefined;
  return [name, ...variables].some((one) => looksSecret(one, text)) ? undefined : text;
}

export function carryEnvironment(
  stack: StackDraft,
  assignments: readonly Assignment[],
  namesFromFiles: readonly string[],
): void {
  const passed = namesFromFiles.filter((name) => PASSABLE.test(name) && !assignments.some(([own]) => own === name));
  const withheld: string[] = [];
  for (const [name, template] of assignments) {
    if (name.trim() === "") continue;
    const reading = readingOf([name, template]);
    const value = harmless(name, reading);
    if (value !== undefined) stack.set(["env", name], value);
    if (value !== undefined && !reading.variables.includes(name)) continue;
    if (!PASSABLE.test(name)) {
      stack.omit(`environment ${name}: its value may be secret, and no shell can export that name`);
      continue;
    }
    passed.push(name);
    const others = reading.variables.filter((one) => one !== name);
    if (value !== undefined) continue;
    if (others.length > 0) stack.omit(`the value of ${name}, made from ${others.join(", ")}: export ${name} itself`);
    else if (reading.text !== undefined) withheld.push(name);
  }
  if (withheld.length > 0) stack.omit(`values that look like credentials; export them: ${withheld.join(", ")}`);
  stack.set(
    ["env_passthrough"],
    [...new Set(passed)],
    "Taken from the caller's environment at each command. bosn reads no .env file.",
  );
}

export function carryBuildArguments(stack: StackDraft, assignments: readonly Assignment[]): void {
  for (const [name, template] of assignments) {
    const value = harmless(name, readingOf([name, template]));
    if (value !== undefined && name.trim() !== "") stack.set(["build_args", name], value);
    else {
      const why = "its value comes from a variable, or looks like a credential";
      stack.omit(`build argument ${name}: ${why}; if it is no secret, set it in \`build_args\``);
    }
  }
}
