import { MINUTE } from "../../src/base/clock.ts";
import { engineCandidates } from "../../src/engine/discovery.ts";
import { connectEngine } from "../../src/engine/engine.ts";
import { createdLabel, labelsOf } from "../../src/model/labels.ts";
import { currentHost } from "../../src/base/platform/host.ts";
import type { Trial } from "../../tools/trial.ts";

const VOLUMES_PER_WORKSPACE = 5;
const CALLS_AT_ONCE = 8;

/** Under the default ceiling, a pass would evict what is being counted. */
export const NO_RESOURCE_CEILING = "resource_ceiling = 1000000\n";

/** Makes empty volumes with the trial's labels, numbered `from` up to `to`. Its next pass takes them in. */
export async function seedVolumes(trial: Trial, from: number, to: number): Promise<void> {
  const { objects } = await connectEngine(engineCandidates({ ...currentHost(), env: trial.env }), MINUTE);
  const marks = {
    registry: trial.registryId,
    kind: "volume",
    stack: "seeded",
    scope: "stack",
    generation: `sha256:${"0".repeat(64)}`,
    created: createdLabel(Date.now()),
  };
  let next = from;
  const createUntilDone = async (): Promise<void> => {
    for (let index = next++; index < to; index = next++) {
      const workspace = trial.write(`seeded/${Math.floor(index / VOLUMES_PER_WORKSPACE)}`, { "bosn.toml": "" });
      await objects.createVolume(`bosn-s-${trial.family}-${index}`, labelsOf({ ...marks, workspace }));
    }
  };
  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, createUntilDone));
}

/** Runs a real pass, and fails unless it decided on that many objects and removed none. */
export async function passKeeping(trial: Trial, count: number): Promise<void> {
  const { stdout } = await trial.bosn(["gc", "--apply", "--json"], { timeoutMs: 3 * MINUTE });
  const { result } = JSON.parse(stdout) as { result: { kept: number; removed: number } };
  if (result.kept < count || result.removed > 0) throw new Error(`A pass should have kept ${count} objects: ${stdout}`);
}
