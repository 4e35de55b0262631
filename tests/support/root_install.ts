import { run } from "../../tools/engine/run.ts";
import { CHECKOUT, type Project } from "./project.ts";

/** Installs a copy of bosn that only root can change, since the checkout may be another user's. No service manager is called. */
export async function installAsRoot(project: Project) {
  const { root, env } = project;
  Deno.mkdirSync(`${root}/install`);
  await run("cp", [
    "-r",
    "bin",
    "src",
    "npm",
    "main.ts",
    "deno.json",
    "deno.lock",
    "package.json",
    Deno.execPath(),
    `${root}/install`,
  ], { cwd: CHECKOUT });
  Deno.writeTextFileSync(`${root}/install/systemctl`, '#!/bin/sh\necho "$@" >>"$HOME/calls"\n', { mode: 0o755 });
  Object.assign(env, { HOME: root, BOSN_SYSTEM_ROOT: `${root}/system`, PATH: `${root}/install:${env.PATH}` });
  return { program: `${root}/install/bin/bosn` };
}
