// What the door adds to a call and takes from a stream, beside the engine's own socket.
import * as v from "valibot";
import { formatBytes, GIB, MIB } from "../src/base/units.ts";
import { EngineApi } from "../src/engine/api.ts";
import { DELETE } from "../src/engine/deleter.ts";
import { Trial } from "../tools/trial.ts";
import { GROWTH_GOAL, memoryOf, resetPeak } from "./support/process_memory.ts";
import { type Cells, engineVersion, formatMs, progress, table, verdict } from "./support/report.ts";
import { type Contender, interleave, timed } from "./support/timing.ts";

const ADDED_GOAL_MS = 10;
const RATE_GOAL = 0.85;
const ZEROS = `dd if=/dev/zero bs=${MIB} count=${GIB / MIB} 2>/dev/null`;

interface Sockets {
  readonly direct: string;
  readonly door: string;
}

async function callRow(label: string, sockets: Sockets, once: (api: EngineApi) => Promise<number>): Promise<Cells> {
  const through = (path: string): Contender => () => once(new EngineApi({ transport: "unix", path }));
  const { direct, door } = await interleave(41, { direct: through(sockets.direct), door: through(sockets.door) });
  const [added, shown] = [door - direct, (ms: number): string => `${ms.toFixed(1)} ms`];
  return [label, shown(direct), shown(door), `adds ${shown(added)}`, verdict(added < ADDED_GOAL_MS)];
}

async function streamRow(label: string, trial: Trial, sockets: Sockets, line: string): Promise<Cells> {
  const through = (path: string): Contender => () =>
    timed(() => trial.run("sh", ["-c", line], { env: { DOCKER_HOST: `unix://${path}` } }));
  const { direct, door } = await interleave(3, { direct: through(sockets.direct), door: through(sockets.door) });
  const rate = direct / door;
  return [
    label,
    formatMs(direct),
    formatMs(door),
    `${Math.round(100 * rate)} % of the rate`,
    verdict(rate >= RATE_GOAL),
  ];
}

export async function doorBenchmark(): Promise<string> {
  await using trial = await Trial.onAnyEngine();
  const { engine, family } = trial;
  const door = (await trial.bosn(["wrap", "--", "printenv", "DOCKER_HOST"])).stdout.trim().replace("unix://", "");
  const sockets = { direct: engine.socketPath, door };
  await trial.bosn(["docker", "run", "--detach", "--init", `--name=${family}`, engine.baseImage, "sleep", "3600"]);

  const create = (kind: string, json: object) => async (api: EngineApi): Promise<number> => {
    const made = v.object({ Id: v.optional(v.string()), Name: v.optional(v.string()) });
    const started = performance.now();
    const { Id, Name } = await api.json({ method: "POST", path: `/${kind}/create`, json }, made);
    const ms = performance.now() - started;
    await api.call({ method: DELETE, path: `/${kind}/${Id ?? Name}` });
    return ms;
  };
  progress("calls");
  const rows = [
    await callRow(
      "list containers",
      sockets,
      (api) => timed(() => api.call({ method: "GET", path: "/containers/json" })),
    ),
    await callRow("create a volume", sockets, create("volumes", {})),
    await callRow("create a container", sockets, create("containers", { Image: engine.baseImage })),
  ];
  progress("streams");
  const before = resetPeak(trial.daemonPid);
  const counted = `dd of=/dev/null bs=${MIB} iflag=fullblock 2>&1 | grep -q '^${GIB / MIB}+0'`;
  rows.push(
    await streamRow("1 GiB out of exec", trial, sockets, `docker exec ${family} ${ZEROS} | ${counted}`),
    await streamRow("1 GiB into exec", trial, sockets, `${ZEROS} | docker exec -i ${family} ${counted}`),
  );
  const growth = memoryOf(trial.daemonPid, "VmHWM") - before;
  rows.push(["the daemon's memory", "", "", `grows ${formatBytes(growth)}`, verdict(growth < GROWTH_GOAL)]);
  return `door (${await engineVersion(engine)})\n${table([["", "direct", "door"], ...rows])}`;
}
