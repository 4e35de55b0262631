// Drives BuildKit through the engine's /grpc endpoint, as `docker buildx` does. POST /build cannot keep the Dockerfile
// out of an uploaded context, nor hold the containerd store to local images.
import { SECOND, systemClock } from "../base/clock.ts";
import { BosnError, messageOf } from "../base/errors.ts";
import { printable, randomHex } from "../base/text.ts";
import { describeAddress } from "../platform/socket.ts";
import { type EngineApi, EngineRefusal } from "./api.ts";
import type { BuildRequest } from "./build.ts";
import { type GrpcClient, grpcClient, GrpcError, UPGRADE_HEADERS } from "./buildkit_grpc.ts";
import { openSession } from "./buildkit_session.ts";
import { imageIdOf, planSolve } from "./buildkit_solve.ts";
import { type FailedStep, StatusReader } from "./buildkit_status.ts";
import { message } from "./buildkit_wire.ts";

const CONTROL = "/moby.buildkit.v1.Control";
/** How long the last output may trail the result. */
const STATUS_GRACE_MS = 3 * SECOND;
const PROGRESS_INTERVAL_MS = 100;
const LONGEST_QUOTE = 500;

/** Gives the image's id. */
export async function runBuild(api: EngineApi, request: BuildRequest): Promise<string> {
  const stop = new AbortController();
  const signal = AbortSignal.any([request.signal, stop.signal]);
  const id = randomHex(16);
  const solve = planSolve(id, request);
  const status = new StatusReader();
  try {
    const uploads = new Map<string, () => AsyncIterable<Uint8Array> | Iterable<Uint8Array>>([
      [solve.dockerfileUrl, () => [request.context.dockerfile]],
      [solve.contextUrl, () => sendContext(request, solve.uploadStep, stop)],
    ]);
    using _session = await openSession(api, { id, uploads, host: request.host, signal });
    // The signal closes this connection, which is what makes the engine stop the build.
    using control = grpcClient(await api.open({ method: "POST", path: "/grpc", headers: UPGRADE_HEADERS, signal }));
    const result = Array.fromAsync(control.call(`${CONTROL}/Solve`, solve.request));
    const watching = watch(control, id, status, request).catch(() => {}).finally(() => stopWaiting.abort());
    const stopWaiting = new AbortController();
    await Promise.allSettled([result]);
    await Promise.race([watching, systemClock.sleep(STATUS_GRACE_MS, stopWaiting.signal)]);
    status.flush().forEach((event) => request.onEvent(event));
    const imageId = (await result).map(imageIdOf).at(0);
    signal.throwIfAborted();
    if (imageId) return imageId;
    throw new GrpcError("the builder made no image");
  } catch (error) {
    signal.throwIfAborted();
    throw explain(error, status.failedStep(), api);
  } finally {
    stop.abort();
  }
}

async function watch(control: GrpcClient, id: string, status: StatusReader, { onEvent }: BuildRequest): Promise<void> {
  for await (const update of control.call(`${CONTROL}/Status`, message({ 1: id }))) {
    for (const event of status.read(update)) onEvent(event);
  }
}

/** A tar that fails is stopped twice over: the build is cancelled, and the upload ends with an error status. */
async function* sendContext(request: BuildRequest, step: string, stop: AbortController): AsyncGenerator<Uint8Array> {
  let [current, reportedAt] = [0, 0];
  try {
    for await (const chunk of request.context.chunks) {
      yield chunk;
      current += chunk.length;
      if (performance.now() - reportedAt < PROGRESS_INTERVAL_MS || stop.signal.aborted) continue;
      reportedAt = performance.now();
      request.onEvent({ type: "progress", step, action: "sending", current });
    }
  } catch (error) {
    stop.abort(error);
    throw error;
  }
}

function explain(error: unknown, step: FailedStep | undefined, api: EngineApi): BosnError {
  if (error instanceof EngineRefusal && error.status === 404) {
    return new BosnError(
      "engine.unsupported",
      `The engine at ${describeAddress(api.address)} does not offer BuildKit.`,
      "Use Docker 20.10 or later, or build the image yourself and name it in the manifest.",
      error,
    );
  }
  if (error instanceof BosnError) return error;
  if (step) {
    const lines = [`The build failed: ${step.error}`, step.name, ...step.lastLines.map((line) => `  ${line}`)];
    return new BosnError("build.failed", lines.map(quote).join("\n"), "Mend that step, then run the command again.");
  }
  if (error instanceof GrpcError) {
    return new BosnError(
      "build.failed",
      quote(`The build failed: ${error.message}`),
      "Mend the Dockerfile, then run the command again.",
    );
  }
  return new BosnError(
    "engine.unreachable",
    `Lost the engine at ${describeAddress(api.address)} during the build: ${messageOf(error)}`,
    "Check it with `docker info`, then try again.",
    error,
  );
}

/** Keeps both ends of a long line: a step's error has the command at one and the exit code at the other. */
function quote(line: string): string {
  // deno-lint-ignore no-control-regex
  const text = printable(line.replace(/\x1b\[[0-9;]*[mK]/g, ""));
  return text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE / 2)}…${text.slice(-LONGEST_QUOTE / 2)}` : text;
}
