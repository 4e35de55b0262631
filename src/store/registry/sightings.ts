// What bosn has seen of the use of objects that are not its own. A sighting is no claim on its object.
import * as v from "valibot";
import type { Database } from "./database.ts";
import type { MetaKey } from "./registry.ts";

const SIGHTING = v.object({
  /** `KIND:ID`, as for a resource. */
  key: v.string(),
  firstSeenAt: v.number(),
  /** Zero if no use is known. */
  lastUsedAt: v.number(),
  /** How many separate spells of use were seen. */
  timesUsed: v.number(),
  /** When a running container with no restart policy started. Only `max_container_age` asks, and of bosn's own too. */
  runningSince: v.nullable(v.number()),
});
export type Sighting = Readonly<v.InferOutput<typeof SIGHTING>>;

/** Since when the daemon has followed the engine's events without a gap. Null while it does not. */
export const WATCHED_SINCE: MetaKey<number | null> = { name: "watched_since", schema: v.nullable(v.number()) };

const SELECT = `SELECT key, first_seen AS firstSeenAt, last_used AS lastUsedAt, times_used AS timesUsed,
  running_since AS runningSince FROM sightings`;

export class Sightings {
  constructor(private readonly database: Database) {}

  all(): Sighting[] {
    return this.database.all(SIGHTING, SELECT);
  }

  get(key: string): Sighting | undefined {
    return this.database.all(SIGHTING, `${SELECT} WHERE key = :key`, { key })[0];
  }

  /** Records that the object exists `now`, and was used at `usedAt`. A use after `pauseMs` of rest is a new spell. */
  record(key: string, usedAt: number, now: number, pauseMs: number): void {
    this.database.run(
      `INSERT INTO sightings VALUES (:key, :now, :usedAt, :usedAt > 0, NULL)
       ON CONFLICT DO UPDATE SET times_used = times_used + (:usedAt - last_used > :pauseMs), last_used = :usedAt
       WHERE :usedAt > last_used`,
      { key, usedAt: Math.floor(usedAt), now: Math.floor(now), pauseMs },
    );
  }

  setRunningSince(key: string, at: number | null): void {
    const sql = "UPDATE sightings SET running_since = :at WHERE key = :key AND running_since IS NOT :at";
    this.database.run(sql, { key, at });
  }

  forget(key: string): void {
    this.database.run("DELETE FROM sightings WHERE key = :key", { key });
  }
}
