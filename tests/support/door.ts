import { waitFor } from "../../tools/engine/wait_for.ts";
import type { DevEngine } from "./engine.ts";
import type { CallOptions, Project } from "./project.ts";

/** The trimmed output of `bosn docker`. A line is split at its spaces. */
export async function door(project: Project, line: string | string[], options?: CallOptions) {
  const args = typeof line === "string" ? line.split(" ") : line;
  const filled = args.map((word) => word.replaceAll("$BASE", project.engine.baseImage));
  return (await project.ok(["docker", ...filled], options)).trim();
}

export async function allVolumes({ docker }: DevEngine) {
  return (await docker(["volume", "ls", "--quiet"])).stdout.split("\n").filter(Boolean).sort();
}

/** Every object of the engine, by name or else by id, but for the vaults of the trash. */
export async function contents({ docker }: DevEngine) {
  const list = async (...args: string[]) => (await docker(args)).stdout.split("\n").filter(Boolean).sort();
  const [containers, volumes, networks, images] = await Promise.all([
    list("ps", "--all", "--format={{.Names}}"),
    list("volume", "ls", "--quiet"),
    list("network", "ls", "--format={{.Name}}"),
    list("images", "--all", "--format={{.Repository}}:{{.Tag}} {{.ID}}"),
  ]);
  return { containers, volumes: volumes.filter((name) => !name.startsWith("bosn-vault-")), networks, images };
}

/** Runs passes until the condition holds. */
export function collectUntil(project: Project, what: string, holds: () => Promise<boolean>) {
  return waitFor(what, async () => {
    await project.ok(["gc", "--apply"], { cwd: ".." });
    return await holds();
  });
}
