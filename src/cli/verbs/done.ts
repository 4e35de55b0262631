import { attempt } from "../../base/errors.ts";
import { exists } from "../../base/platform/files.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import type { Caller } from "../../daemon/protocol/requests.ts";
import { listProjects } from "../../daemon/views/projects.ts";
import { listSandboxes } from "../../daemon/views/sandboxes.ts";
import { branchAt, linkedWorktrees, owningCheckout } from "../../store/scope/git.ts";
import { whereIs } from "../../store/scope/known_workspaces.ts";
import { scopeName } from "../../store/scope/scope_name.ts";
import { pathBelow, realPath } from "../../store/scope/workspace.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { chooseCheckout } from "../checkout_names.ts";
import { askDaemon } from "../client.ts";
import { disposalFields, disposalLines } from "../screens/disposals.ts";
import { doneText } from "../screens/done.ts";
import { passFields } from "../screens/pass.ts";
import { openReader } from "../views.ts";

export async function main(call: Call): Promise<number> {
  const session = call.value("session");
  const scope = call.value("scope");
  const dryRun = call.has("dry-run");
  const given = ["session", "scope", "pinned", "keep-data", ...call.has("pinned") ? [] : ["data"]].filter((flag) =>
    call.has(flag)
  );
  if (given.length > 1) {
    throw usageError(`--${given[0]} and --${given[1]} each end something different; give one.`, call.verb);
  }
  const reach = call.has("pinned") ? "pins" : call.has("data") ? "data" : call.has("keep-data") ? "caches" : undefined;
  const result = await askDaemon(call, {
    verb: "done",
    caller: await callerFor(call),
    reach,
    dryRun,
    session,
    scope,
    noTrash: call.has("no-trash"),
  });
  const { workspace, known, marked, pinned, left, outside, report } = result;
  const fields = {
    workspace,
    known,
    dry_run: dryRun,
    marked,
    pinned,
    left: left.map(({ name, usedBy }) => ({ name, used_by: usedBy })),
    outside: outside ?? null,
    trash: disposalFields(result.disposals),
    collection: report ? passFields(report, !dryRun) : null,
  };
  return call.report(fields, () =>
    [
      doneText(
        result,
        workspace ?? (session ? `the session ${session}` : scope ?? ""),
        dryRun,
        homeDirectory(call.host),
      ),
      ...disposalLines(call, result.disposals),
    ].join("\n"));
}

/** With a NAME, the request is made as if from that checkout. */
async function callerFor(call: Call): Promise<Caller> {
  const [typed, extra] = call.positionals;
  if (typed === undefined) return call.caller;
  const other = ["session", "scope", "manifest"].find((flag) => call.has(flag));
  if (extra !== undefined || other) {
    throw usageError(`done finishes one thing: "${typed}" cannot go with ${extra ?? `--${other}`}.`, call.verb);
  }
  using reader = await openReader(call);
  const projects = (await listProjects(reader)).map(({ name, directory, workspace = directory, branch, isGone }) => (
    { name, directory, workspace, branch, isReplaced: isGone && exists(workspace) && exists(directory) }
  ));
  const sandboxes = (await listSandboxes(reader)).map(({ record: { key, workspace, workspaceId } }) => {
    const known = reader.registry?.workspaces.get(workspaceId);
    const isReplaced = known !== undefined && whereIs(known).state === "gone" && exists(workspace);
    return { name: scopeName(key), directory: workspace, workspace, branch: null, isReplaced };
  });
  // A worktree of the caller's own repository has as good a claim to the name, even if it has never used Docker.
  const repository = attempt(() => owningCheckout(call.cwd)?.commonDir);
  const unlisted = (repository ? linkedWorktrees(repository) : []).map(realPath)
    .filter((root) =>
      exists(root) && ![...projects, ...sandboxes].some(({ workspace }) => pathBelow(root, workspace) !== undefined)
    )
    .map((root) => ({ name: root, directory: root, workspace: root, branch: branchAt(root), isReplaced: false }));
  const path = attempt(() => realPath(call.absolute(typed)));
  const { workspace } = chooseCheckout([...projects, ...sandboxes, ...unlisted], typed, path, homeDirectory(call.host));
  return exists(workspace) ? call.callerIn(workspace) : { ...call.callerIn("/"), manifest: workspace };
}
