// Whole-process times of bosn's commands, each as a ratio to what Docker's own CLI takes for the same job.
import { systemClock } from "../src/base/clock.ts";
import { shellWord } from "../src/base/text.ts";
import { GIB, MIB } from "../src/base/units.ts";
import { BOSN, IGNORE_FREE_SPACE, Trial } from "../tools/trial.ts";
import {
  afterPause,
  type Arena,
  type Comparison,
  comparisonCells,
  HEADINGS,
  NO_OP,
  openArena,
  projectFiles,
} from "./support/arena.ts";
import { type Cells, progress, table } from "./support/report.ts";
import { NO_RESOURCE_CEILING, passKeeping, seedVolumes } from "./support/seed_volumes.ts";
import { type Contender, interleave, median, timed } from "./support/timing.ts";
import { timeTree, treeCells, warmTree } from "./support/tree.ts";

const BURST = 8;
const AT_ONCE = 16;
/** So that no tool is timed while the daemon is still starting a spare. */
const SPARES_STARTED_MS = 500;
const TREE_FILES = 20_000;
const RESOURCES = 1000;
const ZEROS = `dd if=/dev/zero bs=${MIB} count=${GIB / MIB} 2>/dev/null`;
/** Each takes seconds, which evens out noise by itself. */
const STREAM_ROUNDS = 3;
const STREAM_GOAL = 1.1;
/** "No slowdown", with room for the noise between two medians. */
const SAME_SPEED_GOAL = 1.1;

/** `contender` is given the words that run a command in each tool's container. */
async function besideExec(
  { container, compose }: Arena,
  rounds: number,
  contender: (launcher: readonly string[]) => Contender,
  execFlags: readonly string[] = [],
): Promise<Comparison> {
  const pair = {
    bosn: contender([BOSN, "run", "--"]),
    baseline: contender(["docker", "exec", ...execFlags, container]),
  };
  return await (compose ? interleave(rounds, { ...pair, compose: contender(compose) }) : interleave(rounds, pair));
}

async function warm(arena: Arena): Promise<Cells[]> {
  const times = await besideExec(arena, 31, (launcher) => afterPause(arena.process([...launcher, "true"])));
  return [comparisonCells("warm no-op, 0.3 s apart", "docker exec", 0.65, times)];
}

/** Tools take turns by the burst: another's command in between would give bosn time to prepare. */
async function backToBack(arena: Arena): Promise<Cells[]> {
  const times = await besideExec(arena, 3, (launcher) => async () => {
    const samples: number[] = [];
    while (samples.length < BURST) samples.push(await arena.process([...launcher, "true"])());
    return median(samples.slice(1));
  });
  return [comparisonCells("warm no-op, back to back", "docker exec", 0.85, times)];
}

async function files(arena: Arena): Promise<Cells[]> {
  return [treeCells(TREE_FILES, await timeTree(arena, await warmTree(arena, TREE_FILES), 9))];
}

async function resources(arena: Arena): Promise<Cells[]> {
  await using crowded = await Trial.start(arena.trial.engine, IGNORE_FREE_SPACE + NO_RESOURCE_CEILING);
  const cwd = crowded.write("project", projectFiles(crowded, "version"));
  const noOp: Contender = () => timed(() => crowded.bosn(NO_OP.slice(1), { cwd }));
  await noOp();
  await seedVolumes(crowded, 0, RESOURCES);
  await passKeeping(crowded, RESOURCES);
  const times = await interleave(11, { bosn: afterPause(noOp), baseline: afterPause(arena.process(NO_OP)) });
  return [comparisonCells("1,000 registered resources", "bosn with a few", SAME_SPEED_GOAL, times)];
}

async function parallel(arena: Arena): Promise<Cells[]> {
  const times = await besideExec(arena, 5, (launcher) => async () => {
    await systemClock.sleep(SPARES_STARTED_MS);
    return await timed(() => Promise.all(Array.from({ length: AT_ONCE }, arena.process([...launcher, "true"]))));
  });
  return [comparisonCells(`${AT_ONCE} at once`, "docker exec", 1, times)];
}

/** The pipeline must print the number of bytes that arrived, so that a stream cut short cannot pass for a fast one. */
function streaming(arena: Arena, pipeline: (launcher: string) => string): (launcher: readonly string[]) => Contender {
  return (launcher) => arena.process(["sh", "-c", `[ $(${pipeline(launcher.map(shellWord).join(" "))}) -eq ${GIB} ]`]);
}

async function stdout(arena: Arena): Promise<Cells[]> {
  const contender = streaming(arena, (launcher) => `${launcher} ${ZEROS} | wc -c`);
  const times = await besideExec({ ...arena, compose: undefined }, STREAM_ROUNDS, contender);
  return [comparisonCells("1 GiB out of stdout", "docker exec", STREAM_GOAL, times)];
}

async function stdin(arena: Arena): Promise<Cells[]> {
  // Busybox's wc is slower than any of the relays, so dd counts instead: whole blocks in, times their size.
  const count = `dd of=/dev/null bs=${MIB} iflag=fullblock 2>&1 | awk -F+ 'NR == 1 { print $1 * ${MIB} }'`;
  const contender = streaming(arena, (launcher) => `${ZEROS} | ${launcher} ${count}`);
  const times = await besideExec({ ...arena, compose: undefined }, STREAM_ROUNDS, contender, ["--interactive"]);
  return [comparisonCells("1 GiB into stdin", "docker exec -i", STREAM_GOAL, times)];
}

async function coldDaemon({ trial, process }: Arena): Promise<Cells[]> {
  const times = await interleave(5, {
    bosn: () => trial.stopDaemon().then(process(NO_OP)),
    baseline: afterPause(process(["docker", "run", "--rm", trial.engine.baseImage, "true"])),
  });
  return [comparisonCells("cold daemon, warm sandbox", "docker run --rm", 1, times)];
}

async function queries({ trial, process }: Arena): Promise<Cells[]> {
  const empty = trial.write("empty", { "main.js": "" });
  const { baseline, ...verbs } = await interleave(41, {
    "baseline": process(["docker", "ps"]),
    "status": process([BOSN, "status"]),
    "tasks": process([BOSN, "tasks"]),
    "--help": process([BOSN, "--help"]),
    "an empty Deno program": process([Deno.execPath(), "run", "--no-config", `${empty}/main.js`]),
  });
  return Object.entries(verbs).map(([verb, bosn]) => comparisonCells(verb, "docker ps", 1.8, { bosn, baseline }));
}

/** The last two leave the engine with much more to list and measure, which would weigh on the rest. */
const ROWS: Readonly<Record<string, (arena: Arena) => Promise<Cells[]>>> = {
  "warm": warm,
  "back-to-back": backToBack,
  "parallel": parallel,
  "stdout": stdout,
  "stdin": stdin,
  "cold-daemon": coldDaemon,
  "queries": queries,

  "files": files,
  "resources": resources,
};

export const COMMAND_ROWS: readonly string[] = Object.keys(ROWS);

export async function commandsBenchmark(chosen: readonly string[]): Promise<string> {
  await using arena = await openArena();
  const lines: Cells[] = [HEADINGS];
  for (const [name, measure] of Object.entries(ROWS).filter(([name]) => chosen.includes(name))) {
    progress(`commands:${name}`);
    lines.push(...await measure(arena));
  }
  return `commands (${arena.versions})\n${table(lines)}`;
}
