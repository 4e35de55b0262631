// Compose names a project after its folder, so two checkouts called `app` would share containers and databases.
import { basename, dirname } from "node:path";
import * as v from "valibot";
import { sha256 } from "../base/hash.ts";
import { marksOf } from "../engine/labels.ts";
import type { Listing } from "../engine/objects.ts";
import type { MetaKey, Registry } from "../registry/registry.ts";
import { checkoutAround } from "../scope/git.ts";
import { locate, pathBelow, realPath } from "../scope/workspace.ts";

const PROJECT = "com.docker.compose.project";

/** By directory. A name is remembered because after `down` nothing in the engine says whose it was. */
const PROJECT_NAMES: MetaKey<Record<string, string>> = {
  name: "compose_projects",
  schema: v.record(v.string(), v.string()),
};

export interface ProjectFacts {
  /** What the directory was given before. */
  readonly remembered?: "usual" | "own";
  readonly ownExists: boolean;
  /** Whose containers or volumes carry the usual name. */
  readonly usedHere: boolean;
  readonly usedElsewhere: boolean;
  /** Another directory has been given the usual name, or the main checkout would get it. */
  readonly reserved: boolean;
}

export function chooseName(facts: ProjectFacts): { name: "usual" | "own"; reason: string } {
  if (facts.ownExists) return { name: "own", reason: "exists" };
  if (facts.usedHere) return { name: "usual", reason: "exists" };
  if (facts.usedElsewhere) return { name: "own", reason: "taken" };
  if (facts.remembered) return { name: facts.remembered, reason: "remembered" };
  return facts.reserved ? { name: "own", reason: "reserved" } : { name: "usual", reason: "free" };
}

function usualName(directory: string): string {
  return basename(directory).toLowerCase().replace(/[^a-z0-9_-]/g, "").replace(/^[_-]+/, "");
}

function hasTwinInMainCheckout(directory: string): boolean {
  const checkout = checkoutAround(directory);
  if (!checkout?.link) return false;
  return checkout.root !== directory || usualName(dirname(checkout.commonDir)) === usualName(directory);
}

/** Undefined where Compose's own choice will do. */
export function projectNameFor(path: string, { containers, volumes }: Listing, registry: Registry): string | undefined {
  const directory = realPath(path);
  const usual = usualName(path);
  if (usual === "") return undefined;
  const own = `${usual}-${sha256(directory).slice(0, 8)}`;
  const known = Object.entries(registry.get(PROJECT_NAMES) ?? {}).filter(([one]) => locate(one)?.exists !== false);
  const before = known.find(([one]) => one === directory)?.[1];

  const isHere = [...containers, ...volumes].filter(({ labels }) => labels[PROJECT] === usual).flatMap(({ labels }) => {
    const [workingDirectory, workspace] = [labels[`${PROJECT}.working_dir`], marksOf(labels)?.workspace];
    if (workingDirectory) return [realPath(workingDirectory) === directory];
    return workspace === undefined || pathBelow(workspace, directory) !== undefined ? [] : [false];
  });
  const { name } = chooseName({
    remembered: before === undefined ? undefined : before === own ? "own" : "usual",
    ownExists: [...containers, ...volumes].some(({ labels }) => labels[PROJECT] === own),
    usedHere: isHere.includes(true),
    // Volumes alone do not take the name from the directory that was given it.
    usedElsewhere: isHere.includes(false) &&
      (before === undefined || containers.some(({ labels }) => labels[PROJECT] === usual)),
    reserved: known.some(([, given]) => given === usual) || hasTwinInMainCheckout(directory),
  });
  const chosen = name === "own" ? own : usual;
  if (chosen !== before) {
    registry.ifWritable(() => registry.set(PROJECT_NAMES, { ...Object.fromEntries(known), [directory]: chosen }));
  }
  return name === "own" ? own : undefined;
}
