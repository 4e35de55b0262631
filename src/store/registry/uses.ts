// Who uses what. Each request gets a higher id than the one before. Whether a use is current, superseded or done
// follows from comparing ids, so the order in which requests finish cannot matter.
import * as v from "valibot";
import { type Owner, roleNamed } from "../../model/owner.ts";
import type { Database } from "./database.ts";

const row = v.object({
  resource: v.string(),
  workspace: v.string(),
  stack: v.string(),
  /** The latest request that needed the resource; 0 if the use was read back from labels. */
  requestId: v.number(),
  /** The latest request that converged this stack, and the generation that it reached. */
  currentRequestId: v.nullable(v.number()),
  currentGeneration: v.nullable(v.string()),
  /** The manifest that declared the stack then. */
  manifest: v.nullable(v.string()),
});

const use = v.pipe(row, v.transform((stored) => ({ ...stored, role: roleNamed(stored.stack) })));

export type Use = Readonly<v.InferOutput<typeof use>>;

const SELECT = `
  SELECT resource, uses.workspace, stack, uses.request_id AS requestId, stacks.request_id AS currentRequestId, generation AS currentGeneration, manifest
  FROM uses LEFT JOIN stacks ON stacks.workspace = uses.workspace AND stacks.name = uses.stack`;

export class Uses {
  constructor(private readonly database: Database) {}

  all(): Use[] {
    return this.database.all(use, SELECT);
  }

  of(workspace: string): Use[] {
    return this.database.all(use, `${SELECT} WHERE uses.workspace = :workspace`, { workspace });
  }

  on(resource: string): Use[] {
    return this.database.all(use, `${SELECT} WHERE resource = :resource`, { resource });
  }

  record(resource: string, { workspace, stack }: Owner, requestId: number): void {
    this.database.run(
      `INSERT INTO uses VALUES (:resource, :workspace, :stack, :requestId)
       ON CONFLICT DO UPDATE SET request_id = max(request_id, excluded.request_id)`,
      { resource, workspace, stack, requestId },
    );
  }

  /** Gives all of one workspace's uses to another. */
  transfer(from: string, to: string): void {
    this.database.run("UPDATE OR IGNORE uses SET workspace = :to WHERE workspace = :from", { from, to });
    this.database.run("DELETE FROM uses WHERE workspace = :from", { from });
  }

  /** Makes its uses one request older, so that the replacement which this request makes counts as newer. */
  demote(resource: string): void {
    this.database.run("UPDATE uses SET request_id = request_id - 1 WHERE resource = :resource", { resource });
  }

  /** Ends a workspace's uses of a resource by requests before the id `before`. */
  end(resource: string, workspace: string, before: number = Number.MAX_SAFE_INTEGER): void {
    this.database.run(
      "DELETE FROM uses WHERE resource = :resource AND workspace = :workspace AND request_id < :before",
      { resource, workspace, before },
    );
  }

  currentGeneration({ workspace, stack }: Owner): string | undefined {
    const sql = "SELECT generation FROM stacks WHERE workspace = :workspace AND name = :stack";
    return this.database.all(v.object({ generation: v.string() }), sql, { workspace, stack })[0]?.generation;
  }

  /** Supersedes whatever the stack used before this request. Returns whether its generation changed. */
  promote({ workspace, stack }: Owner, generation: string, requestId: number, manifest?: string): boolean {
    const before = this.currentGeneration({ workspace, stack });
    this.database.run("INSERT OR IGNORE INTO workspaces (id, directory) VALUES (:workspace, :workspace)", {
      workspace,
    });
    this.database.run(
      `INSERT INTO stacks VALUES (:workspace, :stack, :generation, :requestId, :manifest)
       ON CONFLICT DO UPDATE SET generation = :generation, request_id = :requestId, manifest = :manifest WHERE request_id < :requestId`,
      { workspace, stack, generation, requestId, manifest: manifest ?? null },
    );
    return before !== generation;
  }

  /** Forgets these uses, and each `wrap --done` that has none left. */
  forget(uses: readonly Use[]): void {
    for (const { resource, workspace, stack } of uses) {
      const sql = "DELETE FROM uses WHERE resource = :resource AND workspace = :workspace AND stack = :stack";
      this.database.run(sql, { resource, workspace, stack });
    }
    this.database.run("DELETE FROM stacks WHERE name LIKE '(door %' AND name NOT IN (SELECT stack FROM uses)");
  }
}
