// What each linked worktree has of its own in place of what its Compose files say: projects, names, ports and copies.
// Every row names its worktree by the worktree's token. A main checkout has only ports, under the path of its root.
import * as v from "valibot";
import { RESOURCE } from "../../model/resource.ts";
import type { Database } from "./database.ts";

const PROJECT = v.object({
  worktree: v.string(),
  project: v.string(),
  /** The name that the same project has in the main checkout. */
  mainProject: v.string(),
  directory: v.string(),
});
export type WorktreeProject = Readonly<v.InferOutput<typeof PROJECT>>;

const NAME = v.object({
  worktree: v.string(),
  project: v.string(),
  kind: RESOURCE.entries.kind,
  /** The name in the Compose file. */
  original: v.string(),
  /** The name in the engine. It equals `original` if the name is reserved and not changed. */
  moved: v.string(),
  /** Whether `moved` is a volume or network that all checkouts share. */
  isShared: v.pipe(v.number(), v.transform((flag) => flag === 1)),
});
export type NameMove = Readonly<v.InferOutput<typeof NAME>>;

const PORT = v.object({
  worktree: v.string(),
  project: v.string(),
  /** The host port in the Compose file, as `portText` writes it. */
  original: v.string(),
  /** The host port in the engine, in the same form. */
  moved: v.string(),
  /** How many ports from `moved` upwards are reserved. More than one for a range. */
  count: v.number(),
  service: v.string(),
  /** The container's port, as in `5432/tcp`. */
  exposed: v.string(),
});
export type PortMove = Readonly<v.InferOutput<typeof PORT>>;

const TABLES = ["worktree_projects", "worktree_names", "worktree_ports", "worktree_copies"];
const SELECT_NAMES = "SELECT worktree, project, kind, original, moved, is_shared AS isShared FROM worktree_names";
const SELECT_PROJECTS = "SELECT worktree, project, main_project AS mainProject, directory FROM worktree_projects";

export class IsolationRecords {
  constructor(private readonly database: Database) {}

  projects(): WorktreeProject[] {
    return this.database.all(PROJECT, SELECT_PROJECTS);
  }

  projectsOf(worktree: string): WorktreeProject[] {
    return this.database.all(PROJECT, `${SELECT_PROJECTS} WHERE worktree = :worktree`, { worktree });
  }

  project(worktree: string, project: string): WorktreeProject | undefined {
    return this.projectsOf(worktree).find((one) => one.project === project);
  }

  rememberProject(project: WorktreeProject): void {
    const sql = "INSERT OR REPLACE INTO worktree_projects VALUES (:worktree, :project, :mainProject, :directory)";
    this.database.run(sql, project);
  }

  namesOf(worktree: string): NameMove[] {
    return this.database.all(NAME, `${SELECT_NAMES} WHERE worktree = :worktree`, { worktree });
  }

  namesOfKind(kind: NameMove["kind"]): NameMove[] {
    return this.database.all(NAME, `${SELECT_NAMES} WHERE kind = :kind`, { kind });
  }

  rememberName(move: NameMove): void {
    this.database.run(
      "INSERT OR REPLACE INTO worktree_names VALUES (:worktree, :project, :kind, :original, :moved, :isShared)",
      { ...move, isShared: Number(move.isShared) },
    );
  }

  forgetName({ worktree, kind, original, project }: NameMove): void {
    this.database.run(
      `DELETE FROM worktree_names
       WHERE worktree = :worktree AND kind = :kind AND original = :original AND project = :project`,
      { worktree, kind, original, project },
    );
  }

  ports(): PortMove[] {
    return this.database.all(PORT, "SELECT * FROM worktree_ports");
  }

  rememberPort(move: PortMove): void {
    this.database.run(
      `INSERT OR REPLACE INTO worktree_ports
       VALUES (:worktree, :project, :original, :moved, :count, :service, :exposed)`,
      move,
    );
  }

  /** Whether the worktree has had its copy of `subject`: a volume's name, or `./` and a pattern of `worktree_files`. */
  hasCopied(worktree: string, subject: string): boolean {
    const sql = "SELECT 1 FROM worktree_copies WHERE worktree = :worktree AND subject = :subject";
    return this.database.all(v.unknown(), sql, { worktree, subject }).length > 0;
  }

  rememberCopy(worktree: string, subject: string): void {
    this.database.run("INSERT OR IGNORE INTO worktree_copies VALUES (:worktree, :subject)", { worktree, subject });
  }

  /** The tokens of all worktrees that have any record. */
  worktrees(): string[] {
    const sql = TABLES.map((table) => `SELECT worktree FROM ${table}`).join(" UNION ");
    return this.database.all(v.object({ worktree: v.string() }), sql).map(({ worktree }) => worktree);
  }

  forgetAllBut(worktrees: readonly string[]): void {
    for (const table of TABLES) {
      this.database.run(`DELETE FROM ${table} WHERE worktree NOT IN (SELECT value FROM json_each(:kept))`, {
        kept: JSON.stringify(worktrees),
      });
    }
  }
}
