// What the shims and the hook add to a call, beside Docker's own static CLI.

import { table } from "../src/cli/output.ts";
import { startPrivateEngine } from "../tools/engine/private_engine.ts";
import { Trial } from "../tools/trial.ts";
import { type Cells, engineVersion, formatRatio, progress, verdict } from "./support/report.ts";
import { type Contender, interleave, timed } from "./support/timing.ts";

const COMPOSE =
  "name: shop\nservices: { db: { image: IMAGE, command: sleep 6000, stop_signal: KILL, network_mode: none } }";

export async function shimsBenchmark(): Promise<string> {
  await using engine = await startPrivateEngine();
  await using trial = await Trial.start(engine);
  const cwd = `${trial.root}/shop`;
  Deno.mkdirSync(cwd);
  Deno.writeTextFileSync(`${cwd}/compose.yaml`, COMPOSE.replace("IMAGE", engine.baseImage));
  const shims = `${trial.root}/shims`;
  await trial.bosn(["shims", "install"], { env: { BOSN_SHIM_DIR: shims } });
  const real = (await trial.run("sh", ["-c", "command -v docker"])).stdout.trim();
  const call = (program: string, line: string): Contender => () =>
    timed(() => trial.run(program, line.split(" "), { cwd }));
  await call(`${shims}/docker`, "compose up -d")();

  const calls = [
    { line: "ps", goal: 1.15, rounds: 101 },
    { line: "exec shop-db-1 true", goal: 1.1, rounds: 41 },
    { line: "compose exec -T db true", goal: 1.1, rounds: 31 },
    { line: `run --rm --network none ${engine.baseImage} true`, goal: 1.1, rounds: 15 },
    { line: "compose up -d", goal: 1.1, rounds: 21 },
  ];
  const rows: Cells[] = [];
  for (const { line, goal, rounds } of calls) {
    progress(line);
    const { direct, shimmed } = await interleave(rounds, {
      direct: call(real, line),
      shimmed: call(`${shims}/docker`, line),
    });
    const name = `docker ${line.replace(/ (shop-db-1|-T|--network).*/, "")}`;
    rows.push([
      name,
      `${direct.toFixed(1)} ms`,
      `${shimmed.toFixed(1)} ms`,
      formatRatio(shimmed / direct),
      verdict(shimmed / direct <= goal),
    ]);
  }

  const file = `${trial.root}/preamble`;
  const stdin = JSON.stringify({ hook_event_name: "SessionStart", session_id: "bench", cwd });
  await trial.bosn(["hook"], { cwd, stdin, env: { CLAUDE_ENV_FILE: file } });
  const bash = (line: string): Contender => () => timed(() => trial.run("bash", ["-c", line], { cwd }));
  const { bare, hooked } = await interleave(101, {
    bare: bash("true"),
    hooked: bash(`${Deno.readTextFileSync(file)}true`),
  });
  rows.push([
    "a Bash command under the hook",
    `${bare.toFixed(1)} ms`,
    `${hooked.toFixed(1)} ms`,
    `adds ${(hooked - bare).toFixed(1)} ms`,
  ]);
  return `shims (${await engineVersion(engine)})\n${table([["", "direct", "through bosn", "ratio"], ...rows])}`;
}
