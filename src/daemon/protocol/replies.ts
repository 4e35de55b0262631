// What the daemon sends. `welcome`, `failure` and an empty `result` cross between versions, so their form never changes.
import type { AdoptReport } from "../../store/adopt/report.ts";
import type { Failure } from "../../base/errors.ts";
import type { JobSummary } from "../../sandbox/build/job.ts";
import type { DoorReport } from "../../door/request.ts";
import type { TicketTerms } from "../../door/tickets.ts";
import type { BuildEvent } from "../../engine/build_event.ts";
import type { PassReport } from "../../cleanup/gc/report.ts";
import type { ObjectKind } from "../../model/resource.ts";
import type { Entry } from "../../store/trash/entries.ts";
import type { Disposal } from "../../store/trash/trash.ts";
import type { CleanReport } from "../../cleanup/scan/clean.ts";
import type { FolderEntry } from "../../store/volumes/files.ts";
import type { SandboxSummary } from "../views/sandboxes.ts";

export interface Results {
  readonly run: { readonly exitCode: number };
  readonly ensure: { readonly stack: string; readonly digest: string };
  readonly up: SandboxSummary;
  readonly down: SandboxSummary;
  readonly logs: readonly {
    readonly command: string;
    readonly running: boolean;
    readonly restarts: number;
    readonly lines: readonly string[];
    /** Sent back with the next request, it asks only for newer lines. */
    readonly seen: Readonly<Record<string, number>>;
  }[];
  readonly reset: {
    readonly removed: string | null;
    readonly disposals: readonly Disposal[];
    /** The main checkout's volume that the new one will be a copy of. */
    readonly seededFrom: string | null;
    /** The Compose services that were stopped for it, and run again. */
    readonly restarted: readonly string[];
    readonly notes: readonly string[];
  };
  readonly "reset-in-project": Results["reset"];
  /** By container name. A container is `busy` while a command uses it. */
  readonly "down-all": readonly {
    readonly directory: string;
    readonly stopped: readonly string[];
    readonly busy: readonly string[];
  }[];
  readonly "volume-folders": readonly FolderEntry[];
  readonly fork: readonly SandboxSummary[];
  readonly "pack-save": { readonly name: string; readonly image: string; readonly replaced: boolean };
  readonly "pack-rm": { readonly name: string; readonly usedBy: readonly string[] };
  readonly done: {
    /** Null when only some scopes were ended. */
    readonly workspace: string | null;
    /** Whether the registry has anything of it. */
    readonly known: boolean;
    readonly marked: number;
    readonly pinned: readonly string[];
    /** The data that stays though it is not pinned. `usedBy` are other workspaces. `spared`: this `done` does not reach data. */
    readonly left: readonly { readonly name: string; readonly usedBy: readonly string[]; readonly spared: boolean }[];
    /** The workspace above this checkout whose manifest serves `run` here. */
    readonly outside?: string;
    /** Absent if the pass could not be made or waited for; `deferred` then says why. */
    readonly report?: PassReport;
    readonly deferred?: string;
    readonly disposals: readonly Disposal[];
  };
  readonly door: {
    readonly socket: string;
    readonly env: Readonly<Record<string, string>>;
    readonly notes: readonly string[];
    /** False if the daemon cannot watch the process that is to keep the door open. */
    readonly isHeld: boolean;
    /** Absent if the answer may not be used again. */
    readonly terms?: TicketTerms;
  };
  readonly "door-hold": null;
  readonly "door-done": PassReport;
  readonly "door-report": DoorReport;
  readonly restore: {
    readonly restored: readonly {
      readonly name: string;
      readonly kind: ObjectKind | "snapshot";
      /** The id that its entry had. */
      readonly archive: string;
      readonly replaced: boolean;
      /** How it differs from what was removed. */
      readonly differences: readonly string[];
      /** The other entries of that name. */
      readonly others: readonly Pick<Entry, "id" | "bytes" | "removedAt">[];
    }[];
    readonly notes: readonly string[];
  };
  readonly "trash-rm": null;
  /** Null if an automatic snapshot was not needed. */
  readonly "snapshot-save": null | {
    readonly id: string;
    readonly name: string;
    readonly bytes: number;
    readonly pausedMs: number;
    readonly volumes: readonly { readonly name: string; readonly role: string }[];
    readonly notes: readonly string[];
  };
  readonly "snapshot-restore": {
    readonly id: string;
    readonly name: string;
    readonly checkout: string;
    readonly takenAt: number;
    readonly volumes: readonly string[];
    readonly disposals: readonly Disposal[];
    readonly notes: readonly string[];
  };
  readonly "snapshot-rm": readonly { readonly id: string; readonly name: string }[];
  readonly clean: CleanReport;
  readonly gc: PassReport;
  readonly adopt: AdoptReport;

  readonly jobs: readonly JobSummary[];
  readonly attach: JobSummary;
  readonly cancel: JobSummary;
  readonly retire: null;
  readonly stop: null;
}

export type DaemonMessage =
  | { readonly type: "welcome"; readonly proof: string; readonly version: string }
  | { readonly type: "build"; readonly event: BuildEvent }
  | { readonly type: "started" }
  /** So many bytes of stdin have reached the command. */
  | { readonly type: "consumed"; readonly bytes: number }
  | { readonly type: "result"; readonly value: unknown }
  | { readonly type: "failure"; readonly failure: Failure };

/**
 * The client sends no more stdin than this ahead of `consumed`. The daemon can then always keep reading, and so sees a
 * signal or a dead client at once even when the command ignores its input.
 */
export const STDIN_WINDOW_BYTES = 1024 * 1024;
