import { isDeepStrictEqual } from "node:util";
import { attempt } from "../base/errors.ts";
import { randomHex } from "../base/text.ts";
import { type ComposeCall, prepareCall, type PreparedCall, usesNothing } from "../compose/call.ts";
import { composeSettings } from "../compose/checkouts.ts";
import { findProject } from "../compose/files.ts";
import { CHOSEN_PROJECT, doorVariablesFor } from "../engine/client_variables.ts";
import { chosenBuilder, proxyVariables } from "../engine/docker_config.ts";
import type { Engine } from "../engine/engine.ts";
import { clientOwnerName } from "../model/owner.ts";
import { exists } from "../platform/files.ts";
import type { Policy } from "../policy/policy_keys.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { Registry } from "../registry/registry.ts";
import type { Workspace } from "../registry/workspaces.ts";
import { restoreReturned } from "../resources/trash/returns.ts";
import { provideWorktreeFiles } from "../sandbox/worktree_files.ts";
import { owningCheckout } from "../scope/git.ts";
import { recordWorkspace } from "../scope/known_workspaces.ts";
import { realPath, workspaceInCheckout } from "../scope/workspace.ts";
import { linkedWorktreeOf } from "../scope/worktree.ts";
import type { Needs } from "./app.ts";
import { awaitCreations, awaitedPass } from "./gc.ts";

export async function openDoor(
  app: Needs<"doors" | "registry" | "link" | "probe" | "policy">,
  { caller, holderPid, cache, inherit, compose, builds, reports, logicalCwd }: Omit<RequestOf<"door">, "verb">,
): Promise<Results["door"]> {
  const { doors, registry } = app;
  const { host } = caller;
  const { overrides } = caller;
  const policy = overrides.length > 0 ? app.policy.forRequest(overrides) : app.policy.current();
  const [{ store, store: { engine } }, seen] = await Promise.all([app.link.forCaller(host), app.probe(holderPid)]);
  const holder = {
    pid: holderPid,
    startedAt: seen.state === "running" ? seen.startedAt : null,
    compose: Boolean(compose),
    usesNothing: compose ? usesNothing(compose) : undefined,
  };
  const inherited = host.env.DOCKER_HOST?.replace("unix://", "") ?? "";
  const outer = cache ? undefined : doors.at(inherited);
  const here = recordWorkspace(registry, workspaceInCheckout(caller.cwd, caller.manifest));
  // What is made under `wrap --done` is that wrap's to give back. Any other door lasts until another checkout is entered.
  const isSameCheckout = here.checkout?.kind === "directory" || here.checkout?.root === outer?.workspace.checkout?.root;
  const kept = outer?.isWrap || (inherit && isSameCheckout) ? outer : undefined;
  const { workspace, ownerName } = kept ??
    { workspace: here, ownerName: clientOwnerName(cache ? randomHex(4) : undefined) };

  const notes = (await restoreReturned(store, here.id)).map((name) =>
    `this worktree has turned up again, so ${name} is back from the trash`
  );
  if (compose) await provideWorktreeFiles(registry, here, (text) => notes.push(text));
  const call = { cwd: logicalCwd, host, args: compose || [] };
  const place = compose === false ? undefined : findProject(call.cwd, host.env, call.args);
  const prepared = place && exists(place.directory)
    ? prepareCall(registry, await engine.objects.list("view"), policy, call, place)
    : undefined;
  const naming = prepared?.naming ?? await firstNaming(registry, engine, policy, here, call);
  if (naming) doors.awaitNames(naming.worktree, naming.done);

  const subject = owningCheckout(realPath(compose && place ? place.directory : caller.cwd));
  const isElsewhere = subject && subject.root !== workspace.checkout?.root &&
    (subject.linked || workspace.checkout?.kind === "linked");
  const namesOf = isElsewhere && compose !== undefined ? subject.root : undefined;
  const hasOwnPolicy = kept !== undefined && !isDeepStrictEqual(kept.overrides ?? [], overrides);
  const callId = reports || hasOwnPolicy ? randomHex(8) : undefined;
  const holders = kept && !compose && !namesOf && !callId ? [] : [holder];
  const socket = doors.open(workspace, ownerName, holders, engine.api.address, { namesOf, callId, overrides });
  doors.setProxies(socket, { wanted: proxyVariables(host), sent: proxyVariables(host, "default") });
  // For a shell, a name would override those in the files of every project that it goes on to use.
  const project = compose || place?.name === undefined ? prepared?.chosenName : undefined;
  // buildx remembers a builder for one address at a time, and forgets it when it is called with another.
  const builder = builds && !host.env.BUILDX_BUILDER && chosenBuilder(host, builds === "alias");
  const env = {
    ...builder ? { BUILDX_BUILDER: builder } : {},
    ...doorVariablesFor(host, socket),
    ...(project ? { COMPOSE_PROJECT_NAME: project, [CHOSEN_PROJECT]: project } : {}),
  };
  return { socket, env, notes: [...notes, ...prepared?.warnings ?? []] };
}

/** Before a worktree's first `up`, `docker rm NAME` must not reach the main checkout's container either. */
async function firstNaming(
  registry: Registry,
  { objects }: Engine,
  policy: Policy,
  here: Workspace,
  call: ComposeCall,
): Promise<PreparedCall["naming"]> {
  const worktree = linkedWorktreeOf(here);
  if (!worktree || registry.moves.of(worktree.token).some(({ kind }) => kind === "project")) return undefined;
  const isolates = attempt(() => composeSettings(here.directory, policy).isolation === "always");
  const place = isolates ? findProject(call.cwd, call.host.env, []) : undefined;
  const naming = place &&
    prepareCall(registry, await objects.list(), policy, { ...call, args: ["create"] }, place).naming;
  // This call may be about other files than the usual ones.
  return naming && { ...naming, done: naming.done.catch(() => {}) };
}

export async function endWrap(
  app: Needs<"doors" | "link" | "policy">,
  { caller, socket }: RequestOf<"door-done">,
): Promise<Results["door-done"]> {
  app.doors.endWrap(socket);
  const runtime = await app.link.forCaller(caller.host);
  await awaitCreations(app.doors, runtime);
  return await awaitedPass(app.doors, runtime, {
    policy: app.policy.forRequest([]),
    apply: true,
    measure: new Set(),
    trashOnly: new Set(),
  });
}

export function reportOfDoor({ doors }: Needs<"doors">, { socket }: RequestOf<"door-report">): Results["door-report"] {
  return doors.at(socket)?.report ?? { disposals: [], notes: [] };
}
