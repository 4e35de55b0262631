// What may be left once everything is done and every clock has run out.
import type { Resource } from "../../src/model/resource.ts";
import type { Thing } from "./model_engine.ts";
import { isBusy, label, nameOf } from "./oracle.ts";
import type { Workspace, World } from "./world.ts";

export function judgeRest(world: World, rows: readonly Resource[], stillPinning: readonly Workspace[]) {
  const { engine, oracle, journal } = world;
  const ours = [...engine.things].filter(({ maker }) => maker === "bosn");
  const isMarker = (name: string) => name.startsWith("bosn-p-");
  const mayStay = (thing: Thing) => {
    if (oracle.untraceable.has(thing) || thing.id.startsWith("bosn-m-")) return true;
    if (thing.kind === "image") return isBusy(thing) && !thing.names.some((name) => name.startsWith("bosn/"));
    const pinnable = isMarker(thing.id) || thing.id.startsWith("bosn-s-");
    return pinnable && stillPinning.some(({ path }) => path === label(thing.labels, "workspace"));
  };
  for (const thing of ours) {
    if (!mayStay(thing)) journal.violation(`leaked ${nameOf(thing)}`);
    const hasRow = rows.some(({ engineId }) => engineId === thing.id);
    if (thing.kind === "volume" && !thing.anonymous && !hasRow) journal.violation(`no row for ${nameOf(thing)}`);
  }
  for (const { key, name, engineId, state } of rows) {
    // A pin's row outlasts a marker that someone has pruned.
    if (isMarker(name)) continue;
    const thing = ours.find(({ id }) => id === engineId);
    if (!thing || (state !== "live" && !isBusy(thing))) journal.violation(`stale ${state} row ${key}`);
  }
}
