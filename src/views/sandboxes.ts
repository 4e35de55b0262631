import type { Container } from "../engine/objects.ts";
import type { SandboxRecord } from "../registry/sandbox_records.ts";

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
