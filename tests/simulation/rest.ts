// What may be left once everything is done and every clock has run out.
import type { Resource } from "../../src/model/resource.ts";
import type { Thing } from "./model_engine.ts";
import { isBusy, nameOf, type Oracle } from "./oracle.ts";
import type { Workspace, World } from "./world.ts";

/** With every worktree deleted, a client's object stays only for a main checkout, or for a container that may have run on. */
export function judgeCaches({ engine, oracle, journal }: World) {
  const mayHaveRunOn = ({ hasRun, maker }: Thing) => hasRun || maker === "user";
  const mayStay = (thing: Thing): boolean =>
    [thing, ...thing.mountedBy ?? []].some(mayHaveRunOn) || oracle.door.mayBeKept(thing) || isLost(oracle, thing) ||
    engine.usersOf(thing).some(mayStay);
  for (const thing of engine.things) {
    if (thing.maker === "client" && !mayStay(thing)) journal.violation(`leaked the cache ${nameOf(thing)}`);
  }
}

function isLost(oracle: Oracle, thing: Thing) {
  // A user removed it just before a fork's copy mounted it, so the engine made it again without labels.
  const remade = thing.id.startsWith("bosn-") && oracle.world.removedByUser.has(thing.id);
  if (remade && Object.keys(thing.labels).length === 0) return true;
  return oracle.untraceable.has(thing) || oracle.door.wasNeverRecorded(thing);
}

/** `unpinned` have said `done --pinned`. */
export function judgeRest(world: World, rows: readonly Resource[], unpinned: readonly Workspace[]) {
  const { engine, oracle, journal } = world;
  const isAdopted = (thing: Thing) => oracle.adopted.has(thing) && rows.some(({ engineId }) => engineId === thing.id);
  const ours = [...engine.things].filter((thing) => thing.maker !== "user" || isAdopted(thing));
  const isMarker = (name: string) => name.startsWith("bosn-p-");
  const mayStay = (thing: Thing): boolean => {
    if (isLost(oracle, thing) || thing.id.startsWith("bosn-m-")) return true;

    // The engine keeps what a container uses, and an image that another was committed on.
    if (engine.usersOf(thing).some((user) => user.maker === "user" || mayStay(user))) return true;
    if (thing.kind === "image") return isBusy(thing) && !thing.names.some((name) => name.startsWith("bosn/"));
    const pinnable = isMarker(thing.id) || thing.id.startsWith("bosn-s-");
    return pinnable && oracle.mayBePinned(thing, unpinned);
  };
  for (const thing of ours) {
    if (!mayStay(thing)) journal.violation(`leaked ${nameOf(thing)}`);
    const hasRow = rows.some(({ engineId }) => engineId === thing.id);
    const needsRow = thing.kind === "volume" && !thing.anonymous && !isLost(oracle, thing);
    if (needsRow && !hasRow) journal.violation(`no row for ${nameOf(thing)}`);
  }
  for (const { key, name, engineId, state } of rows) {
    // A pin's row outlasts a marker that someone has pruned.
    if (isMarker(name)) continue;
    const thing = ours.find(({ id }) => id === engineId);
    // A pin that came after a removal was cut short keeps it from being finished.
    const isHeldUp = thing && (isBusy(thing) || (state === "removing" && oracle.mayBePinned(thing, unpinned)));
    if (!thing || (state !== "live" && !isHeldUp)) journal.violation(`stale ${state} row ${key}`);
  }
}
