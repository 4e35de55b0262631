// Removing, restoring and packing a volume, and the pause of a snapshot.

import { MINUTE, SECOND } from "../src/base/clock.ts";
import { formatBytes, GIB, MIB } from "../src/base/units.ts";
import { table } from "../src/cli/output.ts";
import { spaceAt } from "../src/base/platform/disk_space.ts";
import { type PrivateEngine, startPrivateEngine } from "../tools/engine/private_engine.ts";
import { run } from "../tools/engine/run.ts";
import { Trial } from "../tools/trial.ts";
import { memoryOf, resetPeak } from "./support/process_memory.ts";
import { type Cells, engineVersion, formatMs, formatRatio, progress } from "./support/report.ts";
import { timed } from "./support/timing.ts";

const COMPOSE = `name: shop
services: { db: { image: IMAGE, command: sleep 6000, stop_signal: KILL, network_mode: none, volumes: [data:/data] } }
volumes: { data: }`;
/** Programs, which compress to about half, as a database does. */
const ONE_GIB = `for n in $(seq 16); do head -c ${GIB / 16} ${Deno.execPath()} >$n; done`;
const FILLS = {
  "empty": "true",
  "4 GiB": `fallocate --length ${4 * GIB} large`,
  "300,000 files": "for n in $(seq 300); do mkdir $n; (cd $n; seq 1000 | xargs touch); done",
};
const OPTIONS = { timeoutMs: 5 * MINUTE };

interface Shop extends AsyncDisposable {
  readonly engine: PrivateEngine;
  readonly trial: Trial;
  bosn(line: string): Promise<{ stdout: string }>;
  /** Runs a line in the volume's directory, from the host. */
  inVolume(line: string): Promise<unknown>;
}

async function startShop(filesystem?: "xfs"): Promise<Shop> {
  await using held = new AsyncDisposableStack();
  const engine = held.use(await startPrivateEngine({ diskBytes: 6 * GIB, filesystem }));
  const trial = held.use(await Trial.start(engine));
  Deno.writeTextFileSync(`${trial.root}/compose.yaml`, COMPOSE.replace("IMAGE", engine.baseImage));
  const cleanup = held.move();
  return {
    engine,
    trial,
    bosn: (line) => trial.bosn(line.split(" "), { ...OPTIONS, cwd: trial.root }),
    inVolume: (line) => run("sh", ["-ec", line], { ...OPTIONS, cwd: `${engine.dataRoot}/volumes/shop_data/_data` }),
    [Symbol.asyncDispose]: () => cleanup.disposeAsync(),
  };
}

async function moveRows({ engine, bosn, inVolume }: Shop): Promise<Cells[]> {
  const rows: Cells[] = [];
  const ballast = `${engine.dataRoot}/ballast`;
  for (const [name, fill] of Object.entries(FILLS)) {
    progress(name);
    await bosn("docker compose up -d");
    await inVolume(`${fill}; sync -f .`);
    const free = (await spaceAt(engine.dataRoot))?.freeBytes ?? 0;
    await run("fallocate", ["--length", String(free - 100 * MIB), ballast]);
    const down = await timed(() => bosn("docker compose down -v"));
    const restore = await timed(() => bosn("restore shop_data"));
    rows.push([name, formatMs(down), formatMs(restore)]);
    await Deno.remove(ballast);
    await engine.docker(["volume", "rm", "shop_data"], OPTIONS);
  }
  return rows;
}

async function pauseRow({ engine, bosn, inVolume }: Shop, name: string): Promise<Cells> {
  progress(name);
  await bosn("docker compose up -d");
  await inVolume(`echo "while usleep 10000; do date >/data/busy; done" >write.sh; ${ONE_GIB}; sync -f .; sleep 2`);
  await bosn("docker compose exec -d db sh /data/write.sh");
  const paused = JSON.parse((await bosn("snapshot save --json")).stdout).paused_seconds * SECOND;
  await inVolume("sync -f .");
  const copy = await timed(() => inVolume(`cp -a --reflink=never . ${engine.dataRoot}/copy`));
  await run("rm", ["-rf", `${engine.dataRoot}/copy`]);
  return [name, formatMs(paused), `cp -a, ${formatMs(copy)}`, formatRatio(paused / copy)];
}

async function packRow({ trial, bosn, inVolume }: Shop): Promise<Cells> {
  progress("packing");
  await bosn("docker compose stop");
  const plain = await timed(() =>
    inVolume(`tar -c . | zstd -3 >${trial.root}/plain.zst; sync ${trial.root}/plain.zst`)
  );
  await bosn("docker compose down -v");
  const idle = resetPeak(trial.daemonPid);
  const pack = await timed(() => bosn("clean --apply"));
  const memory = formatBytes(memoryOf(trial.daemonPid, "VmHWM") - idle);
  const nothing = await timed(() => bosn("clean --apply"));
  return [
    `pack and verify 1 GiB, +${memory}`,
    formatMs(pack - nothing),
    `tar | zstd -3, ${formatMs(plain)}`,
    formatRatio((pack - nothing) / plain),
  ];
}

export async function trashBenchmark(): Promise<string> {
  const rows: Cells[] = [];
  {
    await using xfs = await startShop("xfs");
    rows.push(await pauseRow(xfs, "snapshot's pause, 1 GiB on XFS"));
  }
  await using shop = await startShop();
  const moves = await moveRows(shop);
  rows.push(await pauseRow(shop, "snapshot's pause, 1 GiB on ext4"), await packRow(shop));
  return [
    `trash (${await engineVersion(shop.engine)})`,
    table([["with 100 MiB free", "down -v", "restore"], ...moves]),
    table([["", "bosn", "baseline", "ratio"], ...rows]),
  ].join("\n");
}
