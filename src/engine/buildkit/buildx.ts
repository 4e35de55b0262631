// A build that needs secrets, an SSH agent, further contexts or a remote cache is run by buildx, which serves those.
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import * as v from "valibot";
import { onAbort } from "../../base/abort.ts";
import { attempt, BosnError } from "../../base/errors.ts";
import type { Environment } from "../../base/platform/host.ts";
import type { Address } from "../../base/platform/socket.ts";
import type { BuildRequest } from "../build.ts";
import { realDocker } from "../real_docker.ts";
import { StatusReader } from "./status.ts";
import { message } from "./wire.ts";

const text = v.optional(v.string(), "");
const STATUS = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    vertexes: v.nullish(
      v.array(v.object({
        digest: text,
        inputs: v.nullish(v.array(v.string()), []),
        name: text,
        cached: v.optional(v.boolean(), false),
        started: text,
        completed: text,
        error: text,
      })),
      [],
    ),
    logs: v.nullish(v.array(v.object({ vertex: text, stream: v.optional(v.number(), 1), data: text })), []),
  }),
);

function timestamp(written: string): Uint8Array[] {
  const [, whole = "", fraction = "", zone = ""] = /^(.*:\d\d)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)$/.exec(written) ?? [];
  return whole ? [message({ 1: Date.parse(whole + zone) / 1e3, 2: Number(fraction.padEnd(9, "0")) })] : [];
}

/** Back into the message that BuildKit sent, so that one reader serves both kinds of build. */
function statusResponse({ vertexes, logs }: v.InferOutput<typeof STATUS>): Uint8Array {
  return message({
    1: vertexes.map(({ digest, inputs, name, cached, started, completed, error }) =>
      message({ 1: digest, 2: inputs, 3: name, 4: cached, 5: timestamp(started), 6: timestamp(completed), 7: error })
    ),
    3: logs.map(({ vertex, stream, data }) => message({ 1: vertex, 3: stream, 4: Uint8Array.fromBase64(data) })),
  });
}

/**
 * Runs one build with the buildx program. `operands` name the Dockerfile, the context and all that is particular to
 * this kind of build.
 */
export async function runBuildx(address: Address, request: BuildRequest, operands: readonly string[]): Promise<void> {
  const { tag, labels, buildArgs, target, platform, host, signal, onEvent } = request;
  const { argv: [program = "", ...args], env } = realDocker(host, [
    ..."buildx build --builder=default --progress=rawjson --provenance=false".split(" "),
    `--tag=${tag}`,
    ...Object.entries(labels).map(([name, value]) => `--label=${name}=${value}`),
    ...Object.entries(buildArgs).map(([name, value]) => `--build-arg=${name}=${value}`),
    ...target ? [`--target=${target}`] : [],
    ...platform ? [`--platform=${platform}`] : [],
    ...operands,
  ]);
  const engine: Environment = address.transport === "unix"
    ? { DOCKER_HOST: `unix://${address.path}`, DOCKER_CONTEXT: "" }
    : {};
  const child = new Deno.Command(program, {
    args,
    env: { ...host.env, ...env, ...engine, BUILDX_GIT_INFO: "0" },
    clearEnv: true,
    stdin: "null",
    stdout: "null",
    stderr: "piped",
  }).spawn();
  using _ = onAbort(signal, () => attempt(() => child.kill("SIGTERM")));
  const status = new StatusReader();
  const said: string[] = [];
  for await (const line of createInterface({ input: Readable.from(child.stderr) })) {
    const parsed = v.safeParse(STATUS, line);
    if (parsed.success) status.read(statusResponse(parsed.output)).forEach(onEvent);
    else if (line.trim()) said.push(line);
  }
  status.flush().forEach(onEvent);
  if ((await child.status).success) return;
  signal.throwIfAborted();
  const step = status.failedStep();
  const lines = (step ? step.lastLines : said.slice(-5)).map((line) => `\n  | ${line}`).join("");
  throw new BosnError(
    "build.failed",
    step ? `${step.name} failed: ${step.error}${lines}` : `buildx failed.${lines}`,
    step
      ? "Fix that step."
      : "Fix what it names. `secrets`, `ssh`, `contexts` and `cache_from` need buildx 0.13 or later.",
  );
}
