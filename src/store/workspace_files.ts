// What collection reads from the workspaces themselves: where each is, and what its manifest says now.
import { attempt, hasCode } from "../base/errors.ts";
import { parseManifest } from "../config/manifest/manifest.ts";
import { isDevContainerFile, readManifestText } from "../config/manifest/manifest_file.ts";
import type { Stack } from "../config/manifest/stack.ts";
import { readWorktreeSettings } from "../config/manifest/worktree_settings.ts";
import type { Workspace } from "./registry/workspaces.ts";
import { CheckoutFinder } from "./scope/checkout_identity.ts";
import { type Whereabouts, whereIs } from "./scope/known_workspaces.ts";
import { locate, locateManifest, workspaceOf } from "./scope/workspace.ts";

/** `mayPin`: its text mentions a pin, or cannot be seen at all. */
export type ManifestReading =
  | { readonly state: "read"; readonly stacks: ReadonlyMap<string, Stack> }
  | { readonly state: "unreadable"; readonly mayPin: boolean };

export interface WorkspaceFiles {
  whereIs(workspace: Workspace): Whereabouts;
  /** The directory's own manifest, and the one that was last used for it. One that does not exist is left out. */
  manifests(directory: string, lastUsed: string | null): ManifestReading[];
  /** What `[compose] caches` lists. Empty if the manifest cannot be read. */
  declaredCaches(directory: string): readonly string[];
}

/** Returns a view of the workspaces' files that reads each file once. Take a new view for each decision. */
export function lookAtWorkspaces(): WorkspaceFiles {
  const finder = new CheckoutFinder();
  const places = new Map<string, Whereabouts>();
  const readings = new Map<string, ManifestReading[]>();
  const caches = new Map<string, readonly string[]>();
  return {
    declaredCaches: (directory) =>
      caches.getOrInsertComputed(
        directory,
        () => attempt(() => readWorktreeSettings(locateManifest(directory, undefined)?.path).caches) ?? [],
      ),
    whereIs: (workspace) => places.getOrInsertComputed(workspace.id, () => whereIs(workspace, finder)),
    manifests: (directory, lastUsed) =>
      readings.getOrInsertComputed(`${directory}\0${lastUsed}`, () => {
        // The workspace may be on an unplugged disk.
        if (!locate(directory)?.exists) return [{ state: "unreadable", mayPin: false }];
        const own = attempt(() =>
          workspaceOf(directory, undefined) === directory && locateManifest(directory, undefined)
        );
        return [...new Set([own ? own.path : null, lastUsed])].flatMap((path) =>
          path === null ? [] : read(path, directory)
        );
      }),
  };
}

function read(path: string, directory: string): ManifestReading[] {
  let text: string | undefined;
  try {
    text = readManifestText(path);
    return [{ state: "read", stacks: parseManifest(path, text, directory).stacks }];
  } catch (error) {
    if (hasCode(error, "manifest.missing")) return [];
    return [{ state: "unreadable", mayPin: text === undefined || isDevContainerFile(path) || /\bpin/i.test(text) }];
  }
}
