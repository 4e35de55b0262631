// Git leaves ignored files such as `.env` out of a new worktree. This copies those that the manifest lists.
import { globSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../base/errors.ts";
import { decode, plural, randomHex } from "../base/text.ts";
import { readWorktreeSettings } from "../config/manifest/worktree_settings.ts";
import type { Registry } from "../store/registry/registry.ts";
import type { Workspace } from "../store/registry/workspaces.ts";
import { locateManifest, pathBelow, realPath } from "../store/scope/workspace.ts";
import { inMainCheckout, linkedWorktreeOf, type Worktree } from "../store/scope/worktree.ts";

/** Each pattern is copied once, so a file that the user deletes stays deleted. Returns the paths that were copied. */
async function copyWorktreeFiles(
  registry: Registry,
  worktree: Worktree,
  workspace: string,
  patterns: readonly string[],
): Promise<string[]> {
  const source = inMainCheckout(worktree, workspace);
  if (source === undefined) return [];
  const place = pathBelow(worktree.root, workspace) ?? "";
  const copied: string[] = [];
  for (const pattern of patterns) {
    const original = `./${join(place, pattern)}`;
    if (registry.isolation.hasCopied(worktree.token, original)) continue;
    const found = globSync(pattern, { cwd: source });
    if (found.length === 0) continue;
    for (const path of await untracked(source, found)) {
      if (await copyIfMissing(join(source, path), join(workspace, path), worktree.root)) copied.push(path);
    }
    registry.isolation.rememberCopy(worktree.token, original);
  }
  return copied;
}

/** The files at or below these paths. One that git tracks is missing from a worktree only because its branch says so. */
async function untracked(cwd: string, paths: readonly string[]): Promise<string[]> {
  const args = ["--literal-pathspecs", "ls-files", "--others", "-z", "--", ...paths];
  const { stdout } = await new Deno.Command("git", { args, cwd, stderr: "null" }).output();
  return decode(stdout).split("\0").filter(Boolean);
}

async function copyIfMissing(from: string, to: string, root: string): Promise<boolean> {
  // A link in the worktree could lead anywhere.
  if (attempt(() => Deno.lstatSync(to)) || pathBelow(root, realPath(dirname(to))) === undefined) return false;
  if (!attempt(() => Deno.statSync(from).isFile)) return false;
  await Deno.mkdir(dirname(to), { recursive: true });
  // A link fails if the name is taken, and never shows half a file.
  const partial = `${to}.${randomHex(4)}.partial`;
  try {
    await Deno.copyFile(from, partial);
    return await Deno.link(partial, to).then(
      () => true,
      (error) => error instanceof Deno.errors.AlreadyExists ? false : Promise.reject(error),
    );
  } finally {
    attempt(() => Deno.removeSync(partial));
  }
}

export async function provideWorktreeFiles(
  registry: Registry,
  workspace: Workspace,
  note: (text: string) => void,
): Promise<void> {
  const worktree = linkedWorktreeOf(workspace);
  if (!worktree) return;
  const { files } = readWorktreeSettings(locateManifest(workspace.directory, undefined)?.path);
  const copied = files.length > 0 ? await copyWorktreeFiles(registry, worktree, workspace.directory, files) : [];
  const shown = copied.length > 3 ? plural(copied.length, "file") : copied.join(", ");
  if (copied.length > 0) note(`copied ${shown} from the main checkout`);
}
