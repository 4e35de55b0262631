import { plural } from "../../base/text.ts";
import { formatBytes, formatDuration, totalBytes } from "../../base/units.ts";
import { shortName } from "../../model/names.ts";
import { type HistoryEvent, REMOVED_BY_USER } from "../../store/registry/history.ts";
import type { WhyView } from "../../daemon/views/why.ts";
import { fitted, shortPath, table, wrapped } from "../output.ts";
import { pinGraceText, REASONS } from "./reasons.ts";
import { resourceFields } from "./status_fields.ts";

interface Answer {
  readonly fields: object;
  readonly headline: string;
  readonly details: readonly string[];
  readonly rows?: readonly (readonly string[])[];
}

export interface WhyContext {
  readonly name: string;
  readonly now: number;
  readonly home: string;
  /** The command that restores it. */
  readonly undo: string;
}

function present({ resource, origin, leases }: WhyView & { state: "present" }, { now, home }: WhyContext): Answer {
  const { name, title, workspace, bytes, lastUsedAt, goes, reason, expiresAt, pinnedUntil } = resource;
  const used = `last used ${formatDuration(Math.max(0, now - lastUsedAt))} ago${
    workspace ? ` in ${shortPath(workspace, home)}` : ""
  }`;
  return {
    fields: { ...resourceFields(resource), state: goes ? "collectable" : "kept", origin: origin ?? null },
    headline: `${shortName(name)} ${goes ? "goes at the next pass" : "is kept"}: ${REASONS[reason][1]}.`,
    details: [
      `${title}, ${formatBytes(bytes)}, ${used}`,
      ...leases.map((purpose) => `leased by ${purpose}`),
      ...pinnedUntil ? [pinGraceText(pinnedUntil, now)] : [],
      ...expiresAt ? [`unless it is used again, its time is up in ${formatDuration(expiresAt - now)}`] : [],
    ],
  };
}

function project({ members, others }: WhyView & { state: "project" }, { name }: WhyContext): Answer {
  return {
    fields: {
      name,
      state: "project",
      objects: members.map((one) => ({ ...resourceFields(one), eligible: one.goes })),
      not_ours: others,
    },
    headline: `${name} is a project with ${plural(members.length, "object")} of bosn's, ${
      formatBytes(totalBytes(members))
    }.`,
    details: others > 0
      ? [
        `it has ${plural(others, "other object")}, which \`bosn adopt --compose\` would take over`,
      ]
      : [],
    rows: members.map((
      { title, bytes, goes, reason },
    ) => [formatBytes(bytes), `${goes ? "goes" : "kept"}: ${REASONS[reason][0]}`, fitted(title, 40)]),
  };
}

function notOurs(owner: string | undefined, { name }: WhyContext): Answer {
  const reason = owner ? "foreign" : "unlabeled";
  const whose = owner ? `belongs to another bosn (${owner.slice(0, 8)})` : "was not made by bosn";
  return {
    fields: { name, state: "kept", reason },
    headline: `${shortName(name)} is kept: it ${whose}, so it stays until you remove it.`,
    details: owner
      ? []
      : ["`bosn adopt --compose` takes over a Compose project, and `bosn clean NAME` removes an object"],
  };
}

function past({ at, kind, subject, detail }: HistoryEvent, { now, home }: WhyContext): Answer {
  const reason = kind === "removed" ? detail : "external";
  const from = kind === REMOVED_BY_USER ? detail : null;
  const meaning = Object.entries(REASONS).find(([known]) => known === reason)?.[1][1] ??
    (from ? `a Docker client in ${shortPath(from, home)} removed it by name` : "something other than bosn removed it");
  return {
    fields: { name: subject, state: "removed", reason, removed_at: at / 1000, removed_from: from },
    headline: `${shortName(subject)} was removed ${formatDuration(Math.max(0, now - at))} ago: ${meaning}.`,
    details: [`at ${new Date(at).toISOString()}`],
  };
}

export function whyScreen(view: WhyView, context: WhyContext): { fields: object; text: string } {
  const { fields, headline, details, rows = [] } = view.state === "present"
    ? present(view, context)
    : view.state === "project"
    ? project(view, context)
    : view.state === "removed"
    ? past(view.event, context)
    : notOurs(view.registry, context);
  const stopped = "stopped" in view ? view.stopped : undefined;
  const { archive, notArchived } = view.state === "removed" ? view : { archive: undefined, notArchived: undefined };
  const more = [
    ...stopped
      ? [`stopped ${formatDuration(Math.max(0, context.now - stopped.at))} ago: [disk.exhausted] ${stopped.detail}`]
      : [],
    ...archive ? [`it is in the trash: \`${context.undo}\` brings it back`] : [],
    ...notArchived ? [`it could not be archived: ${notArchived}`] : [],
  ];
  return {
    fields: {
      ...fields,
      stopped: stopped ? { code: "disk.exhausted", at: stopped.at / 1000, message: stopped.detail } : null,
      archive: archive ?? null,
      not_archived: notArchived ?? null,
    },
    text: [
      ...wrapped(headline),
      ...rows.length > 0 ? [table(rows, "  ", [0])] : [],
      ...[...details, ...more].flatMap((line) => wrapped(line, "  ", "    ")),
    ].join("\n"),
  };
}
