// Tells whether a Compose container belongs to an isolated checkout, and to which.
import { checkoutsOfProject, type ComposeSettings, composeSettings } from "../../compose/checkouts.ts";
import { sha256 } from "../../base/hash.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT, COMPOSE_SERVICE, type Labels } from "../../model/labels.ts";
import { pathBelow, realPath } from "../../store/scope/workspace.ts";
import type { Worktree } from "../../store/scope/worktree.ts";
import type { DoorRequest } from "../request.ts";
import { type Place, placeAround } from "../../compose/ports/places.ts";

export interface IsolatedService {
  readonly project: string;
  readonly name: string;
  /** The project's directory. */
  readonly directory: string;
  readonly settings: ComposeSettings;
  /** The checkout whose service it is. */
  readonly place: Place;
  /** Absent for a service of the main checkout, which keeps its names. */
  readonly worktree?: Worktree;
  /** What the registry files the checkout's ports under, and what their numbers are computed from. */
  readonly portOwner: Pick<Worktree, "token" | "suffix">;
}

/** Undefined unless the labels are those of a Compose container in a git checkout under `always`. */
export async function isolatedService(request: DoorRequest, labels: Labels): Promise<IsolatedService | undefined> {
  const { [COMPOSE_PROJECT]: project, [COMPOSE_DIRECTORY]: stated, [COMPOSE_SERVICE]: name } = labels;
  if (!project || !stated || !name) return undefined;
  const directory = realPath(stated);
  const settings = composeSettings(directory, request.policy, request.store.registry);
  if (settings.isolation === "off") return undefined;

  const { worktree: callers } = request;
  const isInWorktree = callers !== undefined && pathBelow(callers.root, directory) !== undefined;
  const isMains = isInWorktree && await isMainCheckouts(request, callers, project);
  const place = placeAround(isMains ? callers.mainRoot ?? directory : directory);
  if (typeof place !== "object") return undefined;
  const worktree = isInWorktree && !isMains ? callers : undefined;
  const portOwner = worktree ?? { token: place.token ?? place.root.path, suffix: sha256(place.root.path).slice(0, 8) };
  return { project, name, directory, settings, place, worktree, portOwner };
}

/** The main checkout also counts as a user of a project whose volume it mounts by a fixed name, so the name must match. */
async function isMainCheckouts({ store }: DoorRequest, worktree: Worktree, project: string): Promise<boolean> {
  const pair = store.registry.isolation.project(worktree.token, project);
  return (pair?.mainProject ?? project) === project &&
    checkoutsOfProject(store.registry, await store.engine.objects.containers(), project)
      .some((root) => root === worktree.mainRoot);
}
