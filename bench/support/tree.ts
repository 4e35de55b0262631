import { MINUTE, systemClock } from "../../src/base/clock.ts";
import { SETTLE_MS } from "../../src/sandbox/digest/file_tree.ts";
import { afterPause, type Arena, type Comparison, comparisonCells, NO_OP, projectFiles } from "./arena.ts";
import { type Cells, formatMs } from "./report.ts";
import { interleave } from "./timing.ts";

export interface TreeComparison extends Comparison {
  readonly git: number;
}

const FILES_PER_DIRECTORY = 25;
const TREE_TIMEOUT_MS = 10 * MINUTE;

/** A committed git tree whose every file the Dockerfile copies, built and warm. */
export async function warmTree({ trial }: Arena, files: number): Promise<string> {
  const name = `tree-${files}`;
  const options = { cwd: trial.write(name, projectFiles(trial, "src")), timeoutMs: TREE_TIMEOUT_MS };
  for (let index = 0; index < files; index++) {
    const directory = Math.floor(index / FILES_PER_DIRECTORY);
    trial.write(name, { [`src/p${directory % 100}/m${directory}/file${index}.rs`]: `// ${index % 100}\n`.repeat(20) });
  }
  // Neither git nor bosn trusts the timestamp of a file that has only just been written.
  await systemClock.sleep(SETTLE_MS);
  const settings = ["user.name=bench", "user.email=bench@example.invalid", "commit.gpgsign=false", "gc.auto=0"];
  for (const args of [["init"], ["add", "."], ["commit", "--quiet", "--no-verify", "--message=files"]]) {
    await trial.run("git", [...settings.flatMap((setting) => ["-c", setting]), ...args], options);
  }
  await trial.bosn(NO_OP.slice(1), options);
  // A build is followed by a pass, which must be over before anything is timed.
  await trial.bosn(["gc", "--apply"], options);
  return options.cwd;
}

export async function timeTree(arena: Arena, tree: string, rounds: number): Promise<TreeComparison> {
  const { bosn, exec, git } = await interleave(rounds, {
    bosn: afterPause(arena.process(NO_OP, tree)),
    exec: arena.process(["docker", "exec", arena.container, "true"]),
    git: arena.process(["git", "status", "--short"], tree),
  });
  return { bosn, git, baseline: exec + 2 * git };
}

export function treeCells(files: number, times: TreeComparison): Cells {
  const baselineName = `docker exec + 2 git status of ${formatMs(times.git)}`;
  return comparisonCells(`${files.toLocaleString("en")} files in the closure`, baselineName, 0.7, times);
}
