// A client's JSON, read as the engine reads it and written back with nothing lost.
import type { Labels } from "../model/labels.ts";

export type JsonObject = Record<string, unknown>;

const RAW = JSON as unknown as { rawJSON(text: string): unknown };

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

const DEEPEST = 64;
const MOST_VALUES = 100_000;

/** Why a body would take too long to read, if it would. Real clients send a few hundred values, six levels deep. */
export function excessIn(text: string): string | undefined {
  for (let at = 0, depth = 0, values = 0, quoted = false; at < text.length; at++) {
    const letter = text[at];
    if (letter === '"') quoted = !quoted;
    else if (quoted) at += Number(letter === "\\");
    else if (letter === "]" || letter === "}") depth--;
    else if ((letter === "[" || letter === "{") && ++depth > DEEPEST) return `is nested over ${DEEPEST} levels deep`;
    else if (letter === "," && ++values > MOST_VALUES) return `has over ${MOST_VALUES} values`;
  }
}

/** Undefined unless it is an object. A 64-bit limit keeps all its digits. */
export function parseObject(text: string): JsonObject | undefined {
  try {
    const exact = (_key: string, value: unknown, context?: { source?: string }): unknown =>
      typeof value === "number" && !Number.isSafeInteger(value) && context?.source
        ? RAW.rawJSON(context.source)
        : value;
    const value: unknown = JSON.parse(text, exact);
    return isJsonObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** The engine matches names whatever their case. */
function keyIn(object: JsonObject, name: string): string {
  return Object.keys(object).findLast((key) => key.toLowerCase() === name.toLowerCase()) ?? name;
}

export function textAt(object: JsonObject, name: string): string {
  const value = object[keyIn(object, name)];
  return typeof value === "string" ? value : "";
}

export function flagAt(object: JsonObject, name: string): boolean {
  return object[keyIn(object, name)] === true;
}

/** The entries whose values are texts. */
export function labelsAt(object: JsonObject, name: string): Labels {
  return Object.fromEntries(
    Object.entries(objectAt(object, name)).flatMap(([key, value]) => typeof value === "string" ? [[key, value]] : []),
  );
}

/** Empty if there is none. */
export function objectAt(object: JsonObject, name: string): JsonObject {
  const value = object[keyIn(object, name)];
  return isJsonObject(value) ? value : {};
}

function listAt(object: JsonObject, name: string): unknown[] {
  const value = object[keyIn(object, name)];
  return Array.isArray(value) ? value : [];
}

export function textsAt(object: JsonObject, name: string): string[] {
  return listAt(object, name).filter((item) => typeof item === "string");
}

export function objectsAt(object: JsonObject, name: string): JsonObject[] {
  return listAt(object, name).filter(isJsonObject);
}

export function setAt(object: JsonObject, name: string, value: unknown): void {
  object[keyIn(object, name)] = value;
}

export function mergeAt(object: JsonObject, name: string, entries: JsonObject): void {
  setAt(object, name, { ...objectAt(object, name), ...entries });
}
