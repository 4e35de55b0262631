// `deno task bench [NAME[:ROW,...]...]`. A benchmark is one file and one line in the table below.
import { cpus } from "node:os";
import { messageOf } from "../src/base/errors.ts";
import { encode } from "../src/base/text.ts";
import { collectionBenchmark } from "./collection.ts";
import { COMMAND_ROWS, commandsBenchmark } from "./commands.ts";
import { devContainersBenchmark } from "./dev_containers.ts";
import { digestBenchmark } from "./digest.ts";
import { doorBenchmark } from "./door.ts";
import { evictionBenchmark } from "./eviction.ts";
import { composeIncidentBenchmark, incidentBenchmark } from "./incident.ts";
import { largeTreeBenchmark } from "./large_tree.ts";
import { memoryBenchmark } from "./memory.ts";
import { packsBenchmark } from "./packs.ts";
import { scaleBenchmark } from "./scale.ts";
import { shimsBenchmark } from "./shims.ts";
import { soakBenchmark } from "./soak.ts";
import { table } from "./support/report.ts";
import { trashBenchmark } from "./trash.ts";
import { worktreesBenchmark } from "./worktrees.ts";

import { busyEngineBenchmark } from "./busy_engine.ts";
import { CI_HOST_ROWS, ciHostBenchmark } from "./ci_host.ts";
import { routerBenchmark } from "./router.ts";

interface Benchmark {
  readonly name: string;
  readonly summary: string;
  /** It runs when none is named. */
  readonly quick?: boolean;
  /** The parts that can be chosen, as in `commands:warm,stdin`. */
  readonly rows?: readonly string[];
  readonly run: (rows: readonly string[]) => Promise<string>;
}

const BENCHMARKS: readonly Benchmark[] = [
  {
    name: "commands",
    summary: "Commands beside Docker's own",
    quick: true,
    rows: COMMAND_ROWS,
    run: commandsBenchmark,
  },
  { name: "memory", summary: "The idle daemon, and relaying to a slow reader", quick: true, run: memoryBenchmark },
  { name: "door", summary: "Calls and streams through the door, beside the engine's socket", run: doorBenchmark },
  { name: "large-tree", summary: "A warm command with 200,000 files in the closure", run: largeTreeBenchmark },
  { name: "digest", summary: "Digesting large contexts, in process", run: digestBenchmark },
  { name: "collection", summary: "A pass over 1,000 and over 10,000 volumes (needs root)", run: collectionBenchmark },
  { name: "scale", summary: "Passes beside 300,000 files and 500 containers (needs root)", run: scaleBenchmark },
  { name: "eviction", summary: "A modelled week, evicting by cost and by age", run: evictionBenchmark },
  {
    name: "compose-incident",
    summary: "20 worktrees of one Compose project (needs root)",
    run: composeIncidentBenchmark,
  },
  {
    name: "trash",
    summary: "Removing, restoring and packing volumes, and a snapshot's pause (needs root)",
    run: trashBenchmark,
  },
  { name: "router", summary: "Connections and queries through the port router (needs root)", run: routerBenchmark },
  {
    name: "ci-host",
    summary: "100 `act` jobs, under bosn and three baselines (needs root)",
    rows: CI_HOST_ROWS,
    run: ciHostBenchmark,
  },
  {
    name: "busy-engine",
    summary: "The daemon beside 2,000 images and 50 events a second (needs root)",
    run: busyEngineBenchmark,
  },
  { name: "shims", summary: "What the shims and the hook add to a call (needs root)", run: shimsBenchmark },
  { name: "worktrees", summary: "Compose in an isolated worktree, and seeding (needs root)", run: worktreesBenchmark },
  {
    name: "dev-containers",
    summary: "Ten devcontainer.json files, beside their own CLI (needs root)",
    run: devContainersBenchmark,
  },
  { name: "packs", summary: "A second worktree's first command, and 20 sessions at once", run: packsBenchmark },
  { name: "soak", summary: "200 random kills of clients, daemon and engine (needs root)", run: () => soakBenchmark() },
  { name: "incident", summary: "20 worktrees and nobody cleaning (needs root)", run: incidentBenchmark },
];

function print(text: string): void {
  Deno.stdout.writeSync(encode(`${text}\n`));
}

function list(benchmarks: readonly Benchmark[]): string {
  return table(benchmarks.map(({ name, summary }) => [`  deno task bench ${name}`, summary]));
}

function choose(argument: string): () => Promise<string> {
  const [name, chosen] = argument.split(":");
  const benchmark = BENCHMARKS.find((candidate) => candidate.name === name);
  if (!benchmark) throw new Error(`There is no benchmark "${name}". These exist:\n${list(BENCHMARKS)}`);
  const known = benchmark.rows ?? [];
  const rows = chosen?.split(",") ?? known;
  const unknown = rows.find((row) => !known.includes(row));
  if (unknown !== undefined) throw new Error(`${name} has no row "${unknown}". It has: ${known.join(", ") || "none"}`);
  return () => benchmark.run(rows);
}

async function main(args: readonly string[]): Promise<void> {
  const names = args.length > 0 ? args : BENCHMARKS.filter(({ quick }) => quick).map(({ name }) => name);
  const runs = names.map(choose);
  print(`${cpus().length} x ${cpus()[0]?.model}, ${Deno.build.os}, Deno ${Deno.version.deno}`);
  for (const run of runs) {
    print(`\nLoad average at the start: ${Deno.loadavg()[0]?.toFixed(1)}`);
    print(await run());
  }
  if (args.length === 0) print(`\nSlower benchmarks:\n${list(BENCHMARKS.filter(({ quick }) => !quick))}`);
}

try {
  await main(Deno.args);
} catch (error) {
  Deno.stderr.writeSync(encode(`${messageOf(error)}\n`));
  Deno.exit(1);
}
