// Inside a sandbox there is no engine and no need of one: the command is simply run.
import { resolve } from "node:path";
import { BosnError, messageOf } from "../base/errors.ts";
import { loadManifest, selectTask } from "../config/manifest/manifest.ts";
import { taskArgv } from "../sandbox/target.ts";
import { requireManifest } from "../store/scope/workspace.ts";
import type { Call } from "./call.ts";
import type { CommandLine } from "./execute.ts";
import { warn } from "./output.ts";

/** Returns the exit status. */
export async function runDirectly(call: Call, { argv, task }: CommandLine): Promise<number> {
  const manifest = task === undefined ? undefined : loadManifest(requireManifest(call.cwd, call.value("manifest")));
  const declared = manifest && selectTask(manifest, task ?? "");
  const [program = "", ...args] = declared ? taskArgv(declared, argv) : argv;
  const workdir = declared && manifest.stacks.get(declared.stack)?.workdir;
  const cwd = resolve(workdir ?? manifest?.workspace ?? ".", call.value("workdir") ?? declared?.workdir ?? ".");
  const env = { ...declared?.env, ...call.variables };
  let child: Deno.ChildProcess;
  try {
    child = new Deno.Command(program, { args, cwd, env, stdin: "inherit" }).spawn();
  } catch (error) {
    if (/No such cwd/.test(messageOf(error))) {
      throw new BosnError(
        "workdir.missing",
        `The command cannot start in ${cwd}: there is no such directory.`,
        "Correct --workdir.",
      );
    }
    const missing = error instanceof Deno.errors.NotFound;
    warn(`${program}: ${missing ? "not found" : messageOf(error)}`);
    return missing ? 127 : 126;
  }
  // A terminal sends Ctrl-C to both of us already.
  Deno.addSignalListener("SIGINT", () => Deno.stdin.isTerminal() || child.kill("SIGINT"));
  for (const signal of ["SIGTERM", "SIGHUP"] as const) Deno.addSignalListener(signal, () => child.kill(signal));
  return (await child.status).code;
}
