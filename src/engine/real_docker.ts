// Finds Docker's own programs, behind any shims of ours.
import { BosnError } from "../base/errors.ts";
import { decode } from "../base/text.ts";
import type { Host } from "../base/platform/host.ts";
import { currentInstallation, isBosnExecutable } from "../base/platform/self.ts";
import { configDirectory, SHIM_DEPTH } from "./client_variables.ts";

export interface RealProgram {
  readonly argv: readonly string[];
  /** For the child, so that neither it nor its plugins come back to us. */
  readonly env: Readonly<Record<string, string>>;
}

const FORWARDING = "BOSN_DOCKER_FORWARDING";
const SHIM_SIGNATURE = "bosn-shim:";
const PLUGIN_DIRECTORIES = ["/usr/local/lib", "/usr/local/libexec", "/usr/lib", "/usr/libexec"]
  .map((prefix) => `${prefix}/docker`);

function kindOf(path: string): "absent" | "shim" | "real" {
  try {
    const { isFile, mode } = Deno.statSync(path);
    if (!isFile || ((mode ?? 0) & 0o111) === 0) return "absent";
    if (isBosnExecutable(path, currentInstallation())) return "shim";
    using file = Deno.openSync(path);
    const start = new Uint8Array(1024);
    return decode(start.subarray(0, file.readSync(start) ?? 0)).includes(SHIM_SIGNATURE) ? "shim" : "real";
  } catch {
    return "absent";
  }
}

function find({ env }: Host, name: string): RealProgram | undefined {
  const directories = (env.PATH ?? "").split(":").filter(Boolean);
  const real = directories.find((directory) => kindOf(`${directory}/${name}`) === "real");
  if (real === undefined) return undefined;
  const shadowed = directories.find((directory) => kindOf(`${directory}/${name}`) !== "absent") !== real;
  return {
    argv: [`${real}/${name}`],
    env: { [FORWARDING]: String(Deno.pid), [SHIM_DEPTH]: "x", ...(shadowed ? { PATH: `${real}:${env.PATH}` } : {}) },
  };
}

function hasComposePlugin(host: Host): boolean {
  return [configDirectory(host), ...PLUGIN_DIRECTORIES]
    .some((directory) => kindOf(`${directory}/cli-plugins/docker-compose`) === "real");
}

/** The command line for `docker ARGS`. Where Compose is installed only as a program of its own, that is used. */
export function realDocker(host: Host, args: readonly string[]): RealProgram {
  if (host.env[FORWARDING]) {
    throw new BosnError(
      "docker.recursion",
      "The `docker` that bosn ran has called bosn again.",
      "Put Docker's own CLI on PATH, ahead of any wrapper that calls bosn.",
    );
  }
  const standalone = args[0] === "compose" && !hasComposePlugin(host) ? find(host, "docker-compose") : undefined;
  const program = standalone ?? find(host, "docker");
  if (program) return { ...program, argv: [...program.argv, ...args.slice(standalone ? 1 : 0)] };
  throw new BosnError("docker.no-engine", "Docker's own CLI is not on PATH.", "Install it, or add it to PATH.");
}
