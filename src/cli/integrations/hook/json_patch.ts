// Changes a JSON text by adding and removing members, and leaves every other byte as it was.
//
// A member that is added to an empty list or table follows the bracket at once, while those that bosn creates are laid
// out on lines. That is how a removal later tells the user's own empty list, which stays, from one of bosn's.
import { type Node, parseTree } from "jsonc-parser";
import { isDeepStrictEqual } from "node:util";

type Path = readonly (string | number)[];

function isTable(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function membersAt(text: string, path: Path): { container: Node; members: Node[] } {
  let container = parseTree(text);
  for (const step of path) {
    container = typeof step === "number"
      ? container?.children?.[step]
      : container?.children?.findLast((member) => member.children?.[0]?.value === step)?.children?.[1];
  }
  if (!container) throw new Error("its structure could not be read");
  return { container, members: container.children ?? [] };
}

function endOf({ offset, length }: Node): number {
  return offset + length;
}

function append(text: string, path: Path, value: unknown, key?: string): string {
  const { container, members } = membersAt(text, path);
  const indent = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
  const newline = `${text.includes("\r\n") ? "\r\n" : "\n"}${indent.repeat(path.length + 1)}`;
  const member = `${key === undefined ? "" : `${JSON.stringify(key)}: `}${JSON.stringify(value, null, indent)}`
    .replaceAll("\n", newline);
  const last = members.at(-1);
  const at = last ? endOf(last) : container.offset + 1;
  return text.slice(0, at) + (last ? `,${newline}${member}` : member) + text.slice(at);
}

function remove(text: string, path: Path, step: string | number): string {
  const { members } = membersAt(text, path);
  const index = typeof step === "number" ? step : members.findLastIndex((one) => one.children?.[0]?.value === step);
  const previous = members[index - 1];
  const member = members[index];
  const next = members[index + 1];
  if (!member) return text;
  const end = previous || !next ? endOf(member) : next.offset;
  return text.slice(0, previous ? endOf(previous) : member.offset) + text.slice(end);
}

/** What is left of a value that is to go: the containers that were there, empty, before bosn added to them. */
function remainsOf(text: string, path: Path, value: unknown): unknown {
  const { container, members: [first] } = membersAt(text, path);
  const wasEmpty = first?.offset === container.offset + 1;
  if (!isTable(value)) return wasEmpty ? [] : undefined;
  const kept = Object.entries(value).map(([key, inner]) => [key, remainsOf(text, [...path, key], inner)])
    .filter(([, inner]) => inner !== undefined);
  return wasEmpty || kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/**
 * Changes one value in a JSON text, and leaves the other bytes as they are. `before` is the value at `path` in the
 * text. A list may lose items, and gain items at its end.
 */
export function patchJson(original: string, before: unknown, after: unknown, path: Path = []): string {
  let text = original;
  if (isTable(before) && isTable(after)) {
    for (const [key, value] of Object.entries(before)) {
      const wanted = Object.hasOwn(after, key) ? after[key] : remainsOf(text, [...path, key], value);
      if (wanted === undefined) text = remove(text, path, key);
      else if (!isDeepStrictEqual(value, wanted)) text = patchJson(text, value, wanted, [...path, key]);
    }
    for (const [key, value] of Object.entries(after)) {
      if (!Object.hasOwn(before, key)) text = append(text, path, value, key);
    }
  } else if (Array.isArray(before) && Array.isArray(after)) {
    let kept = 0;
    for (const item of before) {
      if (isDeepStrictEqual(item, after[kept])) kept++;
      else text = remove(text, path, kept);
    }
    for (const item of after.slice(kept)) text = append(text, path, item);
  } else {
    const { container } = membersAt(text, path);
    text = text.slice(0, container.offset) + JSON.stringify(after) + text.slice(endOf(container));
  }
  return text;
}
