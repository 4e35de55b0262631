// What following a busy engine costs the daemon: 2,000 images, and 50 events a second.
import { SECOND, systemClock } from "../src/base/clock.ts";
import { EngineApi } from "../src/engine/api.ts";
import { startPrivateEngine } from "../tools/engine/mod.ts";
import { IGNORE_FREE_SPACE, Trial } from "../tools/trial.ts";
import { engineVersion, progress, verdict } from "./support/report.ts";

const IMAGES = 2000;
const EVENTS_A_SECOND = 50;
/** A pass runs once in this time, which is five times as often as by default. */
const MEASURED_SECONDS = 60;
const GOAL = 0.05;
const TICKS_A_SECOND = 100;

function processorSeconds(pid: number): number {
  const [user, system] = Deno.readTextFileSync(`/proc/${pid}/stat`).replace(/.*\) /s, "").split(" ").slice(11, 13);
  return (Number(user) + Number(system)) / TICKS_A_SECOND;
}

export async function busyEngineBenchmark(): Promise<string> {
  await using engine = await startPrivateEngine({ kind: "classic" });
  const policy = `${IGNORE_FREE_SPACE}manage = "engine"\nresource_ceiling = 10000\nmaintenance_interval = ${
    MEASURED_SECONDS - 10
  }\n`;
  await using trial = await Trial.start(engine, policy);
  const api = new EngineApi({ transport: "unix", path: engine.host.replace("unix://", "") });
  progress(`making ${IMAGES} images`);
  const container = (await engine.docker(["create", engine.baseImage, "true"])).stdout.trim();
  for (let image = 0; image < IMAGES; image++) {
    await api.call({
      method: "POST",
      path: "/commit",
      query: { container, repo: `image${image}`, comment: String(image) },
    });
  }
  await trial.bosn(["gc", "--apply"], { timeoutMs: 300 * SECOND });

  progress("raising events");
  const [before, startedAt] = [processorSeconds(trial.daemonPid), performance.now()];
  for (let event = 0; event < EVENTS_A_SECOND * MEASURED_SECONDS; event++) {
    const image = `image${event % IMAGES}`;
    await (event % 5 === 0
      ? api.call({ method: "POST", path: "/volumes/create", json: { Name: `volume${event}` } })
      : api.call({ method: "POST", path: `/images/${image}/tag`, query: { repo: image, tag: "latest" } }));
    await systemClock.sleep(Math.max(0, startedAt + event * SECOND / EVENTS_A_SECOND - performance.now()));
  }
  const seconds = (performance.now() - startedAt) / SECOND;
  const share = (processorSeconds(trial.daemonPid) - before) / seconds;
  const rate = Math.round(EVENTS_A_SECOND * MEASURED_SECONDS / seconds);
  return `busy-engine (${await engineVersion(engine)})\n${IMAGES} images, ${rate} events a second: ` +
    `${(100 * share).toFixed(1)} % of a core, goal ${100 * GOAL} %, ${verdict(share < GOAL)}`;
}
