import { familyNamed } from "../../store/adopt/legacy.ts";
import type { AdoptReport } from "../../store/adopt/report.ts";
import { printable } from "../../base/text.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { print, printFailure } from "../output.ts";

export async function main(call: Call): Promise<number> {
  const legacy = call.value("legacy");
  // A mistyped family is reported even with the engine away.
  if (legacy !== undefined) familyNamed(legacy);
  const [directory, extra] = call.positionals;
  if (extra ?? (!call.has("compose") && directory)) {
    throw usageError(`adopt does not take "${extra ?? directory}".`, call.verb);
  }
  const other = ["from-registry", "transfer", "python", "legacy"].find((flag) => call.has(flag));
  if (call.has("compose") && other) throw usageError(`--compose cannot go with --${other}.`, call.verb);
  const request = {
    verb: "adopt" as const,
    caller: { pid: Deno.pid, cwd: "", host: call.host, overrides: call.overrides },
    fromRegistry: call.value("from-registry"),
    transfers: [...call.values("transfer")],
    python: call.has("python"),
    compose: call.has("compose") ? call.absolute(directory ?? ".") : undefined,
    yes: call.has("yes"),
    legacy,
  };
  let report = await askDaemon(call, request);
  const canAsk = !call.has("json") && Deno.stdin.isTerminal() && Deno.stdout.isTerminal();
  const isDoubtful = report.failure?.code === "adopt.confirmation_required" && legacy === undefined;
  if (isDoubtful && canAsk && confirm(printable(`${report.failure?.message} Take it over?`))) {
    report = await askDaemon(call, { ...request, yes: true });
  }
  if (!report.failure) return call.report(fieldsOf(report), () => textOf(report) || "Nothing to adopt was found.");
  if (!call.has("json")) print(textOf(report));
  return printFailure(report.failure, call.has("json"), fieldsOf(report));
}

function fieldsOf({ registryId, adopted, transferred, refused, legacy }: AdoptReport): object {
  if (!legacy) return { adopted, transferred, registry_id: registryId, ...(refused.length > 0 && { refused }) };
  const { family, applied, wouldAdopt, skippedImmutable } = legacy;
  return {
    ...(applied ? { adopted } : { would_adopt: wouldAdopt }),
    skipped_immutable: skippedImmutable,
    refused,
    family,
    registry_id: registryId,
    applied,
  };
}

function textOf({ adopted, transferred, refused, legacy, failure }: AdoptReport): string {
  const unexplained = refused.filter(({ reason }) => !failure?.message.includes(reason));
  const changed = adopted.length + transferred.length > 0;
  return [
    ...adopted.map((name) => `adopted ${name}`),
    ...transferred.map((name) => `transferred ${name}`),
    ...(legacy?.wouldAdopt ?? []).map((name) => `would adopt ${name}`),
    ...(legacy?.skippedImmutable ?? []).map((name) => `skipped ${name}: only volumes are adopted`),
    ...unexplained.map(({ name, reason }) => `refused ${name}: ${reason}`),
    ...(changed ? ["bosn looks after them now. It never deletes their data unasked."] : []),
  ].join("\n");
}
