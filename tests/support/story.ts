// Tests that are told as the shell lines that a user would type.
import assert from "node:assert/strict";
import { composeFile, composeProject, neglect } from "./database.ts";
import { type DevEngine, dockerOnly } from "./engine.ts";
import { BOSN, type Project } from "./project.ts";

/**
 * In a script, `docker` goes through bosn and `plain` is the real Docker. `write` and `show` take a command that runs
 * something in a container. `$IDLE` ends a `docker run` that only waits, and `undo` runs what the last `said` printed.
 */
const PRELUDE = `set -eu -o pipefail
export COMPOSE_PROGRESS=quiet GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@example.com GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@example.com
bosn() { timeout 100 ${BOSN} "$@"; }
plain() { timeout 100 docker "$@"; }
docker() { bosn docker "$@"; }
write() { local row=$1; shift; "$@" sh -c "echo $row >>/data/rows"; }
show() { "$@" sh -c 'cat /data/rows 2>/dev/null || echo empty'; }
in_db() { docker compose exec -T db "$@"; }
said() { "$@" >"$ROOT/said" 2>&1; }
undo() { bosn $(sed -n 's/.*To undo: bosn //p' "$ROOT/said"); }
IDLE="--stop-signal KILL $BASE sleep 600"
`;

/** Returns the last line that the script prints. */
export async function script(project: Project, lines: string, cwd = ".") {
  const env = { BASE: project.engine.baseImage, ROOT: project.root, MAIN: project.workspace };
  const { code, stdout, stderr } = await project.bosn(["-c", PRELUDE + lines], { program: "bash", cwd, env });
  assert.equal(code, 0, `${lines}\n${stdout}${stderr}`);
  return stdout.trim().split("\n").at(-1);
}

export const NAMED = { "compose.yaml": composeFile() };
export const ANONYMOUS = { "compose.yaml": composeFile().replace("data:/data", "/data").replace(/^volumes:.*/m, "") };

/** A script, or something else that happens to the project. */
type Step = string | ((project: Project) => Promise<unknown>);

export interface Story {
  readonly files?: Record<string, string>;
  /** Linked worktrees to add beside the main checkout. Scripts start in the first. */
  readonly worktrees?: readonly string[];
  readonly steps: readonly Step[];
  /** The last line that the last script prints. */
  readonly expected: string;
}

export const A_MONTH_PASSES = neglect;

/** Makes a test of each story. */
export function tell(engine: () => Promise<DevEngine>, stories: Record<string, Story>) {
  for (const [name, { files = NAMED, worktrees = [], steps, expected }] of Object.entries(stories)) {
    Deno.test(dockerOnly("Compose is not tested there", name, async () => {
      await using project = await composeProject(await engine(), files);
      if (worktrees.length > 0) await project.addWorktrees(...worktrees);
      const start = worktrees.length > 0 ? `cd ../${worktrees[0]} 2>/dev/null || :\n` : "";
      let printed;
      for (const step of steps) {
        if (typeof step === "string") printed = await script(project, start + step);
        else await step(project);
      }
      assert.equal(printed, expected);
    }));
  }
}
