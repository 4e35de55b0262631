// A CI host: 100 unchanged `act` jobs as two users, with no shim, hook or `wrap`, under four ways of cleaning up.
import { SECOND, systemClock } from "../src/base/clock.ts";
import { formatBytes, MIB } from "../src/base/units.ts";
import { chosenDocker } from "../tools/engine/engine_programs.ts";
import { type PrivateEngine, startPrivateEngine } from "../tools/engine/mod.ts";
import { IGNORE_FREE_SPACE, Trial } from "../tools/trial.ts";
import { type JobOutcome, planJobs, type PlannedJob, Runners } from "./ci_host/runners.ts";
import { type Cells, engineVersion, formatRatio, progress, table } from "./support/report.ts";

const JOBS = Number(Deno.env.get("JOBS") ?? 100);
const CEILING = 120 * MIB;
const JOBS_A_DAY = 25;
const POLICY = `${IGNORE_FREE_SPACE}manage = "engine"
door_data = "cache"
shared_cache_ceiling = ${CEILING}
min_age = "15s"
max_container_age = "20s"
maintenance_interval = "10s"
keep = ["bosn-base"]
`;

export const CI_HOST_ROWS = ["unbounded", "bosn", "nightly-prune", "images-by-last-use"] as const;
type Regime = typeof CI_HOST_ROWS[number];

/** As docuum does: only images count, and the least recently used go until they fit. */
async function evictImages({ docker, baseImage }: PrivateEngine, done: readonly PlannedJob[]): Promise<void> {
  const oldestFirst = [...new Set(done.toReversed().flatMap(({ base, tag }) => [base, tag]))].reverse();
  const present = (await docker(["images", "--format={{.Repository}}:{{.Tag}}"])).stdout.split("\n");
  for (const tag of oldestFirst.filter((one) => present.includes(one) && one !== baseImage)) {
    const [size = ""] = (await docker(["system", "df", "--format={{.Size}}"], { check: false })).stdout.split("\n");
    if (!(parseFloat(size) * (size.endsWith("GB") ? 1e9 : size.endsWith("MB") ? 1e6 : 1) > CEILING)) return;
    await docker(["rmi", tag], { check: false });
  }
}

async function play(regime: Regime): Promise<{ peak: number; outcomes: JobOutcome[]; version: string }> {
  await using engine = await startPrivateEngine({ kind: chosenDocker() ?? "classic", diskBytes: 2048 * MIB });
  await using trial = await Trial.start(engine, POLICY);
  await using runners = await Runners.start(trial, engine);
  const empty = await engine.usedBytes();
  if (regime === "bosn") await trial.bosn(["daemon", "start"]);

  let peak = 0;
  const stop = new AbortController();
  const sampling = (async (): Promise<void> => {
    for (; !stop.signal.aborted; await systemClock.sleep(SECOND / 2, stop.signal)) {
      peak = Math.max(peak, await engine.usedBytes() - empty);
    }
  })();
  const jobs = planJobs(JOBS, runners.registry);
  const outcomes: JobOutcome[] = [];
  for (let next = 0; next < jobs.length; next += 2) {
    outcomes.push(...await Promise.all(jobs.slice(next, next + 2).map((job, user) => runners.run(job, user))));
    const isNight = Math.floor((next + 2) / JOBS_A_DAY) > Math.floor(next / JOBS_A_DAY);
    if (isNight) progress(`${regime}: ${next + 2} jobs, peak ${formatBytes(peak)}`);
    if (regime === "nightly-prune" && isNight) await engine.docker(["system", "prune", "-af"]);
    if (regime === "images-by-last-use") await evictImages(engine, jobs.slice(0, next + 2));
  }
  stop.abort();
  await sampling;
  return { peak, outcomes, version: await engineVersion(engine) };
}

export async function ciHostBenchmark(regimes: readonly string[]): Promise<string> {
  const rows: Cells[] = [];
  let [unboundedHits, engine] = [NaN, ""];
  for (const regime of CI_HOST_ROWS.filter((one) => regimes.includes(one))) {
    const { peak, outcomes, version } = await play(regime);
    const hits = outcomes.reduce((sum, outcome) => sum + outcome.hits, 0);
    if (regime === "unbounded") unboundedHits = hits;
    engine = version;
    const broken = outcomes.filter(({ isBroken }) => isBroken);
    for (const { log } of broken.slice(0, 2)) progress(log.slice(-1500));
    const share = `${Math.round(100 * hits / unboundedHits)} %`;
    rows.push([regime, formatBytes(peak), formatRatio(peak / CEILING), String(hits), share, String(broken.length)]);
  }
  const headings = ["", "peak", "of the ceiling", "cache hits", "of unbounded", "jobs broken"];
  return `ci-host (${engine}, ${JOBS} jobs, ceiling ${formatBytes(CEILING)})\n${table([headings, ...rows])}`;
}
