// The sandboxes, as `ls` and `status` show them.
import { hasCode } from "../../base/errors.ts";
import type { Container, Listing } from "../../engine/objects.ts";
import { packNames } from "../../model/names.ts";
import type { Registry } from "../../store/registry/registry.ts";
import type { SandboxRecord } from "../../store/registry/sandbox_records.ts";
import { containersOf } from "../../sandbox/sandboxes.ts";
import type { Target } from "../../sandbox/target.ts";
import { resolveTarget } from "../../sandbox/target.ts";
import type { Reader } from "./reader.ts";

export interface SandboxSummary {
  readonly record: SandboxRecord;
  readonly state: "running" | "stopped" | "absent" | "unknown";
  readonly container?: string;
  readonly ports: Container["ports"];
}

export function summarise(record: SandboxRecord, container: Container | undefined): SandboxSummary {
  if (!container) return { record, state: "absent", ports: [] };
  const state = container.state === "running" || container.state === "paused" ? "running" : "stopped";
  return {
    record,
    state,
    container: container.names[0],
    ports: container.ports.toSorted((a, b) => a.container - b.container),
  };
}

/** Without a listing, a registered sandbox's state is unknown. */
function summaryOf(
  registry: Registry | undefined,
  record: SandboxRecord,
  listing: Listing | undefined,
): SandboxSummary {
  const resource = registry && containersOf(registry, record)[0];
  if (resource && !listing) return { record, state: "unknown", container: resource.name, ports: [] };
  return summarise(record, listing?.containers.find(({ id }) => id === resource?.engineId));
}

/** The sandbox that a command from here would use; undefined outside any project. */
export function targetHere({ viewer }: Reader, registry: Registry | undefined): Target | undefined {
  try {
    return resolveTarget(viewer.caller, viewer.selector, registry);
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

/**
 * Describes the sandbox of the caller's directory. For `status`, which is about the whole machine and so does not fail
 * over one project's manifest.
 */
export function scopeHere(reader: Reader, listing: Listing | undefined): ScopeHere | undefined {
  const { registry } = reader;
  let target: Target | undefined;
  try {
    target = targetHere(reader, registry);
  } catch (error) {
    if (!hasCode(error, "manifest.invalid", "scope.missing_id")) throw error;
  }
  if (!target) return undefined;
  const summary = summaryOf(registry, target.record, listing);
  const imageId = listing?.containers.find(({ names }) => names[0] === summary.container)?.imageId;
  const tags = listing?.images.find(({ id }) => id === imageId)?.names ?? [];
  const [pack] = registry ? packNames(registry.id, tags) : [];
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

export async function listSandboxes(reader: Reader): Promise<SandboxSummary[]> {
  const { registry } = reader;
  const listing = registry && (await reader.list()).listing;
  return (registry?.sandboxes.all() ?? []).map((record) => summaryOf(registry, record, listing))
    .filter(({ state }) => state !== "absent")
    .sort((a, b) => a.record.workspace.localeCompare(b.record.workspace));
}

export interface PackView {
  readonly name: string;
  readonly image: string;
  readonly bytes: number | null;
  readonly createdAt: number | null;
  readonly usedBy: readonly string[];
}

export async function listPacks(reader: Reader): Promise<PackView[]> {
  const { registry } = reader;
  if (!registry) return [];
  const resources = registry.resources.all();
  const records = registry.sandboxes.all();
  return (await (await reader.engine()).objects.images()).flatMap(({ id, names }) =>
    packNames(registry.id, names).map((name) => {
      const { key, bytes = null, createdAt = null } = resources.find(({ engineId }) => engineId === id) ?? {};
      const usedBy = records.filter(({ snapshot }) => snapshot && snapshot === key).map((record) => record.key);
      return { name, image: id, bytes, createdAt, usedBy };
    })
  ).sort((a, b) => a.name.localeCompare(b.name));
}
