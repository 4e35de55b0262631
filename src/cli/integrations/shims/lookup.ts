// Tells bosn's shims from real programs on PATH.
import { attempt } from "../../../base/errors.ts";
import { decode } from "../../../base/text.ts";
import { below, type Host } from "../../../base/platform/host.ts";
import { currentInstallation, isBosnExecutable } from "../../../base/platform/self.ts";

/** A shim is a few lines, and the real Docker CLI tens of megabytes. */
const LARGEST_SHIM_BYTES = 16 * 1024;

/** The same text as Python bosn wrote, so that its shims are replaced. */
export function markerOf(name: string): string {
  return `bosn-shim: ${name}`;
}

/** The file's text, if it is our shim of that name. */
export function readShim(path: string, name: string): string | undefined {
  const info = attempt(() => Deno.statSync(path));
  if (!info?.isFile || info.size > LARGEST_SHIM_BYTES) return undefined;
  const text = attempt(() => decode(Deno.readFileSync(path))) ?? "";
  return new RegExp(`${markerOf(name)}(?![\\w-])`).test(text) ? text : undefined;
}

/** Whether a program on PATH leads back to bosn. */
export function isShim(path: string, name: string): boolean {
  return readShim(path, name) !== undefined || isBosnExecutable(path, currentInstallation());
}

/** Every program of that name, in the order in which a shell would try them. */
export function programsOnPath(host: Host, name: string): string[] {
  const windows = host.os === "windows";
  const directories = (host.env.PATH ?? "").split(windows ? ";" : ":").filter(Boolean);
  const files = windows ? [`${name}.exe`, `${name}.cmd`] : [name];
  return directories.flatMap((directory) => files.map((file) => below(host, directory, file))).filter((path) => {
    const info = attempt(() => Deno.statSync(path));
    return info?.isFile && (windows || ((info.mode ?? 0) & 0o111) !== 0);
  });
}
