// Parses a devcontainer.json, and fills in its variables.
import defer * as jsonc from "jsonc-parser";
import * as v from "valibot";
import { BosnError } from "../../../base/errors.ts";

export type Variables = (name: string, argument?: string, fallback?: string) => string | undefined;

/** The parser calls itself for each level, so a file without a limit could overflow the stack. */
const DEEPEST = 100;

export function parseJsonc(path: string, text: string): unknown {
  const refuse = (offset: number, problem: string, remedy: string): BosnError => {
    const lines = text.slice(0, offset).split("\n");
    const place = `${path}:${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}`;
    return new BosnError("manifest.invalid", `${place}: ${problem}.`, remedy);
  };
  let depth = 0;
  const enter = (offset: number): void => {
    if (++depth > DEEPEST) throw refuse(offset, `nested over ${DEEPEST} levels deep`, "Nest that value less deeply.");
  };
  const leave = (): void => void depth--;
  const onError = (error: jsonc.ParseErrorCode, offset: number): never => {
    const problem = jsonc.printParseErrorCode(error).replace(/\B[A-Z]/g, " $&").toLowerCase();
    const remedy = /[“”]/.test(text)
      ? "Replace the curly quotes with straight ones."
      : /^\s*```/.test(text)
      ? "Remove the ``` lines, which are Markdown and not JSON."
      : "Fix that line. Comments and trailing commas are allowed.";
    throw refuse(offset, `not valid JSON: ${problem}`, remedy);
  };
  const options = { allowTrailingComma: true };
  const checks = { onObjectBegin: enter, onArrayBegin: enter, onObjectEnd: leave, onArrayEnd: leave, onError };
  jsonc.visit(text, checks, options);
  return jsonc.parse(text, [], options);
}

/** A `${…}` that `variables` does not know is left for a shell. */
export function substitute(text: string, variables: Variables): string {
  return text.replace(
    /\$\{(\w+)(?::([^:}]*)(?::([^}]*))?)?\}/g,
    (whole, ...parts) => variables(parts[0], parts[1], parts[2]) ?? whole,
  );
}

/** The value with its variables filled in, if it has the schema's form. */
export function validated<T>(
  path: string,
  value: unknown,
  schema: v.GenericSchema<unknown, T>,
  variables: Variables,
): T {
  const filled: unknown = JSON.parse(
    JSON.stringify(value ?? null),
    (_, one) => typeof one === "string" ? substitute(one, variables) : one,
  );
  const parsed = v.safeParse(schema, filled, { abortEarly: true });
  if (parsed.success) return parsed.output;
  // The issue's own message would quote the value.
  const [issue] = parsed.issues;
  throw new BosnError(
    "manifest.invalid",
    `${path}: ${v.getDotPath(issue) ?? "the file"} must be of the type ${issue.expected}.`,
    "Correct it; https://containers.dev describes each key.",
  );
}
