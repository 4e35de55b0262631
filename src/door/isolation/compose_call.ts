// Before a call of Compose reaches the door: its project's name and, in a linked worktree, the names that it gets.
import { sha256 } from "../../base/hash.ts";
import type { EngineObject, Listing } from "../../engine/objects.ts";
import { COMPOSE_PROJECT } from "../../model/labels.ts";
import type { ObjectKind } from "../../model/resource.ts";
import type { Host } from "../../base/platform/host.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Registry } from "../../store/registry/registry.ts";
import { everyObject } from "../../store/proof.ts";
import { recordWorkspace } from "../../store/scope/known_workspaces.ts";
import { pathBelow, realPath, workspaceInCheckout } from "../../store/scope/workspace.ts";
import { inMainCheckout, linkedWorktreeOf, type Worktree } from "../../store/scope/worktree.ts";
import {
  checkoutRootOf,
  checkoutsOfProject,
  checkoutsUsing,
  composeSettings,
  HOW_TO_ISOLATE,
} from "../../compose/checkouts.ts";
import { DECLARED_NAMES, readConfig } from "../../compose/config.ts";
import { findProject, leadingFlags, type ProjectPlace, usualName } from "../../compose/files.ts";
import { planNames } from "./own_names.ts";
import { projectNameFor } from "../../compose/project_name.ts";

export interface ComposeCall {
  readonly cwd: string;
  readonly host: Host;
  /** The arguments after `compose`. */
  readonly args: readonly string[];
}

export interface PreparedCall {
  /** The name that the project will have. */
  readonly project: string;
  /** Absent where Compose's own choice will do. */
  readonly chosenName?: string;
  readonly warnings: readonly string[];
  /** The worktree's names are being worked out, beside Compose's own start. Its door must wait for that. */
  readonly naming?: { readonly worktree: string; readonly done: Promise<void> };
}

/** These verbs of Compose use only objects that exist, so the names that are on record suffice. */
const MAKES_NOTHING =
  /^(|ps|logs|exec|ls|top|port|config|version|stop|kill|events|cp|pause|unpause|stats|wait|attach)$/;

/** After one of these, the caller has no data in the project. */
const USES_NOTHING = /^(|ps|logs|ls|top|port|config|version|images|volumes|events|stats|wait|stop|kill|pause|down|rm)$/;

/** Whether a call of Compose with these arguments only reads or stops its project. */
export function usesNothing(args: readonly string[]): boolean {
  return USES_NOTHING.test(args[leadingFlags(args).verbAt] ?? "");
}

/** Whether a call of Compose with these arguments changes nothing. */
export function onlyReads(args: readonly string[]): boolean {
  return usesNothing(args) &&
    !["stop", "kill", "pause", "down", "rm"].some((verb) => verb === args[leadingFlags(args).verbAt]);
}

/** Chooses the call's project name and, in an isolated worktree, starts to work out the names of its objects. */
export function prepareCall(
  registry: Registry,
  listing: Listing,
  policy: Policy,
  call: ComposeCall,
  place: ProjectPlace,
): PreparedCall {
  const directory = realPath(place.directory);
  const worktree = linkedWorktreeOf(recordWorkspace(registry, workspaceInCheckout(directory)));
  const settings = worktree && composeSettings(directory, policy, registry);
  const isolates = settings?.isolation === "always";
  const renamed = place.name === undefined ? projectNameFor(place.directory, listing, registry) : undefined;
  const chosenName = place.name === undefined
    ? renamed?.name
    : worktree && !place.isFlagged
    ? ownProjectName(registry, listing, worktree, { ...place, directory }, isolates)
    : undefined;
  const project = chosenName ?? place.name ?? usualName(place.directory);
  const { verbAt } = leadingFlags(call.args);
  const makesNothing = MAKES_NOTHING.test(call.args[verbAt] ?? "");
  const here = checkoutRootOf(directory);
  // A name that bosn chose stays this checkout's, even if another has run a command in that project.
  const others = place.name === undefined || chosenName !== undefined
    ? []
    : checkoutsOfProject(registry, listing.containers, project).filter((root) => root !== here);
  const isOn = others.length > 0 && composeSettings(directory, policy, registry).isolation === "always";
  const warnings = others.length === 0 || makesNothing ? [] : [
    `the project "${project}" is also that of ${others.join(" and ")}, with its containers and data. ` +
    (place.isFlagged ? "Leave out -p, or give each checkout another name." : isOn ? "" : HOW_TO_ISOLATE),
  ];
  if (renamed?.cause && !makesNothing) {
    warnings.push(
      `this project is called "${project}", since ${renamed.cause}. Without bosn, use \`docker compose -p ${project}\`.`,
    );
  }
  if (!worktree || !settings || makesNothing) return { project, chosenName, warnings };

  const { name: mainProject = project, isStated } = mainProjectOf(registry, worktree, call, directory) ?? {};
  // A name that only the main checkout's folder gives means that checkout, here as without bosn.
  const plainName = isStated ? mainProject : place.name ?? usualName(place.directory);
  const owner = { worktree: worktree.token, project };
  registry.ifWritable(() => {
    registry.isolation.rememberProject({ ...owner, mainProject, directory });
    if (!isolates) forgetUnusedNames(registry, listing, owner);
  });
  if (!isolates || others.length > 0) return { project, chosenName, warnings };
  if (!place.isReadable) {
    return {
      project,
      chosenName,
      warnings: ["a Compose file is a pipe, so the volumes, networks and images that it names stay shared."],
    };
  }
  const host = { ...call.host, env: { ...call.host.env, COMPOSE_PROJECT_NAME: project } };
  const flags = call.args.slice(0, verbAt);
  const done = readConfig(host, call.cwd, flags, DECLARED_NAMES, place.fingerprint).then((declared) => {
    const moves = planNames(declared, {
      project,
      mainProject,
      nameInScripts: plainName === project ? undefined : plainName,
      suffix: worktree.suffix,
      shared: settings.shared,
      isAlreadyOwn: (kind, name) => isOnlyUsedBy(registry, listing, worktree, project, kind, name),
      isWritten: (name) => place.writtenNames.includes(name),
    });
    registry.transaction(() => {
      forgetUnusedNames(registry, listing, owner);
      for (const move of moves) registry.isolation.rememberName({ ...owner, ...move });
    });
  });
  return { project, chosenName, warnings, naming: { worktree: worktree.token, done } };
}

/** For a project that its files name. One that the worktree has already is kept, whatever the mode is now. */
function ownProjectName(
  registry: Registry,
  listing: Listing,
  { root, token, suffix }: Worktree,
  { directory, name = "" }: ProjectPlace,
  isolates: boolean,
): string | undefined {
  if (name.endsWith(`-${suffix}`)) return undefined;
  const own = `${usualName(name) || "project"}-${sha256(`${token} ${name}`).slice(0, 8)}`;
  if ([...listing.containers, ...listing.volumes].some(({ labels }) => labels[COMPOSE_PROJECT] === own)) return own;
  const users = checkoutsOfProject(registry, listing.containers, name);
  return isolates && pathBelow(root, directory) !== undefined && !(users.length === 1 && users[0] === root)
    ? own
    : undefined;
}

function mainProjectOf(
  registry: Registry,
  worktree: Worktree,
  call: ComposeCall,
  directory: string,
): { name: string; isStated: boolean } | undefined {
  const cwd = inMainCheckout(worktree, realPath(call.cwd));
  const twin = inMainCheckout(worktree, directory);
  if (cwd === undefined || twin === undefined) return undefined;
  const stated = findProject(cwd, call.host.env, call.args)?.name;
  const name = stated ?? registry.composeProjects.all().find((one) => one.directory === twin)?.name ?? usualName(twin);
  return { name, isStated: stated !== undefined };
}

function named(listing: Listing, kind: string, name: string): EngineObject | undefined {
  return everyObject(listing).find((object) => object.kind === kind && object.names.includes(name));
}

function isOnlyUsedBy(
  registry: Registry,
  listing: Listing,
  { root, suffix }: Worktree,
  project: string,
  kind: ObjectKind,
  name: string,
): boolean {
  const object = kind === "image" || named(listing, kind, `${name}-${suffix}`) ? undefined : named(listing, kind, name);
  if (!object) return false;
  const users = checkoutsUsing(registry, registry.resources.all().filter(({ engineId }) => engineId === object.id));
  return users.every((user) => user === root) && (users.length > 0 || object.labels[COMPOSE_PROJECT] === project);
}

/** A name stays moved for as long as its object exists, so that a change of mode or of the file orphans nothing. */
function forgetUnusedNames(registry: Registry, listing: Listing, owner: { worktree: string; project: string }): void {
  for (const move of registry.isolation.namesOf(owner.worktree)) {
    if (move.project === owner.project && !named(listing, move.kind, move.moved)) registry.isolation.forgetName(move);
  }
}
