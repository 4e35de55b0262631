// BuildKit's cache records, as BuildKit lists them.
import { MINUTE } from "../../base/clock.ts";
import { BosnError, messageOf } from "../../base/errors.ts";
import type { EngineApi } from "../api.ts";
import { retryListing } from "../retry.ts";
import type { Fields } from "./wire.ts";

export interface CacheRecord {
  /** Changes, along with `createdAt`, while a result that nothing is built on yet is in use. */
  readonly id: string;
  readonly type: string;
  readonly description: string;
  readonly parents: readonly string[];
  readonly bytes: number;
  readonly mutable: boolean;
  readonly inUse: boolean;
  /** Some image has this layer. */
  readonly shared: boolean;
  /** By the engine's clock. */
  readonly createdAt: number;
  readonly lastUsedAt: number;
  /** Rises when the last build that holds it lets go. */
  readonly uses: number;
}

/** The engine may have to measure big trees. */
const TIMEOUT_MS = 10 * MINUTE;

/** Asks BuildKit itself, because `/system/df` on Docker 20.10 walks every volume first. Empty without BuildKit. */
export function listCacheRecords(api: EngineApi): Promise<CacheRecord[]> {
  return retryListing(() => askForRecords(api));
}

async function askForRecords(api: EngineApi): Promise<CacheRecord[]> {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), TIMEOUT_MS);
  try {
    // node:http2 is slow to load.
    const [grpc, wire] = await Promise.all([import("./grpc.ts"), import("./wire.ts")]);
    const headers = grpc.UPGRADE_HEADERS;
    using connection = await api.open({ method: "POST", path: "/grpc", headers, tolerate: [404], signal: stop.signal });
    if (connection.status === 404) return [];
    using control = grpc.grpcClient(connection);
    const answers = await Array.fromAsync(control.call("/moby.buildkit.v1.Control/DiskUsage", new Uint8Array()));
    return answers.flatMap((answer) => new wire.Fields(answer).messages(1).map(recordOf));
  } catch (error) {
    if (error instanceof BosnError) throw error;
    throw new BosnError(
      "engine.refused",
      `The engine did not list its build cache: ${messageOf(error)}`,
      "Check it with `docker system df`, then try again.",
      error,
    );
  } finally {
    clearTimeout(timer);
  }
}

/** Field numbers are those of UsageRecord in BuildKit's control.proto. */
export function recordOf(fields: Fields): CacheRecord {
  const createdAt = fields.time(6) ?? 0;
  return {
    id: fields.text(1),
    mutable: fields.number(2) !== 0,
    inUse: fields.number(3) !== 0,
    bytes: Math.max(0, fields.number(4)),
    parents: [...new Set([fields.text(5), ...fields.texts(12)])].filter((id) => id !== ""),
    createdAt,
    lastUsedAt: fields.time(7) ?? createdAt,
    uses: fields.number(8),
    description: fields.text(9),
    type: fields.text(10),
    shared: fields.number(11) !== 0,
  };
}
