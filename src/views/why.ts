import { BosnError } from "../base/errors.ts";
import { nearest } from "../base/nearest.ts";
import type { EngineObject } from "../engine/objects.ts";
import type { Resource } from "../model/resource.ts";
import { type HistoryEvent, NOT_ARCHIVED, REMOVED_BY_USER, STOPPED_WRITER } from "../registry/history.ts";
import { listArchives } from "../resources/trash/archives.ts";
import type { Reader } from "./reader.ts";
import { type ResourceView, type Survey, survey } from "./status.ts";

export type WhyView =
  | {
    readonly state: "present";
    readonly resource: ResourceView;
    /** Absent for build cache. */
    readonly origin?: Resource["origin"];
    readonly leases: readonly string[];
    /** When the disk guard last stopped it. */
    readonly stopped?: HistoryEvent;
  }
  /** `registry` is that of the other bosn which made it. */
  | { readonly state: "not-ours"; readonly registry?: string }
  | {
    readonly state: "removed";
    readonly event: HistoryEvent;
    readonly stopped?: HistoryEvent; /** Its id in the trash. */
    readonly archive?: string; /** Why it has none. */
    readonly notArchived?: string;
  };

/** An id may be cut short, as Docker shows it. */
function isHandleOf(typed: string, id: string | null | undefined): boolean {
  const hex = typed.replace(/^sha256:/, "");
  return hex.length >= 12 && (id?.replace(/^sha256:/, "").startsWith(hex) ?? false);
}

export async function explain(reader: Reader, name: string): Promise<WhyView> {
  const { registry } = reader;
  const { view, records, census } = registry
    ? await survey(reader, registry, reader.policy().values)
    : {} as Partial<Survey>;
  const byId = records?.resources.find(({ engineId }) => isHandleOf(name, engineId))?.key;
  const resource = view?.resources.find((one) => one.name === name || one.key === byId);
  const events = registry?.history.events() ?? [];
  const stopOf = (subject: string): HistoryEvent | undefined =>
    events.findLast((event) => event.kind === STOPPED_WRITER && event.subject === subject);
  if (resource && records) {
    const holders = records.holds.filter((hold) => hold.resource === resource.key).map(({ lease }) => lease);
    const leases = records.leases.filter(({ requestId }) => holders.includes(requestId)).map(({ purpose }) => purpose);
    const [row, last] = [registry?.resources.get(resource.key), stopOf(resource.name)];
    const stopped = last && row && last.at >= row.createdAt ? last : undefined;
    return { state: "present", resource, origin: row?.origin, leases, stopped };
  }

  const isIt = ({ id, names }: EngineObject): boolean =>
    names.includes(name) || names.includes(`${name}:latest`) || isHandleOf(name, id);
  const owner = [...census?.foreign ?? []].find(([, objects]) => objects.some(isIt))?.[0];
  if (owner || census?.unlabeled.some(isIt)) return { state: "not-ours", registry: owner };
  const removals = events.filter(({ kind }) => ["removed", "vanished", REMOVED_BY_USER, STOPPED_WRITER].includes(kind));
  const archive = listArchives(reader.viewer.paths.trash).find((one) => one.name === name);
  // An archive outlives the database.
  const event = removals.findLast(({ subject }) => subject === name) ??
    (archive && { at: archive.removedAt, kind: REMOVED_BY_USER, subject: name, detail: archive.from });
  const lost = events.findLast(({ kind, subject }) => kind === NOT_ARCHIVED && subject === name);
  const notArchived = lost && lost.at > (archive?.removedAt ?? 0) ? lost.detail : undefined;
  if (event) {
    return {
      state: "removed",
      event,
      stopped: stopOf(name),
      archive: notArchived ? undefined : archive?.id,
      notArchived,
    };
  }

  const known = [...view?.resources.map((one) => one.name) ?? [], ...removals.map(({ subject }) => subject)];
  const close = known.find((other) => other.endsWith(`-${name}`)) ?? nearest(name, known.slice(0, 2000));
  throw new BosnError(
    "object.unknown",
    `bosn knows of nothing named ${name}.`,
    close ? `Did you mean "${close}"?` : "`bosn status --json` lists every name.",
  );
}
