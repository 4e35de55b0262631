// An engine as plain Docker leaves it after many worktrees.
import type { DevEngine } from "../../tools/engine/mod.ts";
import { run } from "../../tools/engine/run.ts";

export const LITTER_FILES = {
  "Dockerfile": "FROM $BASE\nCOPY stamp /\nRUN head -c 4000000 /dev/urandom >/layer\n",
  "compose.yaml": `services:
  app:
    build: .
    network_mode: none
    command: [sh, -c, "for f in /data/f /scratch/f /own; do head -c 2000000 /dev/urandom >$$f; done; seq 9000"]
    volumes: [data:/data, /scratch]
volumes: { data: }
`,
};

/** Builds and runs the project in each directory, without bosn, and leaves its containers stopped. */
export async function litter(engine: DevEngine, env: Record<string, string>, directories: readonly string[]) {
  for (const cwd of directories) {
    Deno.writeTextFileSync(`${cwd}/stamp`, cwd);
    await run("docker", ["compose", "up", "--build"], { cwd, env: { ...env, DOCKER_HOST: engine.host } });
  }
}
