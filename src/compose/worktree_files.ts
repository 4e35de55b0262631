// Git leaves ignored files such as `.env` out of a new worktree. This copies those that the worktree needs from the
// main checkout. Each is copied once, so a file that the user deletes stays deleted, and nothing is overwritten.
import { Buffer } from "node:buffer";
import { globSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../base/errors.ts";
import { exists } from "../base/platform/files.ts";
import type { Host } from "../base/platform/host.ts";
import { decode, plural, randomHex } from "../base/text.ts";
import { readWorktreeSettings } from "../config/manifest/worktree_settings.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import type { Registry } from "../store/registry/registry.ts";
import type { Workspace } from "../store/registry/workspaces.ts";
import { locateManifest, pathBelow, realPath } from "../store/scope/workspace.ts";
import { linkedWorktreeOf, mainCheckoutOf, type Worktree } from "../store/scope/worktree.ts";
import { composeSettings } from "./checkouts.ts";
import { envFilesOf, withoutProjectName } from "./env_files.ts";
import { findProject, usualName } from "./files.ts";

/** Claude Code's list of such files, at the root of the main checkout, in the syntax of `.gitignore`. */
const INCLUDE_FILE = ".worktreeinclude";
const NAMES_SHOWN = 3;

/** Runs a git command that prints paths. */
async function gitPaths(cwd: string, args: readonly string[], input: readonly string[] = []): Promise<string[]> {
  const child = new Deno.Command("git", { args: [...args], cwd, stdin: "piped", stdout: "piped", stderr: "null" })
    .spawn();
  const written = new Blob(input.map((path) => `${path}\0`)).stream().pipeTo(child.stdin).catch(() => {});
  const [{ stdout }] = await Promise.all([child.output(), written]);
  return decode(stdout).split("\0").filter(Boolean);
}

/** Those of the paths that git ignores. A file that git tracks is not among them. */
function ignoredAmong(root: string, paths: readonly string[]): Promise<string[]> {
  return paths.length === 0 ? Promise.resolve([]) : gitPaths(root, ["check-ignore", "-z", "--stdin"], paths);
}

/** Copies a file to the same place in the worktree, unless something is there. `edit` gets its text as Latin-1. */
async function copyIfMissing(
  { root, mainRoot }: Worktree & { mainRoot: string },
  path: string,
  edit?: (text: string) => string,
): Promise<boolean> {
  const [from, to] = [join(mainRoot, path), join(root, path)];
  // A link in the worktree could lead anywhere.
  if (attempt(() => Deno.lstatSync(to)) || pathBelow(root, realPath(dirname(to))) === undefined) return false;
  const source = attempt(() => Deno.statSync(from));
  if (!source?.isFile) return false;
  await Deno.mkdir(dirname(to), { recursive: true });
  // A link fails if the name is taken, and never shows half a file.
  const partial = `${to}.${randomHex(4)}.partial`;
  try {
    if (!edit) await Deno.copyFile(from, partial);
    else {
      const edited = Buffer.from(edit(readFileSync(from, "latin1")), "latin1");
      await Deno.writeFile(partial, edited, { mode: source.mode ?? undefined, createNew: true });
    }
    return await Deno.link(partial, to).then(
      () => true,
      (error) => error instanceof Deno.errors.AlreadyExists ? false : Promise.reject(error),
    );
  } finally {
    attempt(() => Deno.removeSync(partial));
  }
}

function withMainCheckout(workspace: Workspace): (Worktree & { mainRoot: string }) | undefined {
  const worktree = linkedWorktreeOf(workspace);
  const mainRoot = worktree && mainCheckoutOf(worktree);
  return worktree && mainRoot !== undefined && mainRoot !== worktree.root ? { ...worktree, mainRoot } : undefined;
}

/** A project name that ends in the worktree's suffix is left as it is by the door too. */
function ownProjectName({ root, suffix }: Worktree, mainName: string | undefined): string {
  return `${usualName(mainName ?? root) || "project"}-${suffix}`;
}

function copiedNote(copied: readonly string[]): string {
  return `copied ${
    copied.length > NAMES_SHOWN ? plural(copied.length, "file") : copied.join(", ")
  } from the main checkout`;
}

/**
 * Gives an isolated worktree the env files that the same call of Compose would read in the main checkout, if git ignores
 * them in both. Returns what the user should be told.
 */
export async function provideEnvFiles(
  registry: Registry,
  policy: Policy,
  workspace: Workspace,
  call: { readonly cwd: string; readonly host: Host; readonly args: readonly string[] },
): Promise<string[]> {
  const worktree = withMainCheckout(workspace);
  if (!worktree || composeSettings(workspace.directory, policy, registry).isolation === "off") return [];
  const { root, mainRoot, token } = worktree;
  const inMain = (path: string): string => {
    const below = pathBelow(root, realPath(path));
    return below === undefined ? path : join(mainRoot, below);
  };
  const args = call.args.map((word) => word.startsWith("/") ? inMain(word) : word);
  const project = findProject(inMain(call.cwd), call.host.env, args);
  const lacking = (project ? envFilesOf(project) : []).filter(exists).flatMap((path) => pathBelow(mainRoot, path) ?? [])
    .filter((path) => !exists(join(root, path)) && !registry.isolation.hasCopied(token, `./${path}`));
  const copied: string[] = [];
  let hadName = false;
  for (const path of await ignoredAmong(root, await ignoredAmong(mainRoot, lacking))) {
    // With the main checkout's name, an IDE's `down -v` here would remove the main checkout's data.
    const edit = (text: string): string => {
      // A `name:` that is made of this file's variables would be the main checkout's too.
      const isNameNeeded = project?.isNamedByVariable && project.settingsFiles[0] === join(mainRoot, path);
      const edited = withoutProjectName(text, ownProjectName(worktree, project?.name), isNameNeeded);
      hadName ||= edited !== text;
      return edited;
    };
    if (await copyIfMissing(worktree, path, edit)) copied.push(path);
    registry.isolation.rememberCopy(token, `./${path}`);
  }
  return copied.length > 0 ? [`${copiedNote(copied)}${hadName ? ", without its COMPOSE_PROJECT_NAME" : ""}`] : [];
}

/** Copies the files that the manifest's `worktree_files` and the repository's `.worktreeinclude` list. */
export async function provideWorktreeFiles(
  registry: Registry,
  policy: Policy,
  workspace: Workspace,
  note: (text: string) => void,
): Promise<void> {
  const worktree = withMainCheckout(workspace);
  const place = worktree && pathBelow(worktree.root, workspace.directory);
  if (!worktree || place === undefined) return;
  const { mainRoot, token } = worktree;
  const copied: string[] = [];
  const copyOnce = async (subject: string, find: () => Promise<string[]> | undefined): Promise<void> => {
    const paths = registry.isolation.hasCopied(token, subject) ? undefined : await find();
    if (!paths) return;
    const isIsolated = composeSettings(workspace.directory, policy, registry).isolation === "always";
    for (const path of paths) {
      const edit = (text: string): string => withoutProjectName(text, ownProjectName(worktree, undefined));
      if (await copyIfMissing(worktree, path, isIsolated && basename(path) === ".env" ? edit : undefined)) {
        copied.push(path);
      }
    }
    registry.isolation.rememberCopy(token, subject);
  };

  for (const pattern of readWorktreeSettings(locateManifest(workspace.directory, undefined)?.path).files) {
    await copyOnce(`./${join(place, pattern)}`, () => {
      const found = globSync(pattern, { cwd: join(mainRoot, place) }).map((path) => join(place, path));
      // A file that git tracks is missing from a worktree only because its branch says so.
      const untracked = ["--literal-pathspecs", "ls-files", "--others", "-z", "--", ...found];
      return found.length > 0 ? gitPaths(mainRoot, untracked) : undefined;
    });
  }
  await copyOnce(INCLUDE_FILE, () => {
    const listed = ["ls-files", "--others", "--ignored", `--exclude-from=${INCLUDE_FILE}`, "-z"];
    return exists(join(mainRoot, INCLUDE_FILE))
      ? gitPaths(mainRoot, listed).then((paths) => ignoredAmong(mainRoot, paths))
      : undefined;
  });
  if (copied.length > 0) note(copiedNote(copied));
}
