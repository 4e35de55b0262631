// Worktrees come and go and nobody cleans up: plain Docker, Docker with a periodic prune, and bosn.
import { join } from "node:path";
import { allFinished } from "../src/base/abort.ts";
import { formatBytes, MIB } from "../src/base/units.ts";
import { CHECKOUT } from "../tools/trial.ts";
import { chart } from "./incident/chart.ts";
import { bosn, inWorktrees, plainDocker, PRUNE_EVERY, prunedDocker } from "./incident/regimes.ts";
import { type Outcome, replay } from "./incident/replay.ts";
import { EDITS, WORKTREES, writeScript } from "./incident/script.ts";
import { type Cells, formatRatio, table } from "./support/report.ts";

/** Twice what the live worktrees need: 24 MiB of machine caches, and 18 MiB each for four. */
const CEILING_BYTES = 192 * MIB;
const CHART = "docs/incident.svg";

function outcomeCells({ name, peakBytes, finalBytes, warmRuns }: Outcome): Cells {
  return [name, formatBytes(peakBytes), formatBytes(finalBytes), `${warmRuns} of ${EDITS}`];
}

export async function incidentBenchmark(): Promise<string> {
  const script = writeScript();
  // Each has its own engine and disk, and time is not what is judged, so they run side by side.
  const outcomes = await allFinished([
    replay("plain Docker", script, (trial) => ({ build: plainDocker(trial) })),
    replay(`prune every ${PRUNE_EVERY} edits`, script, (trial) => ({ build: prunedDocker(trial) })),
    replay("bosn", script, (trial) => ({ build: bosn(trial) }), {
      policy: `shared_cache_ceiling = ${CEILING_BYTES}\n`,
    }),
  ]);
  const [plain] = outcomes as [Outcome];
  const rebuilds = script.filter(({ kind }) => kind === "dependency").length;
  return [
    `incident (${plain.version}): ${WORKTREES} worktrees, ${EDITS} edits, ${rebuilds} of which rebuild the image`,
    table([["", "peak disk", "final disk", "warm runs"], ...outcomes.map(outcomeCells)]),
    `The ceiling is ${formatBytes(CEILING_BYTES)}. Only bosn's run shares three of the five caches between worktrees.`,
  ].join("\n");
}

/** Half as much again as the four live worktrees need, at 42 MiB each. */
const COMPOSE_CEILING_BYTES = 256 * MIB;

const TRASH_CEILING_BYTES = 32 * MIB;

export async function composeIncidentBenchmark(): Promise<string> {
  const script = writeScript().slice(0, Number(Deno.env.get("BENCH_EDITS") ?? EDITS));
  const policy = `shared_cache_ceiling = ${COMPOSE_CEILING_BYTES}\ntrash_ceiling = ${TRASH_CEILING_BYTES}\n`;
  const outcomes = await allFinished([
    replay("Compose alone", script, (trial) => inWorktrees(trial, "compose", "direct")),
    replay("through bosn", script, (trial) => inWorktrees(trial, "compose", "door"), { policy }),
    replay("through bosn, VM", script, (trial) => inWorktrees(trial, "compose", "door"), { policy, hostname: "guest" }),
    replay("docker run alone", script, (trial) => inWorktrees(trial, "docker run", "direct")),
    replay("docker run through bosn", script, (trial) => inWorktrees(trial, "docker run", "door"), { policy }),
  ]);
  const [plain] = outcomes as [Outcome];
  if (script.length === EDITS) {
    await Deno.writeTextFile(join(CHECKOUT, CHART), chart(outcomes.slice(0, 2), COMPOSE_CEILING_BYTES));
  }
  const rows = outcomes.map(({ name, peakBytes, finalBytes, leftBytes, warmRuns, lostDatabases }) => [
    name,
    formatBytes(peakBytes),
    formatRatio(peakBytes / (COMPOSE_CEILING_BYTES + TRASH_CEILING_BYTES)),
    String(lostDatabases),
    `${warmRuns} of ${script.length}`,
    `${(100 - 100 * leftBytes / finalBytes).toFixed(1)} %`,
  ]);
  return `Compose incident (${plain.version}), ceiling ${formatBytes(COMPOSE_CEILING_BYTES)}, trash ${
    formatBytes(TRASH_CEILING_BYTES)
  }\n${table([["", "peak disk", "to both ceilings", "databases lost", "warm runs", "back after done"], ...rows])}`;
}
