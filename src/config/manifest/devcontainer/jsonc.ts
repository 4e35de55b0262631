// Parses a devcontainer.json, and fills in its variables.
import defer * as jsonc from "jsonc-parser";
import * as v from "valibot";
import { BosnError } from "../../../base/errors.ts";

export type Variables = (name: string, argument?: string, fallback?: string) => string | undefined;

export function parseJsonc(path: string, text: string): unknown {
  const errors: jsonc.ParseError[] = [];
  const value: unknown = jsonc.parse(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first) return value;
  const lines = text.slice(0, first.offset).split("\n");
  const problem = jsonc.printParseErrorCode(first.error).replace(/\B[A-Z]/g, " $&").toLowerCase();
  throw new BosnError(
    "manifest.invalid",
    `${path}:${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}: not valid JSON: ${problem}.`,
    /[“”]/.test(text)
      ? "Replace the curly quotes with straight ones."
      : "Fix that line. Comments and trailing commas are allowed.",
  );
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
