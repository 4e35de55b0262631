// How Podman is recognised, and how its answers read in Docker's terms.
import { BosnError } from "../../base/errors.ts";

export interface PodmanVersion {
  readonly major: number;
  readonly minor: number;
}

export function isBefore(version: PodmanVersion, major: number, minor: number): boolean {
  return version.major < major || (version.major === major && version.minor < minor);
}

/** From the answer to a ping. Undefined for any other engine. */
export function podmanVersionOf(headers: ReadonlyMap<string, string>): PodmanVersion | undefined {
  const text = headers.get("libpod-api-version");
  if (text === undefined) return undefined;
  const [major = 0, minor = 0] = text.split(".").map((part) => parseInt(part) || 0);
  if (!isBefore({ major, minor }, 4, 3)) return { major, minor };
  throw new BosnError(
    "engine.unsupported",
    `Podman ${text} cannot remove an image without the untagged images below it, which may be someone else's.`,
    "Use Podman 4.3 or later.",
  );
}

const NOT_RUNNING = /only create exec sessions on running containers|container is stopped/;
const MISSING = /(no such container|container has already been removed|image not known)$/;
const CONFLICT = /(container state improper|name is already in use|network is being used|container is being removed)$/;

/** Podman answers 500 where Docker answers 404 or 409. */
export function inDockersTerms(status: number, detail: string): [status: number, detail: string] {
  if (status !== 500) return [status, detail];
  if (NOT_RUNNING.test(detail)) return [409, `the container is not running (${detail})`];
  if (MISSING.test(detail)) return [404, detail];
  return [CONFLICT.test(detail) ? 409 : status, detail];
}
