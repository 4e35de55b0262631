import type { Service } from "./compose_model.ts";
import type { StackDraft } from "./draft.ts";
import { readTemplate } from "./template.ts";

const WIDEST_RANGE = 32;

/** Empty unless it is a port or a short range. */
function portsIn(range: string): number[] {
  const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(range) ?? [];
  const [from, to] = [Number(first), Number(last)];
  if (!(from >= 1 && to >= from && to <= 65535 && to - from < WIDEST_RANGE)) return [];
  return Array.from({ length: to - from + 1 }, (_, index) => from + index);
}

/** bosn's form of Compose's `[[IP:]HOST:]CONTAINER[/PROTOCOL]`. Empty if there is none. */
export function portMappings(written: string): string[] {
  // A host port that only a variable knows is left to bosn to choose.
  const text = readTemplate(written).text ?? readTemplate(written.slice(written.lastIndexOf(":") + 1)).text ?? "";
  const [container = "", host = ""] = text.replace(/\/tcp$/i, "").split(":").reverse();
  const [inside, outside] = [portsIn(container), portsIn(host)];
  return inside.map((port, index) => `${outside.length === inside.length ? outside[index] : "auto"}:${port}`);
}

export function carryPorts(stack: StackDraft, ports: Service["ports"]): void {
  const mappings = ports.flatMap((port) => {
    const written = typeof port === "string"
      ? port
      : `${port.published ?? ""}:${port.target}/${port.protocol ?? "tcp"}`;
    const found = portMappings(written);
    if (found.length === 0) stack.omit(`port ${written}: only TCP ports and short ranges of them are published`);
    return found;
  });
  // Compose can publish one host port twice, on two addresses; here there is only loopback.
  const hostOf = (mapping: string): string | undefined => mapping.split(":")[0];
  const distinct = [...new Set(mappings)].map((mapping, index, all) =>
    all.findIndex((other) => hostOf(other) === hostOf(mapping)) < index ? mapping.replace(/^\d+/, "auto") : mapping
  );
  stack.set(["ports"], [...new Set(distinct)], 'On loopback only. With "auto:PORT", worktrees do not collide.');
}
