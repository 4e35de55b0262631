import * as v from "valibot";
import type { Database } from "./database.ts";

const move = v.object({
  /** The token of a linked worktree. */
  worktree: v.string(),
  /** `project` pairs the main checkout's project with the worktree's. `copy` is a file or volume that was copied. */
  kind: v.picklist(["container", "volume", "network", "image", "port", "project", "copy"]),
  original: v.string(),
  project: v.string(),
  /** It equals `original` where that is only reserved. */
  moved: v.string(),
  /** For a port, its service and the container's port. For a volume or network, `shared` if it is. */
  detail: v.string(),
});
export type Move = Readonly<v.InferOutput<typeof move>>;

/** The names and ports that linked worktrees have in place of those in their Compose files. */
export class Moves {
  constructor(private readonly database: Database) {}

  of(worktree: string): Move[] {
    return this.database.all(move, "SELECT * FROM moves WHERE worktree = :worktree", { worktree });
  }

  ofKind(kind: Move["kind"]): Move[] {
    return this.database.all(move, "SELECT * FROM moves WHERE kind = :kind", { kind });
  }

  remember(one: Move): void {
    this.database.run(
      "INSERT OR REPLACE INTO moves VALUES (:worktree, :kind, :original, :project, :moved, :detail)",
      one,
    );
  }

  forget({ worktree, kind, original, project }: Move): void {
    this.database.run(
      "DELETE FROM moves WHERE worktree = :worktree AND kind = :kind AND original = :original AND project = :project",
      { worktree, kind, original, project },
    );
  }

  forgetAllBut(worktrees: readonly string[]): void {
    this.database.run("DELETE FROM moves WHERE worktree NOT IN (SELECT value FROM json_each(:kept))", {
      kept: JSON.stringify(worktrees),
    });
  }
}
