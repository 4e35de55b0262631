import { IGNORE_FREE_SPACE, Trial } from "../tools/trial.ts";
import { formatMs, formatRatio, table } from "./support/report.ts";
import { median, timed } from "./support/timing.ts";

const WORKTREES = 7;
const SESSIONS = 20;

export async function packsBenchmark(): Promise<string> {
  await using trial = await Trial.onAnyEngine();
  const { baseImage, docker } = trial.engine;
  trial.write(".", { "policy.toml": `${IGNORE_FREE_SPACE}min_free_gb = 0` });
  const manifest = `image = "${baseImage}"\nisolation = "session"\nimage_setup = "sleep 10; touch /ready"\n`;
  const firstCommand = (worktree: number): Promise<unknown> =>
    trial.bosn(["run", "--session=0", "test", "-e", "/ready"], {
      cwd: trial.write(`${worktree}`, { "bosn.toml": manifest }),
    });

  const first = await timed(() => firstCommand(0));
  const [later, bare]: [number[], number[]] = [[], []];
  for (let worktree = 1; worktree <= WORKTREES; worktree++) {
    later.push(await timed(() => firstCommand(worktree)));
    bare.push(await timed(() => docker(["run", "--rm", baseImage, "true"])));
  }
  const atOnce = (one: (index: number) => Promise<unknown>): Promise<number> =>
    timed(() => Promise.all(Array.from({ length: SESSIONS }, (_, index) => one(index + 1))));
  const cwd = trial.write("0", {});
  const sessions = await atOnce((session) =>
    trial.bosn(["run", `--session=${session}`, "test", "-e", "/ready"], { cwd })
  );
  const bareSessions = await atOnce(() => docker(["run", "--rm", baseImage, "true"]));

  const row = (
    name: string,
    ours: number,
    theirs: number,
    goal: string = "",
  ): string[] => [name, formatMs(ours), formatMs(theirs), formatRatio(ours / theirs), goal];
  return table([
    ["First command, with a 10 s image_setup", "bosn", "docker run", "Ratio", "Goal"],
    row("In the first worktree", first, median(bare)),
    row(`In a later one (median of ${WORKTREES})`, median(later), median(bare), "at most 2"),
    row(`In ${SESSIONS} new sessions at once`, sessions, bareSessions),
  ]);
}
