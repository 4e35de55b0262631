import { systemClock } from "../../src/base/clock.ts";
import { SETTLE_MS } from "../../src/sandbox/digest/file_tree.ts";
import { BOSN, Trial } from "../../tools/trial.ts";
import { type Cells, engineVersion, formatMs, formatRatio, verdict } from "./report.ts";
import { type Contender, timed } from "./timing.ts";

/** A warm bosn project, and plain containers of the same image to compare it with. */
export interface Arena extends AsyncDisposable {
  readonly trial: Trial;
  readonly project: string;
  readonly container: string;
  /** Absent where there is no Compose plugin. */
  readonly compose?: readonly string[];
  readonly versions: string;
  /** Times a whole process, by default in `project`. */
  process(argv: readonly string[], cwd?: string): Contender;
}

export const NO_OP: readonly string[] = [BOSN, "run", "--", "true"];
export const HEADINGS: Cells = ["", "bosn", "baseline", "", "ratio", "goal", "", "compose exec"];

const PAUSE_MS = 300;

export function projectFiles({ engine, family }: Trial, copied: string): Record<string, string> {
  return {
    "bosn.toml": `dockerfile = "Dockerfile"
family = "${family}"
volumes.target = { scope = "stack" }
volumes.registry = { scope = "machine" }
mounts.repo = { source = ".", destination = "/repo" }
task.unit = { cmd = "true" }
`,
    "Dockerfile": `FROM ${engine.baseImage}\nCOPY ${copied} /src/\n`,
    "version": "1\n",
  };
}

export async function openArena(): Promise<Arena> {
  await using stack = new AsyncDisposableStack();
  const trial = stack.use(await Trial.onAnyEngine());
  const { engine } = trial;
  const project = trial.write("project", projectFiles(trial, "version"));
  await trial.bosn(NO_OP.slice(1), { cwd: project });

  const container = `${trial.family}-plain`;
  stack.defer(async () => void await engine.docker(["rm", "--force", container], { check: false }));
  await engine.docker(["run", "--detach", "--rm", `--name=${container}`, engine.baseImage, "sleep", "3600"]);
  const compose = await startCompose(trial, stack);
  const cli = (await trial.run("docker", ["version", "--format={{.Client.Version}}"])).stdout.trim();
  const versions = `${await engineVersion(engine)}, CLI ${cli}, Compose ${compose?.version ?? "not installed"}`;
  // Files this new are read again by every digest.
  await systemClock.sleep(SETTLE_MS);
  const owned = stack.move();
  return {
    trial,
    project,
    container,
    compose: compose?.exec,
    versions,
    process: ([program = "", ...args], cwd = project) => () => timed(() => trial.run(program, args, { cwd })),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function startCompose(
  trial: Trial,
  stack: AsyncDisposableStack,
): Promise<{ version: string; exec: string[] } | undefined> {
  const { code, stdout } = await trial.run("docker", ["compose", "version", "--short"], { check: false });
  if (code !== 0) return undefined;
  const app = { image: trial.engine.baseImage, command: ["sleep", "3600"], network_mode: "none" };
  const directory = trial.write("compose", { "compose.yaml": JSON.stringify({ services: { app } }) });
  const compose = ["compose", `--project-name=${trial.family}`, `--file=${directory}/compose.yaml`];
  stack.defer(async () => void await trial.run("docker", [...compose, "down", "--timeout=0"], { check: false }));
  await trial.run("docker", [...compose, "up", "--detach"]);
  return { version: stdout.trim(), exec: ["docker", ...compose, "exec", "-T", "app"] };
}

/** As when someone reads one command's output before starting the next. The pause is not counted. */
export function afterPause(contender: Contender): Contender {
  return () => systemClock.sleep(PAUSE_MS).then(contender);
}

export interface Comparison {
  readonly bosn: number;
  readonly baseline: number;
  readonly compose?: number;
}

/** One line under `HEADINGS`. The goal is the highest ratio that meets it. */
export function comparisonCells(
  label: string,
  baselineName: string,
  goal: number | undefined,
  times: Comparison,
): Cells {
  const { bosn, baseline, compose } = times;
  return [
    label,
    formatMs(bosn),
    formatMs(baseline),
    baselineName,
    formatRatio(bosn / baseline),
    ...goal === undefined ? ["", ""] : [formatRatio(goal), verdict(bosn / baseline <= goal)],
    compose ? `${formatMs(compose)}, ${formatRatio(compose / baseline)}` : "",
  ];
}
