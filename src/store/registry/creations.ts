// The creates that the door has passed on and not yet recorded. If the daemon dies meanwhile, the engine still makes
// the object, and this tells the next daemon which request it belongs to.
import * as v from "valibot";
import { RESOURCE } from "../../model/resource.ts";
import type { Database } from "./database.ts";

const creation = v.object({
  /** Random, and also in the labels of what it creates. */
  id: v.string(),
  requestId: v.number(),
  kind: RESOURCE.entries.kind,
  at: v.number(),
  /** The volumes that a container asked for by name. Null if it also takes another container's. */
  namedVolumes: v.nullable(v.array(v.string())),
});

export type PendingCreation = Readonly<v.InferOutput<typeof creation>>;

export class Creations {
  constructor(private readonly database: Database) {}

  all(): PendingCreation[] {
    const row = v.object({ record: v.pipe(v.string(), v.parseJson(), creation) });
    return this.database.all(row, "SELECT record FROM creations").map(({ record }) => record);
  }

  begin(record: PendingCreation): void {
    this.database.run("INSERT INTO creations VALUES (:id, :record)", { id: record.id, record: JSON.stringify(record) });
  }

  end(id: string): void {
    this.database.run("DELETE FROM creations WHERE id = :id", { id });
  }
}
