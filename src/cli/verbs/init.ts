import { dirname, resolve } from "node:path";
import { BosnError, messageOf } from "../../base/errors.ts";
import { checked } from "../init/check.ts";
import { proposeFromCompose, proposeFromDevContainer, proposeFromDirectory } from "../init/propose.ts";
import { type Proposal, renderManifest } from "../init/render.ts";
import { MANIFEST_NAME } from "../../config/manifest/manifest_file.ts";
import { ifExists } from "../../base/platform/files.ts";
import { realPath } from "../../store/scope/workspace.ts";
import type { Call } from "../call.ts";
import { abridged } from "../output.ts";

const OMISSIONS_SHOWN = 20;

export async function main(call: Call): Promise<number> {
  const path = resolve(call.cwd, call.value("output") ?? MANIFEST_NAME);
  const { origin, stack, omissions } = await writeManifest(call, path).catch((error: unknown) => {
    if (error instanceof BosnError && error.code === "init.failed") throw error;
    const next = error instanceof BosnError ? error.next : "Check that the path exists, and its permissions.";
    throw new BosnError("init.failed", `${path} was not written: ${messageOf(error)}`, next, error);
  });
  const name = stack?.name ?? "default";
  const notCarried = [...omissions, ...stack?.omissions.map((omission) => `${name}: ${omission}`) ?? []];
  return call.report({ path, from: origin, stacks: [name], not_carried: notCarried }, () =>
    [
      `wrote ${path}`,
      `1 stack from ${origin}: ${name}`,
      ...notCarried.length > 0 ? ["Not carried (the file lists these too):"] : [],
      ...abridged(notCarried, OMISSIONS_SHOWN),
    ].join("\n"));
}

async function writeManifest(call: Call, path: string): Promise<Proposal> {
  if (ifExists(() => Deno.lstatSync(path))) {
    throw new BosnError("init.failed", `${path} exists already.`, "Move it away, or pass --output FILE.");
  }
  const directory = realPath(dirname(path));
  const compose = call.value("compose");
  const drafted = call.has("devcontainer")
    ? proposeFromDevContainer(call.cwd, directory)
    : compose === undefined
    ? proposeFromDirectory(call.cwd, directory)
    : proposeFromCompose(call.cwd, compose, directory);
  const proposal = await checked(drafted, path, directory, call.paths);
  Deno.writeTextFileSync(path, renderManifest(proposal), { createNew: true });
  return proposal;
}
