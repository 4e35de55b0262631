// The bounded record of what happened to objects, and of disk use over time.
import * as v from "valibot";
import { DAY, HOUR } from "../../base/clock.ts";
import type { Database } from "./database.ts";

export const EVENTS_KEPT = 10_000;
const SAMPLES_KEPT_MS = 30 * DAY;

/** A user's own removal through the door. Its detail is the directory that it came from. */
export const REMOVED_BY_USER = "removed-by-user";

/** The disk guard stopped a container. Its detail is the message. */
export const STOPPED_WRITER = "stopped-writer";

/** A volume was removed though it could not be archived. Its detail is the cause. */
export const NOT_ARCHIVED = "not-archived";

const event = v.object({ at: v.number(), kind: v.string(), subject: v.string(), detail: v.string() });
export type HistoryEvent = Readonly<v.InferOutput<typeof event>>;

const sample = v.object({ at: v.number(), managedBytes: v.nullable(v.number()), freeBytes: v.nullable(v.number()) });
export type Sample = Readonly<v.InferOutput<typeof sample>>;

/** What happened, and how much was stored when. Both are bounded. */
export class History {
  constructor(private readonly database: Database) {}

  record(happened: HistoryEvent): void {
    this.database.transaction(() => {
      this.database.run(
        "INSERT INTO events (at, kind, subject, detail) VALUES (:at, :kind, :subject, :detail)",
        happened,
      );
      this.database.run(`DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ${EVENTS_KEPT}`);
    });
  }

  /** Oldest first. */
  events(): HistoryEvent[] {
    return this.database.all(event, "SELECT at, kind, subject, detail FROM events ORDER BY id");
  }

  /** The events of one kind from that time on, newest first. */
  since(kind: string, at: number): HistoryEvent[] {
    const sql = "SELECT at, kind, subject, detail FROM events WHERE kind = :kind AND at >= :at ORDER BY id DESC";
    return this.database.all(event, sql, { kind, at });
  }

  /** The latest event about that name. */
  lastOf(subject: string): HistoryEvent | undefined {
    const sql = "SELECT at, kind, subject, detail FROM events WHERE subject = :subject ORDER BY id DESC LIMIT 1";
    return this.database.all(event, sql, { subject })[0];
  }

  /** Samples over a day old are thinned to each hour's peak. */
  sample(taken: Sample): void {
    this.database.transaction(() => {
      this.database.run("INSERT OR REPLACE INTO samples VALUES (:at, :managedBytes, :freeBytes)", taken);
      this.database.run(
        `DELETE FROM samples WHERE at < :at - ${SAMPLES_KEPT_MS} OR at < :at - ${DAY} AND at NOT IN (
           SELECT at FROM (SELECT at, max(managed_bytes) FROM samples WHERE at < :at - ${DAY} GROUP BY at / ${HOUR}))`,
        { at: taken.at },
      );
    });
  }

  samples(): Sample[] {
    return this.database.all(
      sample,
      "SELECT at, managed_bytes AS managedBytes, free_bytes AS freeBytes FROM samples ORDER BY at",
    );
  }
}
