// Building blocks for file schemas. Each message is a problem and its remedy, which `explain` takes apart again.
import * as v from "valibot";
import { suggest } from "../../base/nearest.ts";
import { isTable } from "../../base/platform/toml_file.ts";

const SEPARATOR = "\0";

export function fault(problem: string, remedy: string): string {
  return `${problem}${SEPARATOR}${remedy}`;
}

export function explain(issue: v.BaseIssue<unknown>): { key: string; problem: string; remedy: string } {
  const cut = issue.message.indexOf(SEPARATOR);
  const key = issue.path?.map(({ key }) => typeof key === "number" ? `[${key}]` : `.${String(key)}`).join("") ?? "";
  return { key: key.slice(1), problem: issue.message.slice(0, cut), remedy: issue.message.slice(cut + 1) };
}

type Schema<T> = v.GenericSchema<unknown, T>;

function anyTable(example: string): Schema<Record<string, unknown>> {
  return v.custom<Record<string, unknown>>(isTable, fault("must be a table", `Write it as in \`${example}\`.`));
}

/**
 * A table with fixed keys. An unknown key is reported before a missing one, since it is usually that one mistyped.
 * `homeOf` gives the remedy for a key that belongs somewhere else.
 */
export function table<const E extends v.ObjectEntries>(
  entries: E,
  example: string,
  homeOf?: (key: string) => string | undefined,
): Schema<v.InferOutput<v.ObjectSchema<E, undefined>>> {
  const known = Object.keys(entries);
  const fields: Schema<v.InferOutput<v.ObjectSchema<E, undefined>>> = v.object(
    entries,
    fault("is missing", `Add it, as in \`${example}\`.`),
  );
  return v.pipe(
    anyTable(example),
    v.rawCheck(({ dataset, addIssue }) => {
      if (!dataset.typed) return;
      const input = dataset.value;
      const key = Object.keys(input).find((name) => !known.includes(name));
      if (key === undefined) return;
      const path: [v.ObjectPathItem] = [{ type: "object", origin: "key", input, key, value: input[key] }];
      addIssue({ message: fault("is not a known key", homeOf?.(key) ?? suggest(key, known)), path });
    }),
    v.transform((value): unknown => value),
    fields,
  );
}

/** A table whose keys the user names. It becomes a Map, so that `constructor` is a name like any other. */
export function named<T>(key: Schema<string>, value: Schema<T>, example: string): Schema<Map<string, T>> {
  return v.pipe(
    anyTable(example),
    v.transform((entries): unknown => new Map(Object.entries(entries))),
    v.map(key, value),
  );
}

export function described<T>(schema: Schema<T>, description: string): Schema<T> {
  return v.pipe(schema, v.description(description));
}

export function optional<T>(schema: Schema<T>, description: string): v.OptionalSchema<Schema<T>, undefined> {
  return v.optional(described(schema, description));
}

export function text(example: string): Schema<string> {
  const remedy = `Write it in quotes, as in ${JSON.stringify(example)}.`;
  return v.pipe(
    v.string(fault("must be text", remedy)),
    v.check((value) => value.trim() !== "", fault("is empty", `Give it a value, as in ${JSON.stringify(example)}.`)),
    v.excludes("\0", fault("holds a NUL character", "Remove it.")),
  );
}

export function matching(pattern: RegExp, example: string, rule: string): Schema<string> {
  return v.pipe(text(example), v.regex(pattern, fault("is not allowed", `Use ${rule}, as in "${example}".`)));
}

export function oneOf<const T extends readonly string[]>(words: T): Schema<T[number]> {
  return v.picklist(
    words,
    ({ input }) =>
      fault(
        typeof input === "string" ? `cannot be ${JSON.stringify(input)}` : "must be text",
        suggest(String(input), words),
      ),
  );
}

export const flag: Schema<boolean> = v.boolean(fault("must be true or false", "Write true or false, without quotes."));

/** A lone item means a list of one. */
export function list<T>(item: Schema<T>): Schema<T[]> {
  return v.pipe(v.unknown(), v.transform((value): unknown => Array.isArray(value) ? value : [value]), v.array(item));
}
