// Builds with Podman's Buildah, through POST /build.
import { packTar } from "modern-tar";
import * as v from "valibot";
import { BosnError } from "../../base/errors.ts";
import { decode, encode, printable, randomHex } from "../../base/text.ts";
import type { Labels } from "../../model/labels.ts";
import { type EngineApi, EngineRefusal } from "../api.ts";
import type { BuildContext, BuildRequest } from "../build.ts";
import { readEngineInfo } from "../engine.ts";
import { jsonLines } from "../json_lines.ts";
import { startCanceller } from "./build_canceller.ts";
import { BuildahOutput } from "./buildah_output.ts";
import { PodmanObjects, qualifiedTag } from "./objects.ts";
import { isBefore, type PodmanVersion } from "./version.ts";

/** The Dockerfile travels inside the context under this name, and is hidden from COPY. */
const DOCKERFILE = ".bosn-build.Dockerfile";
const TAR_BLOCK_BYTES = 512;
const LONGEST_QUOTE = 500;

const Frame = v.object({
  stream: v.nullish(v.string(), ""),
  aux: v.nullish(v.object({ ID: v.optional(v.string()) })),
  error: v.nullish(v.string()),
});

/**
 * The Dockerfile up to the end of the target stage, then the labels. Given as parameters, they are lost when Podman 4
 * has the target cached, and Podman 5 expands the variables in them.
 */
export function labelledDockerfile(
  { dockerfile, linesToTarget }: Omit<BuildContext, "chunks">,
  labels: Labels,
): string {
  const quoted = (value: string): string => `'${value.replaceAll("\n", " ").replaceAll("'", `'"'"'`)}'`;
  const pairs = Object.entries(labels).map(([name, value]) => `${name}=${quoted(value)}`);
  const lines = decode(dockerfile).split("\n").slice(0, linesToTarget);
  return [...lines, ...pairs.length > 0 ? [`LABEL ${pairs.join(" ")}`] : [], ""].join("\n");
}

/** Buildah has taken a step from its cache although what the step mounts, or its heredoc, had changed. */
export function cacheMayBeStale(version: PodmanVersion, dockerfile: string): boolean {
  const mounts = dockerfile.match(/--mount=\S+/g) ?? [];
  const types = mounts.map((mount) => /\btype=(\w+)/.exec(mount)?.[1]);
  // A mount that is a bind only by default is missed by Podman 5.8 too.
  if (types.includes(undefined)) return true;
  return isBefore(version, 5, 8) && (types.includes("bind") || /<<-?["']?\w/.test(dockerfile));
}

/** Gives the image's id. */
export async function runPodmanBuild(api: EngineApi, version: PodmanVersion, request: BuildRequest): Promise<string> {
  const { context, buildId, signal, onEvent } = request;
  const dockerfile = labelledDockerfile(context, request.labels);
  const nocache = cacheMayBeStale(version, dockerfile);
  if (nocache) {
    onEvent({ type: "note", text: "not using the cache: this Podman misses changes to mounts and heredocs" });
  }
  const runs = /^\s*RUN\s/im.test(dockerfile);
  await using canceller = runs
    ? await startCanceller(api, `${buildId}-${randomHex(4)}`, context.baseImageIds ?? [])
    : undefined;
  const output = new BuildahOutput(Date.now);
  let imageId: string | undefined;
  let complaint: string | undefined;
  try {
    using reply = await api.open({
      method: "POST",
      path: "/build",
      query: {
        t: qualifiedTag(request.tag),
        dockerfile: DOCKERFILE,
        // This also keeps Podman from applying an ignore file to a context that is already filtered.
        excludes: JSON.stringify([DOCKERFILE]),
        buildargs: JSON.stringify(request.buildArgs),
        platform: request.platform,
        skipunusedstages: "true",
        identitylabel: "false",
        forcerm: "true",
        nocache: String(nocache),
        nsoptions: canceller && JSON.stringify([{ Name: "pid", Path: canceller.namespace }]),
      },
      headers: { "Content-Type": "application/x-tar" },
      body: withDockerfile(dockerfile, request),
      timeoutMs: Infinity,
      signal,
    });
    for await (const frame of jsonLines(reply.chunks(), Frame)) {
      output.read(frame.stream).forEach((event) => onEvent(event));
      imageId = frame.aux?.ID ?? imageId;
      complaint = frame.error ?? complaint;
    }
  } catch (error) {
    if (!(error instanceof EngineRefusal)) {
      output.end("cancelled").forEach((event) => onEvent(event));
      throw error;
    }
    complaint = error.detail;
  }
  const objects = new PodmanObjects(api, await readEngineInfo(api));
  const image = complaint === undefined && imageId ? await objects.image(imageId) : undefined;
  output.end(image ? "done" : "failed").forEach((event) => onEvent(event));
  if (!image) throw failure(complaint ?? "the builder made no image", output);
  await objects.requireLabels(image, request);
  return image.id;
}

async function* withDockerfile(text: string, { context, onEvent }: BuildRequest): AsyncGenerator<Uint8Array> {
  const body = encode(text);
  const archive = await packTar([{ header: { name: DOCKERFILE, size: body.length, mtime: new Date(0) }, body }]);
  // Without the blocks that end it, the context's entries go on in the same archive.
  yield archive.subarray(0, TAR_BLOCK_BYTES * (1 + Math.ceil(body.length / TAR_BLOCK_BYTES)));
  for await (const chunk of context.chunks) {
    yield chunk;
    onEvent({ type: "activity" });
  }
}

function failure(complaint: string, { current }: BuildahOutput): BosnError {
  const cause = `The build failed: ${complaint.replace(/^(error )?building at STEP ".*": /s, "").trim()}`;
  const lines = current ? [cause, current.name, ...current.lastLines.map((line) => `  ${line}`)] : [cause];
  return new BosnError(
    "build.failed",
    lines.map((line) => printable(line).slice(0, LONGEST_QUOTE)).join("\n  "),
    `Fix ${current ? "that step" : "the Dockerfile"}, then run the command again.`,
  );
}
