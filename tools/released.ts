// Earlier releases, taken from this repository's history.
import { run } from "./engine/run.ts";
import { CHECKOUT } from "./trial.ts";

/** The last commit that wrote each format of the registry and labels. */
export const FORMAT_1 = "90b8438b469d8108976bd93ab4b4b076b484aa41";

export const FORMAT_2 = "c30b64aa25da968239281caa134b1e9d1b4f225b";

/** Returns the path of its launcher. */
export async function unpackRelease(commit: string, directory: string = Deno.makeTempDirSync()): Promise<string> {
  const archive = `${directory}/release.tar`;
  const { code, stderr } = await run("git", ["-C", CHECKOUT, "archive", "--output", archive, commit], { check: false });
  if (code !== 0) throw new Error(`This test needs the commit ${commit}: run \`git fetch --unshallow\`. ${stderr}`);
  await run("tar", ["--extract", "--file", archive, "--directory", directory]);
  return `${directory}/bin/bosn`;
}
