// What a pass costs beside a volume of many files, many containers and many workspaces, against the last release.
import { join } from "node:path";
import { MINUTE, systemClock } from "../src/base/clock.ts";
import { GIB } from "../src/base/units.ts";
import { engineCandidates } from "../src/engine/discovery.ts";
import { connectEngine } from "../src/engine/engine.ts";
import { createdLabel, labelsOf } from "../src/model/labels.ts";
import { currentHost } from "../src/base/platform/host.ts";
import { startPrivateEngine } from "../tools/engine/mod.ts";
import { FORMAT_1, unpackRelease } from "../tools/released.ts";
import { BOSN, IGNORE_FREE_SPACE, Trial } from "../tools/trial.ts";
import { type Cells, engineVersion, formatMs, formatRatio, progress, table } from "./support/report.ts";
import { NO_RESOURCE_CEILING } from "./support/seed_volumes.ts";
import { interleave, timed } from "./support/timing.ts";

const FULL = { files: 300_000, containers: 500, workspaces: 200 };
const ROUNDS = 3;
const CALLS_AT_ONCE = 4;

export async function scaleBenchmark(): Promise<string> {
  await using engine = await startPrivateEngine({ diskBytes: 8 * GIB });
  await using trial = await Trial.start(
    engine,
    `${IGNORE_FREE_SPACE}${NO_RESOURCE_CEILING}maintenance_interval = "1d"`,
  );
  await trial.bosn(["gc"]);
  // The earlier release gets the same registry id, so that both take the same objects for their own.
  const earlier = { program: await unpackRelease(FORMAT_1, trial.write("release", { ".keep": "" })), state: "earlier" };
  const now = { program: BOSN, state: "state" };
  trial.write(earlier.state, { "bosn.id": trial.registryId });
  const bosn = ({ program, state }: typeof now, ...args: string[]): Promise<unknown> =>
    trial.run(program, args, { env: { BOSN_STATE_DIR: join(trial.root, state) }, timeoutMs: 3 * MINUTE });
  await using _earlier = { [Symbol.asyncDispose]: async () => void await bosn(earlier, "__daemon", "--stop") };
  const { objects, api } = await connectEngine(engineCandidates({ ...currentHost(), env: trial.env }), MINUTE);
  const imageId = (await objects.image(engine.baseImage))?.id ?? "";
  const labels = (kind: string, workspace: number, scope: string): Record<string, string> =>
    labelsOf({
      ...{ registry: trial.registryId, kind, scope, stack: "(door)", created: createdLabel(Date.now()) },
      generation: kind === "container" ? imageId : "nonce",
      workspace: trial.write(`workspaces/${workspace}`, { ".keep": "" }),
    });
  await objects.createVolume("large", labels("volume", 0, "door-kept"));

  const rows: Cells[] = [];
  for (const [from, to] of [[0, 0.1], [0.1, 1]] as const) {
    progress(`growing to ${to * FULL.files} files and ${to * FULL.containers} containers`);
    const fill = `cd /v; for n in $(seq ${from * FULL.files / 1000 + 1} ${
      to * FULL.files / 1000
    }); do mkdir $n; (cd $n; seq 1000 | xargs touch); done`;
    await engine.docker(["run", "--rm", "--volume=large:/v", engine.baseImage, "sh", "-c", fill], {
      timeoutMs: 3 * MINUTE,
    });
    let next = from * FULL.containers;
    await Promise.all(Array.from({ length: CALLS_AT_ONCE }, async () => {
      for (let index = next++; index < to * FULL.containers; index = next++) {
        const Labels = labels("container", index % (to * FULL.workspaces), "door-kept");
        await api.call({ method: "POST", path: "/containers/create", json: { Image: imageId, Labels } });
      }
    }));
    const pass = (release: typeof now): Promise<number> => timed(() => bosn(release, "gc", "--apply"));
    await pass(earlier).then(() => pass(now));
    const idle = await interleave(ROUNDS, { earlier: () => pass(earlier), now: () => pass(now) });

    const firstEviction = async (release: typeof now): Promise<number> => {
      await objects.createVolume("old", labels("volume", 0, "stack"));
      await engine.docker(["run", "--rm", "--volume=old:/v", engine.baseImage, "cp", "/bin/busybox", "/v"]);
      await pass(release);
      // A use makes the large volume due for measuring.
      await bosn(release, "docker", "run", "--rm", "--volume=large:/v", engine.baseImage, "true");
      const pressed = bosn(release, "gc", "--apply", "--shared-cache-ceiling=1");
      const ms = await timed(async () => {
        while (await objects.volume("old")) await systemClock.sleep(10);
      });
      await pressed;
      return ms;
    };
    const eviction = await interleave(1, { earlier: () => firstEviction(earlier), now: () => firstEviction(now) });
    const size = `${to * FULL.files} files, ${to * FULL.containers} containers, ${to * FULL.workspaces} workspaces`;
    for (const [name, times] of [["idle pass", idle], ["pressure to first eviction", eviction]] as const) {
      rows.push([name, size, formatMs(times.earlier), formatMs(times.now), formatRatio(times.now / times.earlier)]);
    }
  }
  return `scale (${await engineVersion(engine)})\n${table([["", "", "bosn 0.1", "now", "ratio"], ...rows])}`;
}
