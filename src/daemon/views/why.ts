// Finds what a name means, and why that object stays or went.
import { basename } from "node:path";
import { attempt, BosnError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import { knownProjects } from "../../compose/known_projects.ts";
import type { EngineObject } from "../../engine/objects.ts";
import { familiarName } from "../../engine/pull/reference.ts";
import type { Resource } from "../../model/resource.ts";
import { sightingKey } from "../../store/outside/listing_uses.ts";
import { type HistoryEvent, NOT_ARCHIVED, REMOVED_BY_USER, STOPPED_WRITER } from "../../store/registry/history.ts";
import { everyObject } from "../../store/proof.ts";
import { listEntries } from "../../store/trash/entries.ts";
import { realPath } from "../../store/scope/workspace.ts";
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
  | { readonly state: "project"; readonly members: readonly ResourceView[]; readonly others: number }
  /** `registry` is that of the other bosn which made it. */
  | { readonly state: "not-ours"; readonly registry?: string }
  | {
    readonly state: "removed";
    readonly event: HistoryEvent;
    readonly stopped?: HistoryEvent;
    /** Its id in the trash. */
    readonly archive?: string;
    /** Why it has none. */
    readonly notArchived?: string;
  };

const SHORTEST_ID = 4;
const PARTS_SHOWN = 5;

/** An id may be cut short, as for Docker. A volume's id is its name, which may begin with such digits by chance. */
function isHandleOf(typed: string, id: string | null | undefined): boolean {
  const hex = typed.replace(/^sha256:/, "");
  return hex.length >= SHORTEST_ID && (/^(?:sha256:)?([0-9a-f]{64})$/.exec(id ?? "")?.[1]?.startsWith(hex) ?? false);
}

export async function explain(reader: Reader, name: string): Promise<WhyView> {
  const { registry } = reader;
  const { view, records, census, listing } = registry
    ? await survey(reader, registry, reader.policy().values)
    : {} as Partial<Survey>;
  const isNamed = ({ kind, names }: EngineObject): boolean =>
    names.includes(kind === "image" ? familiarName(name) : name.replace(/^\//, ""));
  const objects = listing ? everyObject(listing) : [];
  const byId = objects.filter(({ id }) => isHandleOf(name, id));
  const object = objects.find(isNamed) ?? (byId.length === 1 ? byId[0] : undefined);
  const key =
    records?.resources.find(({ engineId, kind }) =>
      object ? kind === object.kind && engineId === object.id : isHandleOf(name, engineId)
    )?.key ?? (object && sightingKey(object));
  const resource = view?.resources.find((one) => one.key === key) ??
    view?.resources.find((one) => !object && one.name === name);
  const events = registry?.history.events() ?? [];
  const stopOf = (subject: string): HistoryEvent | undefined =>
    events.findLast((event) => event.kind === STOPPED_WRITER && event.subject === subject);
  if (resource && records) {
    const holders = records.holds.filter((hold) => hold.resource === resource.key).map(({ lease }) => lease);
    const leases = records.leases.filter(({ requestId }) => holders.includes(requestId)).map(({ purpose }) => purpose);
    const row = registry?.resources.get(resource.key);
    const last = stopOf(resource.name);
    const stopped = last && row && last.at >= row.createdAt ? last : undefined;
    return { state: "present", resource, origin: row?.origin, leases, stopped };
  }

  const owner = [...census?.foreign ?? []].find(([, all]) => all.some((one) => one === object))?.[0];
  if (object) return { state: "not-ours", registry: owner };
  const ofProject = knownProjects(listing, registry).get(name)?.objects ?? [];
  const keys = records?.resources.filter(({ engineId }) => ofProject.some(({ id }) => id === engineId)).map((row) =>
    row.key
  );
  const directory = attempt(() => realPath(reader.viewer.absolute(name)));
  const members = view?.resources.filter(({ key, workspace, shared, isMarker }) =>
    !isMarker &&
    (ofProject.length > 0 ? keys?.includes(key) : !shared && (workspace === directory || basename(workspace) === name))
  ) ?? [];
  if (members.length + ofProject.length > 0) {
    return { state: "project", members, others: Math.max(0, ofProject.length - members.length) };
  }
  const removals = events.filter(({ kind }) => ["removed", "vanished", REMOVED_BY_USER, STOPPED_WRITER].includes(kind));
  const archive = listEntries(reader.viewer.paths.trash).find((one) => one.name === name);
  // An archive outlives the database.
  const event = removals.findLast(({ subject }) => subject === name || subject === familiarName(name)) ??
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
  const parts = new Set(removals.flatMap(({ subject }) => subject.startsWith(`${name}_`) ? subject : []));
  if (parts.size > 0) {
    const next = `Ask about one of the objects that it had: ${[...parts].slice(0, PARTS_SHOWN).join(", ")}.`;
    throw new BosnError("object.unknown", `Nothing is left of the project ${name}.`, next);
  }
  const close = known.find((other) => other.endsWith(`-${name}`)) ?? nearest(name, known.slice(0, 2000));
  throw new BosnError(
    "object.unknown",
    `bosn knows of nothing named ${name}.`,
    close ? `Did you mean "${close}"?` : "`bosn status --all` lists every name.",
  );
}
