// The request that starts a build. Field numbers are those of BuildKit's control.proto and ops.proto.
import { sha256 } from "../../base/hash.ts";
import type { BuildRequest } from "../build.ts";
import { uploadUrl } from "./session.ts";
import { Fields, mapOf, message } from "./wire.ts";

/**
 * How the context and the Dockerfile reach the frontend. "inputs" lets us name every step, but a `# syntax=` image
 * has to declare that it takes them; "options" leaves the fetching to the frontend.
 */
export type Route = "inputs" | "options";

export interface Solve {
  readonly request: Uint8Array;
  readonly contextUrl: string;
  readonly dockerfileUrl: string;
  /** The id of the step that receives the context. */
  readonly uploadStep: string;
}

/** A node of BuildKit's build graph. */
interface Operation {
  readonly encoded: Uint8Array;
  readonly digest: string;
  readonly name: string;
}

const ARCHIVE = "context.tar";
const EXPORTER = "moby";
const NONE = -1;

/**
 * The Dockerfile and the context are uploaded separately, so `COPY .` cannot see the Dockerfile. Their URLs and step
 * names include the build id, because BuildKit describes its cache records by them.
 */
export function planSolve(
  id: string,
  build: BuildRequest,
  route: Route,
  pins: Readonly<Record<string, string>>,
): Solve {
  const { buildId, tag, target, platform, labels, buildArgs } = build;
  const contextUrl = uploadUrl(`/${buildId}/context`);
  const dockerfileUrl = uploadUrl(`/${buildId}/dockerfile`);
  const archive = download(contextUrl, ARCHIVE, `[internal] send context ${buildId}`);
  const inputs = {
    context: definition([archive], unpack(archive, `[internal] unpack context ${buildId}`)),
    dockerfile: definition([], download(dockerfileUrl, "Dockerfile", `[internal] send Dockerfile ${buildId}`)),
  };
  const options = {
    // By default the containerd store asks the registry first, and would build on an image that the digest never saw.
    "image-resolve-mode": "local",
    ...pins,
    ...(route === "options" ? { context: contextUrl, dockerfilekey: buildId } : {}),
    ...(target ? { target } : {}),
    ...(platform ? { platform } : {}),
    ...prefixed("label:", labels),
    ...prefixed("build-arg:", buildArgs),
  };
  const exported = mapOf({ name: tag });
  const request = message({
    1: id, // Ref
    3: EXPORTER, // Exporter and ExporterAttrs, for engines that predate Exporters
    4: exported,
    5: id, // Session
    6: "dockerfile.v0", // Frontend
    7: mapOf(options), // FrontendAttrs
    8: message({}), // Cache, which must be present
    10: route === "inputs" ? mapOf(inputs) : [], // FrontendInputs
    11: true, // Internal: no entry in the build history, which takes room that no prune gives back
    13: message({ 1: EXPORTER, 2: exported }), // Exporters
  });
  return { request, contextUrl, dockerfileUrl, uploadStep: archive.digest };
}

export function imageIdOf(solveResponse: Uint8Array): string | undefined {
  return new Fields(solveResponse).messages(1).find((entry) => entry.text(1) === "containerimage.digest")?.text(2);
}

function prefixed(prefix: string, values: Readonly<Record<string, string>>): Record<string, string> {
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [prefix + key, value]));
}

function operation(name: string, encoded: Uint8Array): Operation {
  return { encoded, digest: `sha256:${sha256(encoded)}`, name };
}

function download(url: string, filename: string, name: string): Operation {
  const source = message({ 1: url, 2: mapOf({ "http.filename": filename }) });
  return operation(name, message({ 3: source }));
}

function unpack(archive: Operation, name: string): Operation {
  // From, to, no change of mode, unpack, no change of times.
  const copy = message({ 1: `/${ARCHIVE}`, 2: "/", 4: NONE, 7: true, 11: NONE });
  // Onto nothing, from the first input, to the first output.
  const action = message({ 1: NONE, 4: copy });
  return operation(name, message({ 1: message({ 1: archive.digest }), 4: message({ 2: action }) }));
}

function definition(dependencies: readonly Operation[], result: Operation): Uint8Array {
  const operations = [...dependencies, result];
  const terminal = message({ 1: message({ 1: result.digest }) });
  const names = operations.map(({ digest, name }) => [digest, message({ 2: mapOf({ "llb.customname": name }) })]);
  return message({ 1: [...operations.map(({ encoded }) => encoded), terminal], 2: mapOf(Object.fromEntries(names)) });
}
