// Drives BuildKit through the engine's /grpc endpoint, as `docker buildx` does. POST /build cannot keep the Dockerfile
// out of an uploaded context, nor hold the containerd store to local images.
import { SECOND, systemClock } from "../../base/clock.ts";
import { BosnError, hasCode, messageOf } from "../../base/errors.ts";
import { printable, randomHex } from "../../base/text.ts";
import { describeAddress } from "../../base/platform/socket.ts";
import { type EngineApi, EngineRefusal } from "../api.ts";
import type { BuildRequest } from "../build.ts";
import { pinFrontend } from "./frontend.ts";
import { type GrpcClient, grpcClient, GrpcError, UPGRADE_HEADERS } from "./grpc.ts";
import { openSession } from "./session.ts";
import { imageIdOf, planSolve, type Route } from "./solve.ts";
import { type FailedStep, StatusReader } from "./status.ts";
import { message } from "./wire.ts";

const CONTROL = "/moby.buildkit.v1.Control";
/** How long the last output may trail the result. */
const STATUS_GRACE_MS = 3 * SECOND;
const PROGRESS_INTERVAL_MS = 100;
const LONGEST_QUOTE = 500;
const INPUTS_REFUSED = "unsupported frontend capability moby.buildkit.frontend.inputs";
/** A frontend that was built here, not pulled, cannot be named by digest. */
const PIN_REFUSED = /^\[context \S+\] load metadata for /m;

/** Gives the image's id. */
export async function runBuild(api: EngineApi, request: BuildRequest): Promise<string> {
  let route: Route = "inputs";
  let pins = await pinFrontend(api, request);
  // Both refusals come before any instruction has run.
  for (;;) {
    try {
      return await attempt(api, request, route, pins);
    } catch (error) {
      if (!hasCode(error, "build.failed")) throw error;
      if (route === "inputs" && error.message.endsWith(INPUTS_REFUSED)) route = "options";
      else if (Object.keys(pins).length > 0 && PIN_REFUSED.test(error.message)) pins = {};
      else throw error;
    }
  }
}

async function attempt(
  api: EngineApi,
  request: BuildRequest,
  route: Route,
  pins: Readonly<Record<string, string>>,
): Promise<string> {
  const { host, context: { dockerfile } } = request;
  const stop = new AbortController();
  const signal = AbortSignal.any([request.signal, stop.signal]);
  const id = randomHex(16);
  const solve = planSolve(id, request, route, pins);
  const status = new StatusReader();
  try {
    const uploads = new Map<string, () => AsyncIterable<Uint8Array> | Iterable<Uint8Array>>([
      [solve.dockerfileUrl, () => [dockerfile]],
      [solve.contextUrl, () => sendContext(request, solve.uploadStep, stop)],
    ]);
    using _session = await openSession(api, { id, uploads, dockerfile, host, signal });
    // The signal closes these connections, which is what makes the engine stop the build.
    const connect = async (): Promise<GrpcClient> =>
      grpcClient(await api.open({ method: "POST", path: "/grpc", headers: UPGRADE_HEADERS, signal }));
    using control = await connect();
    // An error quotes the Dockerfile in a trailer, and node:http2 drops a connection over one above 64 KiB.
    using observer = await connect();
    const result = Array.fromAsync(control.call(`${CONTROL}/Solve`, solve.request));
    const watched = new AbortController();
    // The result tells of any failure; the status only describes it.
    watch(observer, id, status, request).catch(() => {}).finally(() => watched.abort());
    await Promise.allSettled([result]);
    await systemClock.sleep(STATUS_GRACE_MS, watched.signal);
    status.flush().forEach((event) => request.onEvent(event));
    const imageId = (await result).map(imageIdOf).at(0);
    signal.throwIfAborted();
    if (imageId) return imageId;
    throw new GrpcError("the builder made no image");
  } catch (error) {
    signal.throwIfAborted();
    throw await explain(error, status.failedStep(), api);
  } finally {
    stop.abort();
  }
}

async function watch(control: GrpcClient, id: string, status: StatusReader, { onEvent }: BuildRequest): Promise<void> {
  for await (const update of control.call(`${CONTROL}/Status`, message({ 1: id }))) {
    for (const event of status.read(update)) onEvent(event);
  }
}

/** If reading the context fails, the build is cancelled and the upload also ends with an error status. */
async function* sendContext(request: BuildRequest, step: string, stop: AbortController): AsyncGenerator<Uint8Array> {
  let current = 0;
  let reportedAt = 0;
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

async function explain(error: unknown, step: FailedStep | undefined, api: EngineApi): Promise<BosnError> {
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
    return new BosnError("build.failed", lines.map(quote).join("\n  "), "Fix that step, then run the command again.");
  }
  if (error instanceof GrpcError) {
    return new BosnError(
      "build.failed",
      quote(`The build failed: ${error.message}`),
      "Fix the Dockerfile, then run the command again.",
    );
  }
  if (await api.call({ method: "GET", path: "/_ping" }).then(() => true, () => false)) {
    return new BosnError(
      "build.failed",
      "The build failed, and the builder's explanation did not arrive, as happens with a very long Dockerfile.",
      "Run `docker build` on the Dockerfile to see it.",
      error,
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
