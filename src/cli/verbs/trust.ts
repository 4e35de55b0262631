import { BosnError, hasCode } from "../../base/errors.ts";
import { printable } from "../../base/text.ts";
import { completeStack } from "../../sandbox/devcontainer/complete.ts";
import { loadManifest } from "../../config/manifest/manifest.ts";
import { prepareStateDirectory } from "../../base/platform/state_paths.ts";
import { requireManifest } from "../../store/scope/workspace.ts";
import { bindsOf, type Grant, hostCommandGrants, stackGrants } from "../../sandbox/trust/grants.ts";
import { exposedRecord, TrustRecord } from "../../sandbox/trust/record.ts";
import type { Call } from "../call.ts";
import { print, printFailure, warn } from "../output.ts";

export async function main(call: Call): Promise<number> {
  const { host, paths } = call;
  const { workspace, prep, insideStacks } = loadManifest(requireManifest(call.cwd, call.value("manifest")));
  const record = new TrustRecord(paths, workspace);
  if (call.has("revoke")) {
    record.clear();
    return call.report({ revoked: true }, () => "Nothing is trusted in this repository now.");
  }
  prepareStateDirectory(host, paths);
  const all = hostCommandGrants(prep, workspace);
  let exposing: string | undefined;
  for (const declared of insideStacks.values()) {
    const complete = await completeStack(declared, workspace, host, { directory: paths.features, refresh: false })
      .catch((error) => {
        if (prep.length === 0 || !hasCode(error, "compose.failed")) throw error;
        warn(`${error.message} It may need \`prep\` to run first, and then ask for more.`);
        return { stack: declared, project: undefined, features: [] };
      });
    all.push(...stackGrants(complete, workspace));
    const mounts = complete.stack.mounts.map(({ hostPath: path, readonly }) => ({ path, readonly }));
    exposing ??= record.voidIfExposed([...mounts, ...bindsOf(complete.project)]);
  }
  const grants = [...new Map(all.map((grant) => [grant.text, grant])).values()];
  if (exposing && grants.length > 0) throw exposedRecord(exposing);
  const missing = record.missing(grants);
  const fields = {
    grants: grants.map((grant) => ({
      text: grant.text,
      files: Object.keys(grant.files ?? {}),
      new: missing.includes(grant),
    })),
  };
  const lineOf = (grant: Grant): string => {
    const files = Object.keys(grant.files ?? {});
    const text = printable(grant.text).replaceAll("\n", "\n        ");
    return `  ${missing.includes(grant) ? "new" : "   "} ${text}${
      files.length > 0 ? `\n        with ${files.join(", ")} as now` : ""
    }`;
  };
  if (grants.length === 0) return call.report(fields, () => "This project asks for nothing that needs trust.");
  if (!call.has("json")) print(["This project may:", ...grants.map(lineOf)].join("\n"));
  const canAsk = !call.has("json") && Deno.stdin.isTerminal() && Deno.stdout.isTerminal();
  if (missing.length > 0 && !call.has("yes") && !(canAsk && confirm("Trust it?"))) {
    const refusal = new BosnError(
      "trust.required",
      "Nothing was trusted.",
      "Run `bosn trust` at a terminal, or add --yes.",
    );
    return printFailure(refusal, call.has("json"), fields);
  }
  record.add(grants);
  return call.report(fields, () => "Trusted, in every worktree of this repository.");
}
