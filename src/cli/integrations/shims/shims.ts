// Installs, inspects and removes the shims.
import { BosnError, messageOf } from "../../../base/errors.ts";
import { ifExists, replaceFile } from "../../../base/platform/files.ts";
import { below, type Host } from "../../../base/platform/host.ts";
import { currentInstallation } from "../../../base/platform/self.ts";
import { isShim, programsOnPath, readShim } from "./lookup.ts";
import { SHIM_NAMES, shimDirectory, type ShimName, shimText } from "./shim_text.ts";

export interface Shim {
  readonly name: ShimName;
  readonly path: string;
  /** An `outdated` one is ours, but is not what this installation would write. */
  readonly state: "installed" | "outdated" | "missing" | "foreign";
  /** Whether a shim is what PATH finds for the name. */
  readonly active: boolean;
}

export interface Shims {
  readonly directory: string;
  readonly shims: readonly Shim[];
}

interface Caller {
  readonly host: Host;
  absolute(path: string): string;
}

export function inspectShims(call: Caller): Shims {
  const { host } = call;
  const directory = call.absolute(shimDirectory(host));
  const shims = SHIM_NAMES.map((name): Shim => {
    const path = below(host, directory, name);
    const [first] = programsOnPath(host, name);
    return { name, path, state: stateOf(name, path), active: first !== undefined && isShim(first, name) };
  });
  return { directory, shims };
}

function stateOf(name: ShimName, path: string): Shim["state"] {
  const info = attempt(`read ${path}`, () => ifExists(() => Deno.lstatSync(path)));
  if (!info) return "missing";
  // We make no links, so one is the user's wherever it leads.
  const text = info.isFile ? readShim(path, name) : undefined;
  if (text === undefined) return "foreign";
  const runs = ((info.mode ?? 0) & 0o100) !== 0;
  return runs && text === shimText(name, currentInstallation()) ? "installed" : "outdated";
}

/** Installs nothing if any shim's path holds someone else's file. */
export function installShims(call: Caller): void {
  const { directory, shims } = inspectShims(call);
  const foreign = shims.filter(({ state }) => state === "foreign").map(({ path }) => path);
  if (foreign.length > 0) {
    throw new BosnError(
      "shims.conflict",
      `bosn did not write ${foreign.join(" or ")}, so no shim was installed.`,
      "Move what is there away, or set BOSN_SHIM_DIR to another directory.",
    );
  }
  for (const { name, path } of shims.filter(({ state }) => state !== "installed")) {
    attempt(`write ${path}`, () => {
      Deno.mkdirSync(directory, { recursive: true });
      // A shell may be reading the old one.
      replaceFile(path, shimText(name, currentInstallation()), 0o755);
    });
  }
}

/** Returns the paths that were removed. */
export function removeShims(call: Caller): string[] {
  const ours = inspectShims(call).shims.filter(({ state }) => state === "installed" || state === "outdated");
  for (const { path } of ours) attempt(`remove ${path}`, () => Deno.removeSync(path));
  return ours.map(({ path }) => path);
}

function attempt<T>(action: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    const next = "Check the directory's permissions, or set BOSN_SHIM_DIR to another.";
    throw new BosnError("shims.conflict", `Cannot ${action}: ${messageOf(error)}`, next, error);
  }
}
