// Sandboxes as `ls`, `up` and `status` show them.
import { oneLine } from "../../base/text.ts";
import { scopeName } from "../../scope/scope_name.ts";
import type { SandboxSummary, ScopeHere } from "../../views/sandboxes.ts";
import { table } from "../output.ts";

export function sandboxFields({ record, state, container, ports }: SandboxSummary): object {
  const { key, isolation, workspace, stack, inside, session, parent } = record;
  return {
    name: scopeName(key),
    scope: key,
    state,
    isolation,
    worktree: workspace,
    stack,
    inside,
    session: session ?? null,
    parent: parent ?? null,
    container: container ?? null,
    ports: ports.map((port) => ({ ...port, address: `127.0.0.1:${port.host}` })),
  };
}

function portsText({ ports }: SandboxSummary): string {
  return ports.map(({ host, container }) => `127.0.0.1:${host}->${container}`).join(", ");
}

export function sandboxLine(summary: SandboxSummary): string {
  const { record: { key }, state, ports } = summary;
  return `${scopeName(key)} (${key}) is ${state}${ports.length > 0 ? ` on ${portsText(summary)}` : ""}`;
}

export function sandboxTable(summaries: readonly SandboxSummary[]): string {
  const rows = summaries.map((summary) => {
    const { record: { key, isolation, workspace, stack, inside, parent }, state } = summary;
    const notes = [stack, inside && "inside", parent && `fork of ${scopeName(parent)}`, portsText(summary)];
    return [scopeName(key), key, state, isolation, workspace, notes.filter(Boolean).join(", ")];
  });
  return table([["NAME", "SCOPE", "STATE", "ISOLATION", "WORKTREE", "STACK"], ...rows]);
}

export function scopeLines({ summary, image, mounts }: ScopeHere): string[] {
  const details = [image ?? "not built yet", ...mounts.map(({ source, destination }) => `${source} at ${destination}`)];
  return [`sandbox    ${sandboxLine(summary)}`, `           ${oneLine(details.join(", "))}`];
}
