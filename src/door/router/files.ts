// The small files through which the daemon and the CLI instruct the router, and the router reports.
import * as v from "valibot";
import { attempt } from "../../base/errors.ts";
import { exists, replaceFile } from "../../base/platform/files.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { linkedWorktrees } from "../../store/scope/git.ts";
import { isSamePlace, isSameRepository, PLACE, type Place, placeAround } from "../../compose/ports/places.ts";

function readJson<T>(path: string, schema: v.GenericSchema<unknown, T>): T | undefined {
  return attempt(() => v.parse(schema, JSON.parse(Deno.readTextFileSync(path))));
}

const ORDER = v.object({ engineSocket: v.string(), isEngineLocal: v.boolean(), registryId: v.string() });
/** Tells the router whose containers to serve. The file exists for as long as any container needs the router. */
export type Order = Readonly<v.InferOutput<typeof ORDER>>;

export function readOrder(paths: StatePaths): Order | undefined {
  return readJson(paths.routerOrder, ORDER);
}

export function writeOrder(paths: StatePaths, order: Order): void {
  const text = JSON.stringify(v.parse(ORDER, order));
  if (JSON.stringify(readOrder(paths)) !== text) replaceFile(paths.routerOrder, text);
}

function stillExists(place: Place): boolean {
  const roots = [place.root.path, ...linkedWorktrees(place.repository.path)].filter(exists);
  return roots.map(placeAround).some((one) => typeof one === "object" && isSamePlace(one, place));
}

/** The checkouts in focus, one for each repository, the latest first. A focus ends with its checkout. */
export function readFocus(paths: StatePaths): Place[] {
  return readJson(paths.routerFocus, v.array(PLACE))?.filter(stillExists) ?? [];
}

export function writeFocus(paths: StatePaths, place: Place): void {
  const others = readFocus(paths).filter((one) => !isSameRepository(one, place));
  replaceFile(paths.routerFocus, JSON.stringify([place, ...others]));
}

const REFUSED = v.object({
  at: v.number(),
  port: v.number(),
  reason: v.picklist([
    "other-user",
    "deleted-directory",
    "orphan-worktree",
    "vm-proxy",
    "unknown-container",
    "ambiguous",
    "down",
    "focus-down",
    "taken",
  ]),
  checkout: v.optional(v.string()),
});
/** A connection that the router refused, or, for `taken`, a port that it could not hold. */
export type Refused = Readonly<v.InferOutput<typeof REFUSED>>;

const REFUSALS_KEPT = 20;
const REPEATS_IGNORED_MS = 10_000;

/** The latest first. */
export function readRefusals(paths: StatePaths): Refused[] {
  return readJson(paths.routerRefusals, v.array(REFUSED)) ?? [];
}

/** Keeps only the latest refusal of each kind, so that a client that retries pushes out nothing. */
export function recordRefusal(paths: StatePaths, refused: Refused): void {
  const { same = [], others = [] } = Object.groupBy(
    readRefusals(paths),
    ({ port, reason, checkout }) =>
      port === refused.port && reason === refused.reason && checkout === refused.checkout ? "same" : "others",
  );
  if (same.some(({ at }) => refused.at - at < REPEATS_IGNORED_MS)) return;
  attempt(() => replaceFile(paths.routerRefusals, JSON.stringify([refused, ...others].slice(0, REFUSALS_KEPT))));
}

/** By container id, about when the router last carried a connection to that container. */
export function readLastConnections(paths: StatePaths): Record<string, number> {
  return readJson(paths.routerConnections, v.record(v.string(), v.number())) ?? {};
}

export function writeLastConnections(paths: StatePaths, times: Record<string, number>): void {
  attempt(() => replaceFile(paths.routerConnections, JSON.stringify(times)));
}
