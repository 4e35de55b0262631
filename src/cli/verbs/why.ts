import { messageLines, oneLine } from "../../base/text.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import type { KeepReason } from "../../gc/plan.ts";
import { type HistoryEvent, REMOVED_BY_USER } from "../../registry/history.ts";
import type { RemoveReason } from "../../resources/remover.ts";
import { explain, type WhyView } from "../../views/why.ts";
import type { Call } from "../call.ts";
import { restoreCommand } from "../screens/disposals.ts";
import { resourceFields } from "../screens/status_fields.ts";
import { pinGraceText } from "../screens/status_text.ts";
import { openReader } from "../views.ts";

const MEANINGS: Readonly<Record<KeepReason | RemoveReason, string>> = {
  "leased": "a command or build holds it",
  "pinned": "it is a pinned volume, a named pack, or what a scope starts from",
  "in-use": "a container that stays uses it, or someone has tagged it",
  "unknown": "the engine could not say whether it is in use",
  "running": "it is a running container that was used recently, or that came through the door",
  "kept-data": "it may hold data, so only `bosn done` removes it",
  "quiet-period": "it was adopted less than a day ago",
  "warm": "it is a warm cache",
  "machine-scope": "it is shared by the whole machine, and goes only under pressure",
  "awaits-pressure":
    "removing build cache on this engine makes every other build cold, so it waits until room is needed",
  "superseded": "something newer took its place",
  "workspace-done": "its workspace was declared done",
  "workspace-gone": "its workspace's directory was deleted",
  "idle": "it went unused for longer than the policy allows",
  "orphaned": "the sandbox that it belonged to went",
  "surplus": "newer packs or empty networks are enough, or `gc --all` asked for it",
  "interrupted": "an earlier removal was cut short",
  "cleaned": "you asked for it with `bosn clean` or `bosn restore --replace`",
  "pruned": "a Docker client in its workspace asked for a prune",
  "pressure": "room was needed, and it was the least valuable thing left",
};

interface Answer {
  readonly fields: object;
  readonly text: string;
}

function present({ resource, origin, leases }: WhyView & { state: "present" }, now: number): Answer {
  const { name, kind, workspace, stack, bytes, lastUsedAt, goes, reason, expiresAt, pinnedUntil } = resource;
  const lines = [
    `${name} ${goes ? "goes at the next pass" : "is kept"} (${reason}): ${MEANINGS[reason]}.`,
    `  ${kind}, ${formatBytes(bytes)}, last used ${formatDuration(Math.max(0, now - lastUsedAt))} ago${
      workspace ? ` by ${stack} in ${workspace}` : ""
    }`,
    ...leases.map((purpose) => `  leased by ${purpose}`),
    ...pinnedUntil ? [`  ${pinGraceText(pinnedUntil, now)}`] : [],
    ...expiresAt ? [`  unless it is used again, its time is up in ${formatDuration(expiresAt - now)}`] : [],
  ];
  const fields = { ...resourceFields(resource), state: goes ? "collectable" : "kept", origin: origin ?? null };
  return { fields, text: lines.map(oneLine).join("\n") };
}

function notOurs(name: string, owner: string | undefined): Answer {
  const reason = owner ? "foreign" : "unlabeled";
  const whose = owner ? `belongs to the bosn registry ${owner}` : "was not made by bosn";
  return {
    fields: { name, state: "kept", reason },
    text: `${name} is kept (${reason}): it ${whose}, so it is never touched.`,
  };
}

function past({ at, kind, subject, detail }: HistoryEvent, now: number): Answer {
  const reason = kind === "removed" ? detail : "external";
  const from = kind === REMOVED_BY_USER ? detail : null;
  const meaning = Object.entries(MEANINGS).find(([known]) => known === reason)?.[1] ??
    (from ? `a Docker client in ${from} removed it by name` : "something other than bosn removed it");
  return {
    fields: { name: subject, state: "removed", reason, removed_at: at / 1000, removed_from: from },
    text: `${subject} was removed ${formatDuration(Math.max(0, now - at))} ago, at ${
      new Date(at).toISOString()
    } (${reason}): ${meaning}.`,
  };
}

export async function main(call: Call): Promise<number> {
  const name = call.positionals[0] ?? "";
  using reader = await openReader(call);
  const view = await explain(reader, name);
  const { fields, text } = view.state === "present"
    ? present(view, Date.now())
    : view.state === "removed"
    ? past(view.event, Date.now())
    : notOurs(name, view.registry);
  const stopped = view.state === "not-ours" ? undefined : view.stopped;
  const { archive, notArchived } = view.state === "removed" ? view : {} as Partial<WhyView & { state: "removed" }>;
  const lines = [
    text,
    ...stopped
      ? [`  stopped ${formatDuration(Math.max(0, Date.now() - stopped.at))} ago: [disk.exhausted] ${stopped.detail}`]
      : [],
    ...archive ? [`  it is in the trash: \`${restoreCommand(call, [name])}\` brings it back`] : [],
    ...notArchived ? [`  it could not be archived: ${notArchived}`] : [],
  ];
  return call.report({
    ...fields,
    stopped: stopped ? { code: "disk.exhausted", at: stopped.at / 1000, message: stopped.detail } : null,
    archive: archive ?? null,
    not_archived: notArchived ?? null,
  }, () => lines.map(messageLines).join("\n"));
}
