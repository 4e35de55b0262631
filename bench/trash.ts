// Archiving and restoring a volume, beside `tar` and the same compressor in a container.
import { MINUTE } from "../src/base/clock.ts";
import { formatBytes, GIB } from "../src/base/units.ts";
import { startPrivateEngine } from "../tools/engine/mod.ts";
import { Trial } from "../tools/trial.ts";
import { memoryOf, resetPeak } from "./support/process_memory.ts";
import { type Cells, engineVersion, formatMs, formatRatio, progress, table } from "./support/report.ts";
import { timed } from "./support/timing.ts";

/** Programs, which compress to about half, as a database does. */
const FILLS = {
  "1 GiB": `for n in $(seq 64); do while cat /bin/busybox; do :; done | head -c ${GIB / 64} >/v/$n; done`,
  "100,000 small files": "for n in $(seq 100); do mkdir /v/$n; for f in $(seq 1000); do echo $f >/v/$n/$f; done; done",
};

export async function trashBenchmark(): Promise<string> {
  await using engine = await startPrivateEngine();
  await using trial = await Trial.start(engine);
  await trial.bosn(["docker", "version"]);
  const options = { timeoutMs: 5 * MINUTE };
  // The host's own gzip, since busybox's is slower.
  const mounts = [
    "data:/v",
    `${trial.root}:/out`,
    ...["/usr/bin/gzip", "/lib", "/lib64"].map((path) => `${path}:${path}:ro`),
  ];
  const shell = async (line: string): Promise<string> =>
    (await engine.docker([
      "run",
      "--rm",
      ...mounts.map((mount) => `--volume=${mount}`),
      engine.baseImage,
      "sh",
      "-c",
      line,
    ], options)).stdout;
  const rows: Cells[] = [];
  for (const [name, fill] of Object.entries(FILLS)) {
    progress(name);
    await shell(fill);
    const checksum = (): Promise<string> => shell("cd /v; find . -type f | sort | xargs cat | md5sum");
    const before = await checksum();
    const idle = resetPeak(trial.daemonPid);
    const archive = await timed(() => trial.bosn(["docker", "volume", "rm", "data"], options));
    const restore = await timed(() => trial.bosn(["restore", "data"], options));
    const peak = memoryOf(trial.daemonPid, "VmHWM");
    if (await checksum() !== before) throw new Error(`${name} did not come back`);
    const remove = (): Promise<unknown> => engine.docker(["volume", "rm", "data"], options);
    const pack = await timed(() => shell("tar c -C /v . | /usr/bin/gzip -1 >/out/plain.gz").then(remove));
    const unpack = await timed(() => shell("/usr/bin/gzip -d </out/plain.gz | tar x -C /v"));
    await remove();
    rows.push(
      [
        `archive ${name}`,
        formatMs(archive),
        formatMs(pack),
        formatRatio(archive / pack),
        `+${formatBytes(peak - idle)}`,
      ],
      [`restore ${name}`, formatMs(restore), formatMs(unpack), formatRatio(restore / unpack)],
    );
  }
  return `trash (${await engineVersion(engine)})\n${
    table([["", "bosn", "tar and gzip", "ratio", "daemon's memory"], ...rows])
  }`;
}
