// Writes a proposed manifest as commented TOML.
import { escapeControls, printable } from "../../base/text.ts";
import type { Entry, StackDraft, Value } from "./draft.ts";

export interface Proposal {
  /** What it was made from, for people. */
  readonly origin: string;
  /** Without one, the manifest means the devcontainer.json beside it. */
  readonly stack?: StackDraft;
  /** Omissions that do not belong to the stack. */
  readonly omissions: readonly string[];
}

/** Keys that come last, each in a paragraph of its own. */
const GROUPS: readonly string[] = ["mounts", "volumes", "env", "env_passthrough"];

/** A JSON string is a TOML string, once DEL is escaped and no surrogate is alone. */
function quoted(text: string): string {
  return escapeControls(JSON.stringify(text.toWellFormed()));
}

function keyText(part: string): string {
  return /^[\w-]+$/.test(part) ? part : quoted(part);
}

function valueText(value: Value): string {
  if (typeof value === "string") return quoted(value);
  if (typeof value === "boolean") return String(value);
  if (Array.isArray(value)) return `[${value.map(quoted).join(", ")}]`;
  const pairs = Object.entries(value).flatMap(([key, one]) => one === undefined ? [] : `${key} = ${valueText(one)}`);
  return `{ ${pairs.join(", ")} }`;
}

function commentLine(text: string): string {
  return `# ${printable(text.toWellFormed()).replaceAll("\n", "\\n")}`;
}

function entryLines({ key, value, comment }: Entry): string[] {
  return [...comment ? [commentLine(comment)] : [], `${key.map(keyText).join(".")} = ${valueText(value)}`];
}

function omissionLines(omissions: readonly string[]): string[] {
  return omissions.length === 0 ? [] : ["Not carried:", ...omissions.map((one) => `- ${one}`)].map(commentLine);
}

function stackParagraphs({ name, entries, omissions }: StackDraft): string[][] {
  const inGroup = (index: number): string[] =>
    entries.filter(({ key }) => GROUPS.indexOf(key[0] ?? "") === index).flatMap(entryLines);
  return [
    [`[stack.${keyText(name)}]`, ...inGroup(-1)],
    ...GROUPS.map((_, index) => inGroup(index)),
    omissionLines(omissions),
  ];
}

export function renderManifest({ origin, stack, omissions }: Proposal): string {
  const paragraphs = [
    [`Written by \`bosn init\` from ${origin}.`, "Run a command with `bosn run -- CMD`."].map(commentLine),
    omissionLines(omissions),
    ...stack
      ? stackParagraphs(stack)
      : [[commentLine(`This file declares no stack, so commands run as ${origin} describes.`)]],
    ["A task names a command; `bosn test` would run this one.", "[task.test]", 'cmd = "make test"'].map(commentLine),
  ];
  return `${paragraphs.filter((lines) => lines.length > 0).map((lines) => lines.join("\n")).join("\n\n")}\n`;
}
