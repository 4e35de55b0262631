// Sandboxes as `ls`, `up` and `status` show them.
import { hasCode } from "../../base/errors.ts";
import type { Listing } from "../../engine/objects.ts";
import { packNames } from "../../model/names.ts";
import type { Registry } from "../../registry/registry.ts";
import type { SandboxRecord } from "../../registry/sandbox_records.ts";
import { containersOf } from "../../sandbox/sandboxes.ts";
import { resolveTarget, type Target } from "../../sandbox/target.ts";
import { scopeName } from "../../scope/scope_name.ts";
import { type SandboxSummary, summarise } from "../../views/sandboxes.ts";
import type { Call } from "../call.ts";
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

/** Without a listing, a registered sandbox's state is unknown. */
export function summaryOf(
  registry: Registry | undefined,
  record: SandboxRecord,
  listing: Listing | undefined,
): SandboxSummary {
  const resource = registry && containersOf(registry, record)[0];
  if (resource && !listing) return { record, state: "unknown", container: resource.name, ports: [] };
  return summarise(record, listing?.containers.find(({ id }) => id === resource?.engineId));
}

/** The sandbox that a command from here would use; undefined outside any project. */
export function targetHere(call: Call, registry: Registry | undefined): Target | undefined {
  try {
    return resolveTarget(call.caller, call.selector, registry);
  } catch (error) {
    if (hasCode(error, "manifest.missing", "cwd.missing", "stack.ambiguous")) return undefined;
    throw error;
  }
}

export interface ScopeHere {
  readonly summary: SandboxSummary;
  readonly image: string | null;
  readonly mounts: readonly { readonly source: string; readonly destination: string; readonly readonly: boolean }[];
}

/** For `status`, which is about the whole machine and so does not fail over one project's manifest. */
export function scopeHere(
  call: Call,
  registry: Registry | undefined,
  listing: Listing | undefined,
): ScopeHere | undefined {
  let target: Target | undefined;
  try {
    target = targetHere(call, registry);
  } catch (error) {
    if (!hasCode(error, "manifest.invalid", "scope.missing_id")) throw error;
  }
  if (!target) return undefined;
  const summary = summaryOf(registry, target.record, listing);
  const imageId = listing?.containers.find(({ names }) => names[0] === summary.container)?.imageId;
  const tags = listing?.images.find(({ id }) => id === imageId)?.names ?? [];
  const [pack] = packNames(registry?.id ?? "", tags);
  const { source, mounts } = target.effectiveStack;
  const declared = source.from === "image" && (!imageId || tags.includes(source.reference))
    ? source.reference
    : undefined;
  return {
    summary,
    image: pack ? `pack ${pack}` : declared ?? tags[0] ?? imageId ?? null,
    mounts: mounts.map(({ hostPath, destination, readonly }) => ({ source: hostPath, destination, readonly })),
  };
}

export function scopeLines({ summary, image, mounts }: ScopeHere): string[] {
  const details = [image ?? "not built yet", ...mounts.map(({ source, destination }) => `${source} at ${destination}`)];
  return [`sandbox    ${sandboxLine(summary)}`, `           ${details.join(", ")}`];
}
