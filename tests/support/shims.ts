import { installPackages } from "../../tools/engine/debian.ts";
import { findPrograms, run } from "../../tools/engine/run.ts";
import { CHECKOUT, type Project } from "./project.ts";

/** Installs the shims. Returns the options with which the project's calls are calls of `docker` through them. */
export async function installShimsFor(project: Project) {
  await project.ok(["shims", "install"]);
  const directory = project.env.BOSN_SHIM_DIR;
  return { program: `${directory}/docker`, env: { PATH: `${directory}:${project.env.PATH}` } };
}

/** A ticket is void if a file that it depends on has changed within the same second, so the files are made older. */
export async function ageFiles({ root }: Project) {
  await run("find", [
    root,
    "-path",
    `${root}/state`,
    "-prune",
    "-o",
    "-exec",
    "touch",
    "-h",
    "-d",
    "-1 hour",
    "{}",
    "+",
  ]);
}

/** A copy of bosn that calls itself version 99. Returns its launcher. */
export async function newerBosn(project: Project, version = "99.0.0") {
  const newer = `${project.root}/${version}`;
  Deno.mkdirSync(newer);
  await run("cp", [
    "-r",
    ...["bin", "src", "main.ts", "deno.json", "deno.lock", "package.json"].map((name) => `${CHECKOUT}/${name}`),
    newer,
  ]);
  Deno.writeTextFileSync(`${newer}/src/base/version.ts`, `export const VERSION = "${version}";`);
  return `${newer}/bin/bosn`;
}

export function installZsh() {
  return installPackages(() => findPrograms("zsh").length > 0 ? [] : ["zsh"]);
}
