// Sandboxes as `ls`, `up` and `status` show them.
import { scopeName } from "../../store/scope/scope_name.ts";
import type { SandboxSummary, ScopeHere } from "../../daemon/views/sandboxes.ts";
import { fitted, shortPath, table } from "../output.ts";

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

export function sandboxTable(summaries: readonly SandboxSummary[], home: string): string {
  const rows = summaries.flatMap(({ record: { key, workspace, stack, inside, parent, session }, state, ports }) => {
    const [first = "", ...more] = [
      ...ports.map(({ host, container }) => `${host}->${container}`),
      ...inside ? ["inside"] : [],
      ...session ? [`session ${fitted(session, 10)}`] : [],
      ...parent ? [`fork of ${scopeName(parent)}`] : [],
    ];
    return [
      [scopeName(key), fitted(shortPath(workspace, home), 22), fitted(stack, 10), state, first],
      ...more.map((note) => ["", "", "", "", note]),
    ];
  });
  return table([["SANDBOX", "WORKTREE", "STACK", "STATE", "PORTS, NOTES"], ...rows]);
}

export function scopeLine({ summary, summary: { record, state, ports }, image }: ScopeHere): string {
  const from = image?.replace(/^(bosn[/-]\S+:|sha256:)[0-9a-f]+$/, "its own image") ?? "an image that is not built yet";
  return `The sandbox ${scopeName(record.key)} is ${state}${
    ports.length > 0 ? ` on ${portsText(summary)}` : ""
  }, from ${from}.`;
}
