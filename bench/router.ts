// What the port router costs, beside Docker's own published port for the same PostgreSQL.
import { MINUTE, SECOND, systemClock } from "../src/base/clock.ts";
import { formatBytes } from "../src/base/units.ts";
import { startPrivateEngine } from "../tools/engine/mod.ts";
import { importPostgres, POSTGRES_IMAGE } from "../tools/engine/postgres_image.ts";
import { BOSN, Trial } from "../tools/trial.ts";
import { GROWTH_GOAL, memoryOf, resetPeak } from "./support/process_memory.ts";
import { type Cells, engineVersion, formatRatio, progress, table, verdict } from "./support/report.ts";
import { interleave, timed } from "./support/timing.ts";

const OTHER_PROCESSES = 500;
const CONNECTIONS = 300;
const SLOW_READERS = 50;
const ADDED_MS_GOAL = 20;
const RATE_GOAL = 0.8;

function percentile95(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(0.95 * values.length)] ?? NaN;
}

export async function routerBenchmark(): Promise<string> {
  await using engine = await startPrivateEngine();
  await using trial = await Trial.start(engine);
  await importPostgres(engine);
  const main = trial.write("shop", {
    "compose.yaml": `services:
  db: { image: "${POSTGRES_IMAGE}", ports: ["5432:5432"], healthcheck: { test: pg_isready -h 127.0.0.1, interval: 1s } }
  flood: { image: "${engine.baseImage}", command: nc -ll -p 81 -e cat /dev/zero, stop_signal: KILL, ports: ["8081:81"] }`,
    "bosn.toml": '[compose]\nisolation = "always"\n',
    "query.sql": "select 1;",
  });
  const setUp = "git init -q; git add .; git -c user.name=Bench -c user.email=bench@example.com commit -qm first";
  await trial.run("sh", ["-ec", `${setUp}; git worktree add -q ../linked`], { cwd: main });
  const linked = `${trial.root}/linked`;
  const run = async (argv: readonly string[], cwd: string = linked): Promise<string> => {
    const [program = "", ...args] = engine.inNetwork(argv);
    return (await trial.run(program, args, { cwd, timeoutMs: 5 * MINUTE, env: { PGDATABASE: "postgres" } })).stdout;
  };
  for (const cwd of [main, linked]) await run([BOSN, "docker", "compose", "up", "--wait"], cwd);
  const ports = { router: "5432", docker: (await run([BOSN, "port", "db", "5432"])).trim() };
  const server = (port: string): string[] => ["-h", "127.0.0.1", "-p", port, "-U", "postgres"];

  using others = new DisposableStack();
  for (let count = 0; count < OTHER_PROCESSES; count++) {
    others.adopt(new Deno.Command("sleep", { args: ["900"] }).spawn(), (child) => child.kill());
  }

  progress("connections");
  const times = { router: [] as number[], docker: [] as number[] };
  for (let count = 0; count < CONNECTIONS; count++) {
    for (const way of ["router", "docker"] as const) {
      times[way].push(await timed(() => run(["psql", ...server(ports[way]), "-c", "select 1"])));
    }
  }
  const [routed, direct] = [percentile95(times.router), percentile95(times.docker)];
  const rows: Cells[] = [[
    "psql -c, 95th percentile",
    `${routed.toFixed(1)} ms`,
    `${direct.toFixed(1)} ms`,
    `+${(routed - direct).toFixed(1)} ms`,
    `+${ADDED_MS_GOAL} ms`,
    verdict(routed - direct <= ADDED_MS_GOAL),
  ]];

  for (const clients of ["1", "8"]) {
    progress(`pgbench with ${clients}`);
    const rate = (port: string) => async (): Promise<number> =>
      Number(
        /tps = ([\d.]+)/.exec(await run(["pgbench", ...server(port), "-nf", "query.sql", "-T3", "-c", clients]))?.[1],
      );
    const { router, docker } = await interleave(5, { router: rate(ports.router), docker: rate(ports.docker) });
    const cells = [`${Math.round(router)}/s`, `${Math.round(docker)}/s`, formatRatio(router / docker)];
    rows.push([`pgbench -c ${clients}`, ...cells, formatRatio(RATE_GOAL), verdict(router / docker >= RATE_GOAL)]);
  }

  progress("slow readers");
  const pid = Number(Deno.readTextFileSync(`${trial.env.BOSN_STATE_DIR}/run/router.lock`));
  const before = resetPeak(pid);
  const reader = "exec 3<>/dev/tcp/127.0.0.1/8081; for _ in $(seq 20); do head -c 65536 <&3 >/dev/null; sleep 1; done";
  await Promise.all(Array.from({ length: SLOW_READERS }, () => run(["bash", "-ec", reader])));
  await systemClock.sleep(SECOND);
  const growth = memoryOf(pid, "VmHWM") - before;
  const memory = [formatBytes(before + growth), `${formatBytes(before)} before`, `+${formatBytes(growth)}`];
  rows.push([
    `${SLOW_READERS} slow readers`,
    ...memory,
    `+${formatBytes(GROWTH_GOAL)}`,
    verdict(growth <= GROWTH_GOAL),
  ]);
  return `router (${await engineVersion(engine)})\n${
    table([["", "router", "Docker's port", "", "goal", ""], ...rows])
  }`;
}
