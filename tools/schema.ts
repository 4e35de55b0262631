// `deno task schema`: writes bosn.schema.json from the validator of bosn.toml.
import { type JsonSchema, type OverrideSchemaContext, toJsonSchema } from "@valibot/to-json-schema";
import type * as v from "valibot";
import { MANIFEST } from "../src/config/manifest/manifest_schema.ts";

export const SCHEMA_FILE = new URL("../bosn.schema.json", import.meta.url);

/** Says what the parts in schema_parts.ts accept, where that is not what they hand on. */
function asWritten({ valibotSchema, jsonSchema }: OverrideSchemaContext): JsonSchema | undefined {
  switch (valibotSchema.type) {
    case "object":
      return { ...jsonSchema, additionalProperties: false };
    case "map": {
      const { key, value } = valibotSchema as v.MapSchema<v.GenericSchema, v.GenericSchema, undefined>;
      return { type: "object", propertyNames: convert(key), additionalProperties: convert(value) };
    }
    case "array":
      return { anyOf: [jsonSchema.items as JsonSchema, jsonSchema] };
    case "custom":
      return {};
  }
}

function convert(schema: v.GenericSchema): JsonSchema {
  const { $schema: _, ...converted } = toJsonSchema(schema, {
    typeMode: "output",
    ignoreActions: ["check", "excludes", "transform"],
    overrideSchema: asWritten,
    // The library refuses any flag, but a JSON Schema's patterns are read as Unicode anyway.
    overrideAction: ({ valibotAction, jsonSchema }) => valibotAction.type === "regex" ? jsonSchema : undefined,
  });
  return converted;
}

export function manifestSchema(): JsonSchema {
  return { $schema: "http://json-schema.org/draft-07/schema#", title: "bosn.toml", ...convert(MANIFEST) };
}

if (import.meta.main) Deno.writeTextFileSync(SCHEMA_FILE, `${JSON.stringify(manifestSchema(), null, 2)}\n`);
