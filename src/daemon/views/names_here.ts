// What the names that a user types mean in the checkout where they type them.
import { attempt } from "../../base/errors.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { checkoutRootOf } from "../../compose/checkouts.ts";
import { movedName } from "../../door/isolation/own_names.ts";
import type { Registry } from "../../store/registry/registry.ts";
import { lookUpWorkspace } from "../../store/scope/known_workspaces.ts";
import { workspaceInCheckout } from "../../store/scope/workspace.ts";
import { linkedWorktreeOf } from "../../store/scope/worktree.ts";
import { listDamaged, listEntries } from "../../store/trash/entries.ts";
import { resolveEntryName } from "../../store/trash/entry_names.ts";

/** Reading `cwd` throws if the directory has been deleted. */
interface Typist {
  readonly paths: StatePaths;
  readonly cwd: string;
}

/** In an isolated worktree, a name from the Compose file means that worktree's own object, as it does for `docker`. */
export function ownNameOf(typist: Typist, registry: Registry | undefined, typed: string): string | undefined {
  return attempt(() => {
    const worktree = linkedWorktreeOf(lookUpWorkspace(registry, workspaceInCheckout(typist.cwd)));
    const moves = worktree && registry ? registry.isolation.namesOf(worktree.token) : [];
    return (["volume", "container", "image", "network"] as const)
      .map((kind) => movedName(moves.filter((move) => move.kind === kind), kind, typed)).find(Boolean);
  });
}

/** The name or id in the trash that the user means. */
export function trashNameOf(typist: Typist, registry: Registry | undefined, typed: string): string {
  const { trash } = typist.paths;
  if (listDamaged(trash).some(({ id }) => id === typed)) return typed;
  const here = attempt(() => checkoutRootOf(typist.cwd));
  return resolveEntryName(listEntries(trash), typed, {
    isOwn: ({ from }) => checkoutRootOf(from) === here,
    ownName: ownNameOf(typist, registry, typed),
  });
}
