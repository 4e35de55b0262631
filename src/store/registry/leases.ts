// The rows of leases, and of the resources that each lease holds.
import * as v from "valibot";
import { MINUTE } from "../../base/clock.ts";
import { hasEnded, type ProcessIdentity, type ProcessStatus } from "../../base/platform/process.ts";
import type { Database } from "./database.ts";

export const LEASE_TTL_MS = 15 * MINUTE;

/** Enough to find a command's processes after the daemon that started them has died. */
const runningCommand = v.object({ containerId: v.string(), marker: v.string(), user: v.string() });
export type RunningCommand = v.InferOutput<typeof runningCommand>;

const leaseRow = v.object({
  requestId: v.number(),
  pid: v.number(),
  startedAt: v.nullable(v.string()),
  /** For people, such as `task unit in /src/app`. Never a command's arguments, which may hold secrets. */
  purpose: v.string(),
  renewedAt: v.number(),
  command: v.nullable(v.pipe(v.string(), v.parseJson(), runningCommand)),
});

export type LeaseRow = Readonly<v.InferOutput<typeof leaseRow>>;

/** A lease ends only when its time is up and its holder is known to be gone. */
export function hasLapsed(lease: LeaseRow, holder: ProcessStatus, now: number): boolean {
  return now - lease.renewedAt >= LEASE_TTL_MS && hasEnded(lease, holder);
}

export class Leases {
  constructor(private readonly database: Database) {}

  all(): LeaseRow[] {
    const sql =
      "SELECT request_id AS requestId, pid, started_at AS startedAt, purpose, renewed_at AS renewedAt, command FROM leases";
    return this.database.all(leaseRow, sql);
  }

  holds(): { resource: string; lease: number }[] {
    return this.database.all(
      v.object({ resource: v.string(), lease: v.number() }),
      "SELECT resource, lease FROM holds",
    );
  }

  /** Returns the new lease's request id. */
  open({ pid, startedAt }: ProcessIdentity, purpose: string, now: number): number {
    const [row] = this.database.all(
      v.object({ requestId: v.number() }),
      "INSERT INTO leases (pid, started_at, purpose, renewed_at) VALUES (:pid, :startedAt, :purpose, :now) RETURNING request_id AS requestId",
      { pid, startedAt, purpose, now },
    );
    if (!row) throw new Error("the lease was not recorded");
    return row.requestId;
  }

  /** 0 if there has been no request. */
  latestRequestId(): number {
    const sql = "SELECT seq FROM sqlite_sequence WHERE name = 'leases'";
    return this.database.all(v.object({ seq: v.number() }), sql)[0]?.seq ?? 0;
  }

  /** Allocates a request id for something that needs no lease. */
  newRequestId(now: number): number {
    const requestId = this.open({ pid: 0, startedAt: null }, "", now);
    this.release(requestId, now);
    return requestId;
  }

  hold(requestId: number, resource: string, now: number): void {
    this.database.run("INSERT OR IGNORE INTO holds VALUES (:resource, :requestId)", { resource, requestId });
    this.database.run("UPDATE resources SET last_used = :now, revision = revision + 1 WHERE key = :resource", {
      resource,
      now,
    });
  }

  /** Lets go of a resource that the request turned out not to need. */
  /** The ids of the requests that hold a resource. */
  holdersOf(resource: string): number[] {
    return this.database.all(v.object({ lease: v.number() }), "SELECT lease FROM holds WHERE resource = :resource", {
      resource,
    }).map(({ lease }) => lease);
  }

  drop(requestId: number, resource: string): void {
    this.database.run("DELETE FROM holds WHERE resource = :resource AND lease = :requestId", { resource, requestId });
  }

  setCommand(requestId: number, command: RunningCommand): void {
    this.database.run("UPDATE leases SET command = :command WHERE request_id = :requestId", {
      requestId,
      command: JSON.stringify(command),
    });
  }

  renew(requestId: number, now: number): void {
    this.database.run("UPDATE leases SET renewed_at = :now WHERE request_id = :requestId", { requestId, now });
  }

  /** Ends the lease. The resources that it held count as last used now. */
  release(requestId: number, now: number): void {
    this.database.transaction(() => {
      this.database.run(
        `UPDATE resources SET last_used = :now, revision = revision + 1
         WHERE key IN (SELECT resource FROM holds WHERE lease = :requestId)`,
        { requestId, now },
      );
      this.database.run("DELETE FROM leases WHERE request_id = :requestId", { requestId });
    });
  }
}
