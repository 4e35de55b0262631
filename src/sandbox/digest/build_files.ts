// Reads the files that steer a build, and locates its context.

import { attempt, BosnError, type Code, messageOf } from "../../base/errors.ts";
import { decode } from "../../base/text.ts";
import { formatBytes } from "../../base/units.ts";
import type { BuildSource } from "../../config/manifest/stack.ts";
import { pathBelow } from "../../store/scope/workspace.ts";
import type { Request } from "./context.ts";
import { MOST_DOCKERFILE_BYTES, MOST_IGNORE_FILE_BYTES } from "./limits.ts";
import { refusal } from "./refusal.ts";

const LINE_FEED = 10;
const CARRIAGE_RETURN = 13;

/** Undefined if there is no such file. */
function readSmallFile(path: string, name: string, mostBytes: number, invalid: Code): Uint8Array | undefined {
  let bytes: Uint8Array;
  try {
    const { isFile, size } = Deno.statSync(path);
    if (!isFile) throw refusal(invalid, name, "it is not a regular file", "Replace it with a text file.");
    if (size > mostBytes) throw refusal(invalid, name, `it is larger than ${formatBytes(mostBytes)}`, "Shorten it.");
    bytes = Deno.readFileSync(path);
  } catch (error) {
    if (error instanceof BosnError) throw error;
    if (error instanceof Deno.errors.NotFound || error instanceof Deno.errors.NotADirectory) return undefined;
    throw new BosnError("context.unreadable", `Cannot read ${name}: ${messageOf(error)}`, "Make it readable.", error);
  }
  if (bytes.includes(0)) throw refusal(invalid, name, "it holds NUL bytes, so it is not text", "Save it as UTF-8.");
  if (bytes.includes(CARRIAGE_RETURN) && !bytes.includes(LINE_FEED)) {
    throw refusal(
      invalid,
      name,
      "its lines end in CR alone, so Docker reads it as one line",
      "Save it with LF endings.",
    );
  }
  return bytes;
}

export function readDockerfile({ dockerfile, dockerfilePath }: BuildSource): Uint8Array {
  const bytes = readSmallFile(dockerfilePath, dockerfile, MOST_DOCKERFILE_BYTES, "dockerfile.invalid");
  if (bytes) return bytes;
  const remedy = "Create it, or correct the stack's dockerfile key.";
  throw new BosnError("dockerfile.missing", `The Dockerfile ${dockerfilePath} does not exist`, remedy);
}

export function readIgnoreFile({ dockerfile, dockerfilePath, contextPath }: BuildSource): Request["ignoreFile"] {
  const candidates = [
    { name: `${dockerfile}.dockerignore`, path: `${dockerfilePath}.dockerignore` },
    { name: ".dockerignore", path: `${contextPath}/.dockerignore` },
  ];
  for (const { name, path } of candidates) {
    const bytes = readSmallFile(path, name, MOST_IGNORE_FILE_BYTES, "dockerignore.invalid");
    if (bytes) return { name, text: decode(bytes) };
  }
  return { name: ".dockerignore", text: "" };
}

/** The context's path with links resolved. */
export function locateContext({ contextPath }: BuildSource): string {
  let reason = "it is not a directory";
  try {
    if (Deno.statSync(contextPath).isDirectory) return Deno.realPathSync(contextPath);
  } catch (error) {
    reason = messageOf(error);
  }
  const message = `Cannot read the build context ${contextPath}: ${reason}`;
  throw new BosnError("context.unreadable", message, "Set the stack's context to a directory.");
}

/** Returns the paths that exist inside the context, made relative to the context. */
export function pathsInside(context: string, paths: readonly string[]): string[] {
  return paths.flatMap((path) => attempt(() => pathBelow(context, Deno.realPathSync(path))) || []);
}
