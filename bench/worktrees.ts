// Compose in a linked worktree: `up` beside its direct time, and seeding beside `cp -a`.
import { MINUTE } from "../src/base/clock.ts";
import { GIB } from "../src/base/units.ts";
import { startPrivateEngine } from "../tools/engine/mod.ts";
import { importPostgres } from "../tools/engine/postgres_image.ts";
import { run } from "../tools/engine/run.ts";
import { shopFiles } from "../tools/shop.ts";
import { Trial } from "../tools/trial.ts";
import { type Cells, engineVersion, formatMs, formatRatio, progress, table } from "./support/report.ts";
import { median, timed } from "./support/timing.ts";

const ROUNDS = 7;

export async function worktreesBenchmark(): Promise<string> {
  await using engine = await startPrivateEngine();
  await using trial = await Trial.start(engine);
  await importPostgres(engine);
  const [main, linked] = [`${trial.root}/shop`, `${trial.root}/linked`];
  const manifest = '[compose]\nisolation = "always"\n';
  Deno.mkdirSync(main);
  for (const [name, text] of Object.entries({ ...shopFiles(18_400), "bosn.toml": manifest })) {
    Deno.writeTextFileSync(`${main}/${name}`, text.replaceAll("$BASE", engine.baseImage));
  }
  const setUp = "git init -q; git add .; git -c user.name=Bench -c user.email=bench@example.com commit -qm first";
  await run("sh", ["-ec", `${setUp}; git worktree add -q ../linked`], { cwd: main });
  const options = { timeoutMs: 5 * MINUTE };
  const direct = (line: string): Promise<unknown> =>
    run("docker", line.split(" "), { ...options, cwd: main, env: trial.env });
  const door = (line: string): Promise<unknown> =>
    trial.bosn(["docker", ...line.split(" ")], { ...options, cwd: linked });
  const row = (name: string, ours: number[], theirs: number[]): Cells => [
    name,
    formatMs(median(ours)),
    formatMs(median(theirs)),
    formatRatio(median(ours) / median(theirs)),
  ];

  const rows: Cells[] = [];
  for (const line of ["compose up -d", "compose up --wait", "compose up --build --wait"]) {
    progress(line);
    const [ours, theirs]: [number[], number[]] = [[], []];
    for (let round = 0; round <= ROUNDS; round++) {
      for (const [call, times] of [[door, ours], [direct, theirs]] as const) {
        const ms = await timed(() => call(line));
        if (round > 0) times.push(ms);
        await call("compose down");
      }
    }
    rows.push(row(line, ours, theirs));
  }

  progress("seeding");
  const shell = (line: string): Promise<unknown> =>
    engine.docker(
      ["run", "--rm", "-v", "shop-data:/from", "-v", "copy:/to", engine.baseImage, "sh", "-c", line],
      options,
    );
  await direct("compose create");
  await shell(`for n in $(seq 256); do head -c ${GIB / 256} /dev/urandom >/from/$n; done; sync`);
  const [seeded, copied]: [number[], number[]] = [[], []];
  Deno.writeTextFileSync(`${main}/bosn.toml`, `${manifest}seed = ["data"]\n`);
  for (let round = 0; round < 3; round++) {
    const cwd = `${trial.root}/seeded${round}`;
    await run("git", ["worktree", "add", "-q", cwd], { cwd: main });
    Deno.copyFileSync(`${main}/bosn.toml`, `${cwd}/bosn.toml`);
    seeded.push(await timed(() => trial.bosn(["docker", "compose", "create", "db"], { ...options, cwd })));
    await trial.bosn(["done"], { cwd });
    copied.push(await timed(() => shell("cp -a /from/. /to")));
    await engine.docker(["volume", "rm", "copy"]);
  }
  rows.push(row("compose create that seeds 1 GiB, beside cp -a", seeded, copied));
  return `worktrees (${await engineVersion(engine)})\n${table([["", "bosn", "direct", "ratio"], ...rows])}`;
}
