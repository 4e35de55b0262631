import { BosnError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import type { EngineObject } from "../../engine/objects.ts";
import type { KeepReason, RemoveReason } from "../../gc/plan.ts";
import { type HistoryEvent, REMOVED_BY_USER } from "../../registry/history.ts";
import { Registry } from "../../registry/registry.ts";
import { type Decision, effectivePolicy, type Survey, survey } from "../../views/survey.ts";
import type { Call } from "../call.ts";
import { pinGraceText } from "../screens/status_text.ts";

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
  "surplus": "it was beyond packs_keep_last, or `gc --all` asked for it",
  "interrupted": "an earlier removal was cut short",
  "pruned": "a Docker client in its workspace asked for a prune",
  "pressure": "room was needed, and it was the least valuable thing left",
};

interface Answer {
  readonly fields: object;
  readonly text: string;
}

/** An id may be cut short, as Docker shows it. */
function isHandleOf(typed: string, id: string | null | undefined): boolean {
  const hex = typed.replace(/^sha256:/, "");
  return hex.length >= 12 && (id?.replace(/^sha256:/, "").startsWith(hex) ?? false);
}

function present({ facts, verdict, leases, pinnedUntil }: Decision, now: number): Answer {
  const { name, kind, workspace, stack, bytes, lastUsedAt } = facts;
  const until = verdict.action === "remove" ? undefined : verdict.until;
  const lines = [
    `${name} ${verdict.action === "remove" ? "goes at the next pass" : "is kept"} (${verdict.reason}): ${
      MEANINGS[verdict.reason]
    }.`,
    `  ${kind}, ${formatBytes(bytes)}, last used ${formatDuration(Math.max(0, now - lastUsedAt))} ago${
      workspace ? ` by ${stack} in ${workspace}` : ""
    }`,
    ...leases.map(({ purpose }) => `  leased by ${purpose}`),
    ...pinnedUntil ? [`  ${pinGraceText(pinnedUntil, now)}`] : [],
    ...until ? [`  unless it is used again, its time is up in ${formatDuration(until - now)}`] : [],
  ];
  const state = verdict.action === "remove" ? "collectable" : "kept";
  const fields = {
    name,
    kind,
    state,
    reason: verdict.reason,
    bytes,
    workspace,
    last_used: lastUsedAt / 1000,
    expires_at: until ? until / 1000 : null,
    pinned_until: pinnedUntil ? pinnedUntil / 1000 : null,
  };
  return { fields, text: lines.join("\n") };
}

function notOurs(name: string, { census }: Survey): Answer | undefined {
  const isIt = ({ id, names }: EngineObject): boolean =>
    names.includes(name) || names.includes(`${name}:latest`) || isHandleOf(name, id);
  const owner = [...census?.foreign ?? []].find(([, objects]) => objects.some(isIt))?.[0];
  if (!owner && !census?.unlabeled.some(isIt)) return undefined;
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
  using registry = Registry.openForReading(call.paths);
  const seen = registry && await survey(call, registry, await effectivePolicy(call));
  const byId = seen?.records.resources.find(({ engineId }) => isHandleOf(name, engineId))?.key;
  const decision = seen?.decisions.find(({ facts }) => facts.name === name || facts.key === byId);
  const removals =
    registry?.history.events().filter(({ kind }) => ["removed", "vanished", REMOVED_BY_USER].includes(kind)) ?? [];
  const removal = removals.findLast(({ subject }) => subject === name);
  const answer = seen &&
    ((decision && present(decision, seen.now)) ?? notOurs(name, seen) ?? (removal && past(removal, seen.now)));
  if (answer) return call.report(answer.fields, () => answer.text);

  const known = [...seen?.decisions.map(({ facts }) => facts.name) ?? [], ...removals.map(({ subject }) => subject)];
  const close = known.find((other) => other.endsWith(`-${name}`)) ?? nearest(name, known.slice(0, 2000));
  throw new BosnError(
    "object.unknown",
    `bosn knows of nothing named ${name}.`,
    close ? `Did you mean "${close}"?` : "`bosn status --json` lists every name.",
  );
}
