// `bosn clean` and `bosn reset`, through the product's own use cases, and what the user's word lets each take.
import { clean } from "../../src/daemon/app/clean.ts";
import { reset } from "../../src/daemon/app/reset.ts";
import { COMPOSE_PROJECT } from "../../src/model/labels.ts";
import { actAs } from "./actor.ts";
import { withManifest } from "./manifest.ts";
import type { Thing } from "./model_engine.ts";
import { label } from "./oracle.ts";
import type { SimulatedDaemon } from "./simulated_daemon.ts";
import type { Workspace, World } from "./world.ts";

export interface Consent {
  /** Whether a pinned volume may go, once it is in the trash. */
  readonly takesPins: boolean;
  covers(verb: "stop" | "remove", thing: Thing): boolean;
}

/** Any objects and projects, whoever made them and whatever they are doing. */
export function namesToClean({ engine, random }: World) {
  const some = Array.from({ length: random.below(4) }, () => random.pick([...engine.things]));
  return some.flatMap((thing) => {
    const project = thing?.labels[COMPOSE_PROJECT];
    return !thing
      ? []
      : project && random.chance(0.6)
      ? `project:${project}`
      : `${thing.kind}:${thing.names[0] ?? thing.id}`;
  });
}

export async function cleanUp(daemon: SimulatedDaemon, names: readonly string[], orphans: boolean) {
  const { parts: { app, caller, sender }, world: { journal } } = daemon;
  const isNamed = (thing: Thing) =>
    [thing.id, ...thing.names].some((name) => names.includes(`${thing.kind}:${name}`)) ||
    names.includes(`project:${thing.labels[COMPOSE_PROJECT]}`);
  const covers: Consent["covers"] = (verb, thing) => {
    if (verb === "stop") return false;
    const isLeftover = thing.kind === "network" || (thing.kind === "image" && thing.names.length === 0);
    if (thing.anonymous) return orphans || isNamed(thing) || (thing.mountedBy ?? []).some(isNamed);
    return isNamed(thing) || (isLeftover && label(thing.labels, "registry") !== "another");
  };
  const request = { caller, names, orphans, noTrash: false } as Parameters<typeof clean>[1];
  const { removed } = await actAs({ consent: { takesPins: false, covers } }, () => clean(app, request, sender));
  for (const { kind, name, data } of removed) journal.count(`cleaned ${data ? "data" : kind}`, name);
}

export async function resetVolume(daemon: SimulatedDaemon, workspace: Workspace, stack: string, volume: string) {
  const { parts: { registry, app, caller }, world: { journal } } = daemon;
  const isOwn = ({ labels }: Thing) => label(labels, "workspace") === workspace.path;
  const isNamed = (thing: Thing) =>
    thing.id.includes(`-${volume}`) &&
    (thing.id.startsWith("bosn-m-") || (isOwn(thing) && label(thing.labels, "stack") === stack));
  const mountsIt = (container: Thing) => container.mounts?.some(isNamed) === true;
  const covers: Consent["covers"] = (verb, thing) => {
    if (thing.maker !== "bosn") return false;
    if (thing.kind === "container") return mountsIt(thing) && (verb === "remove" || isOwn(thing));
    return thing.anonymous ? (thing.mountedBy ?? []).some(mountsIt) : isNamed(thing);
  };
  const result = await withManifest(registry, workspace, stack, (selector) => {
    const request = { verb: "reset", caller, selector, volume, noTrash: false } as Parameters<typeof reset>[1];
    return actAs({ consent: { takesPins: true, covers } }, () => reset(app, request, daemon.parts.sender));
  });
  if (result?.removed) journal.count(result.disposals.length > 0 ? "reset data" : "reset a cache", result.removed);
}
