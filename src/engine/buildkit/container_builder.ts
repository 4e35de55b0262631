// Talks to a buildx builder that runs in a container of its own, through the same exec that buildx uses.
import { onAbort } from "../../base/abort.ts";
import { MINUTE } from "../../base/clock.ts";
import { BosnError, messageOf } from "../../base/errors.ts";
import type { EngineApi } from "../api.ts";
import { Exec } from "../exec.ts";
import { type CacheRecord, recordOf } from "./cache_records.ts";
import { grpcClient } from "./grpc.ts";
import { Fields, message } from "./wire.ts";

/** A builder that is stuck must not hold up a pass for long. A prune that takes longer goes on at the next pass. */
const ANSWERS_WITHIN_MS = 2 * MINUTE;

/** Makes one call of BuildKit's Control service, and returns the messages of its answer. */
export async function askBuilder(
  api: EngineApi,
  containerId: string,
  method: "DiskUsage" | "Prune",
  request: Parameters<typeof message>[0],
): Promise<Uint8Array[]> {
  using exec = await Exec.start(api, containerId, { argv: ["buildctl", "dial-stdio"], user: "" });
  const hangUp = (): void => exec[Symbol.dispose]();
  using _limit = onAbort(AbortSignal.timeout(ANSWERS_WITHIN_MS), hangUp);
  const some = async (): Promise<Uint8Array | null> => {
    const part = await exec.read();
    return part?.stream === "stderr" ? await some() : part?.bytes ?? null;
  };
  const write = (bytes: Uint8Array): Promise<number> => exec.write(bytes).then(() => bytes.length);
  using control = grpcClient({ reader: { some }, socket: { write }, [Symbol.dispose]: hangUp });
  try {
    return await Array.fromAsync(control.call(`/moby.buildkit.v1.Control/${method}`, message(request)));
  } catch (error) {
    throw new BosnError(
      "engine.refused",
      `A buildx builder did not answer: ${messageOf(error)}`,
      "Check `docker buildx ls`.",
    );
  }
}

export async function listBuilderRecords(api: EngineApi, containerId: string): Promise<CacheRecord[]> {
  return (await askBuilder(api, containerId, "DiskUsage", {})).flatMap((one) =>
    new Fields(one).messages(1).map(recordOf)
  );
}
