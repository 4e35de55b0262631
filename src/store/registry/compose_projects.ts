import * as v from "valibot";
import type { Database } from "./database.ts";

const project = v.object({ directory: v.string(), name: v.string() });
export type NamedProject = Readonly<v.InferOutput<typeof project>>;

/** The name that each directory's Compose project was given. After `down`, nothing in the engine says whose it was. */
export class ComposeProjects {
  constructor(private readonly database: Database) {}

  all(): NamedProject[] {
    return this.database.all(project, "SELECT directory, name FROM compose_projects");
  }

  remember(named: NamedProject): void {
    this.database.run("INSERT OR REPLACE INTO compose_projects VALUES (:directory, :name)", named);
  }

  forget(directory: string): void {
    this.database.run("DELETE FROM compose_projects WHERE directory = :directory", { directory });
  }
}
