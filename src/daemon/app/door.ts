// The use cases that open a door for a Docker client, hold it, and end a `wrap`.
import { isDeepStrictEqual } from "node:util";
import { onAbort } from "../../base/abort.ts";
import { attempt, BosnError } from "../../base/errors.ts";
import { randomHex } from "../../base/text.ts";
import { provideEnvFiles, provideWorktreeFiles } from "../../compose/worktree_files.ts";
import {
  type ComposeCall,
  onlyReads,
  prepareCall,
  type PreparedCall,
  usesNothing,
} from "../../door/isolation/compose_call.ts";
import { composeSettings } from "../../compose/checkouts.ts";
import { findProject } from "../../compose/files.ts";
import { markOwnNames, unmarkOwnNames } from "../../door/isolation/own_name_marks.ts";
import { CHOSEN_PROJECT, doorVariablesFor, outerEngineVariables } from "../../engine/client_variables.ts";
import { engineCandidates } from "../../engine/discovery.ts";
import { chosenBuilder, engineChoiceFiles, proxyVariables } from "../../engine/docker_config.ts";
import type { Engine } from "../../engine/engine.ts";
import { upFrom } from "../../config/manifest/manifest_file.ts";
import { CLIENTS, nameOfRole } from "../../model/owner.ts";
import { exists } from "../../base/platform/files.ts";
import type { Environment, Host } from "../../base/platform/host.ts";
import { identify } from "../../base/platform/process.ts";
import { describeAddress } from "../../base/platform/socket.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { BOUND_ENGINE, type Registry } from "../../store/registry/registry.ts";
import type { Workspace } from "../../store/registry/workspaces.ts";
import { restoreReturned } from "../../store/trash/returns.ts";
import { owningCheckout } from "../../store/scope/git.ts";
import { recordWorkspace } from "../../store/scope/known_workspaces.ts";
import { pathBelow, realPath, workspaceInCheckout } from "../../store/scope/workspace.ts";
import { linkedWorktreeOf } from "../../store/scope/worktree.ts";
import type { Needs, Sender } from "./app.ts";
import { awaitCreations, awaitedPass } from "./gc.ts";

export async function openDoor(
  app: Needs<"doors" | "registry" | "link" | "probe" | "policy" | "paths">,
  request: Omit<RequestOf<"door">, "verb">,
): Promise<Results["door"]> {
  const { caller, holderPid, cache, inherit, compose, builds, reports, logicalCwd } = request;
  const { doors, registry, paths } = app;
  const { host, overrides } = caller;
  const policy = overrides.length > 0 ? app.policy.forRequest(overrides) : app.policy.current();
  const [{ store, store: { engine } }, holder] = await Promise.all([
    app.link.forCaller(asDockerChooses(registry, host, request.engineVariables)),
    identify(app.probe, holderPid, caller.pidNamespace),
  ]);
  const inherited = host.env.DOCKER_HOST?.replace("unix://", "") ?? "";
  const outer = cache ? undefined : doors.at(inherited);
  const here = recordWorkspace(registry, workspaceInCheckout(caller.cwd, caller.manifest));
  // What is made under `wrap --done` is that wrap's to give back. Any other door lasts until another checkout is entered.
  const isSameCheckout = here.checkout?.kind === "directory" || here.checkout?.root === outer?.workspace.checkout?.root;
  const kept = outer?.isWrap || (inherit && isSameCheckout) ? outer : undefined;
  const { workspace, ownerName } = kept ??
    { workspace: here, ownerName: cache ? nameOfRole({ kind: "wrap", id: randomHex(4) }) : CLIENTS };

  const notes = (await restoreReturned(store, here.id)).map((name) =>
    `this worktree has turned up again, so ${name} is back from the trash`
  );
  const call = { cwd: logicalCwd, host, args: compose || [] };
  if (compose) {
    notes.push(...await provideEnvFiles(registry, policy, here, call));
    await provideWorktreeFiles(registry, policy, here, (text) => notes.push(text));
  }
  const place = compose ? findProject(call.cwd, host.env, call.args) : undefined;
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
  const composeCall = compose
    ? { project: prepared?.project, usesNothing: usesNothing(compose), onlyReads: onlyReads(compose) }
    : undefined;
  const variant = { namesOf, callId, overrides, compose: composeCall };
  const isOuterDoor = kept && !compose && !namesOf && !callId;
  const socket = doors.open(workspace, ownerName, holder && !isOuterDoor ? [holder] : [], engine.api.address, variant);
  doors.setProxies(socket, { wanted: proxyVariables(host), sent: proxyVariables(host, "default") });

  const project = prepared?.chosenName;
  if (place && prepared) {
    const directory = realPath(place.directory);
    if (!composeCall?.usesNothing) doors.tickets.noteProject(prepared.project, directory);
    if (naming && subject) markOwnNames(paths, subject.root, "");
    const adminDir = (naming || project) && subject && owningCheckout(subject.root)?.adminDir;
    if (adminDir) markOwnNames(paths, adminDir, "");
    if (project) markOwnNames(paths, directory, project);
    else if (!place.isFlagged && !naming && !composeCall?.usesNothing) unmarkOwnNames(paths, directory);
  }
  // buildx remembers a builder for one address at a time, and forgets it when it is called with another.
  const builder = builds && !host.env.BUILDX_BUILDER && chosenBuilder(host, builds === "alias");
  const env = {
    ...builder ? { BUILDX_BUILDER: builder } : {},
    ...doorVariablesFor(host, socket),
    ...(project ? { COMPOSE_PROJECT_NAME: project, [CHOSEN_PROJECT]: project } : {}),
  };
  const isRepeatable = !callId && !cache && (!compose || (place?.isNameStatic && (!naming || place.areNamesStatic)));
  const files = [
    ...placesOfWorkspace(caller.cwd, here),
    ...engineChoiceFiles(host),
    app.policy.path,
    ...place?.sources ?? [],
  ];
  // If the names cannot be worked out, the next call must try again.
  naming?.done.catch(() => doors.tickets.revoke());
  const terms = isRepeatable ? doors.tickets.issue(files) : undefined;
  return { socket, env, notes: [...notes, ...prepared?.warnings ?? []], isHeld: holder !== undefined, terms };
}

/** The files whose change could put a directory in another workspace. A main checkout's `.git` changes all the time. */
function placesOfWorkspace(cwd: string, { directory, checkout }: Workspace): string[] {
  const root = checkout?.root ?? directory;
  return [...upFrom(cwd)].filter((one) => pathBelow(root, one) !== undefined)
    .flatMap((one) => [`${one}/bosn.toml`, ...one === root && checkout?.kind === "main" ? [] : [`${one}/.git`]]);
}

/**
 * The environment in which bosn finds the very engine that Docker's CLI would. Throws `engine.mismatch`, without any
 * connection to it, if that is another engine than the registry's.
 */
function asDockerChooses(registry: Registry, host: Host, flags: Environment = {}): Host {
  const env = { ...host.env, ...outerEngineVariables(host), ...flags };
  const [first, ...fallbacks] = engineCandidates({ ...host, env });
  const wantsPodman = Boolean(host.env.BOSN_ENGINE === "podman" || host.env.CONTAINER_HOST);
  if (!first || (wantsPodman && fallbacks.length > 0)) return { ...host, env };
  const bound = registry.get(BOUND_ENGINE)?.address;
  const { address } = first;
  const resolved = address.transport === "unix" ? { ...address, path: realPath(address.path) } : address;
  // A remote engine must not become the registry's just because Docker was pointed at it first.
  if (bound ? describeAddress(bound) !== describeAddress(resolved) : address.transport !== "unix") {
    throw new BosnError(
      "engine.mismatch",
      `Docker is pointed at ${describeAddress(address)}, which is not the engine that bosn keeps track of.`,
      "Switch back, or give that engine a state directory of its own with BOSN_STATE_DIR.",
    );
  }
  return { ...host, env: fallbacks.length > 0 ? { ...env, DOCKER_HOST: describeAddress(address) } : env };
}

export async function holdDoor(
  { doors }: Needs<"doors">,
  { socket }: RequestOf<"door-hold">,
  { gone }: Sender,
): Promise<null> {
  using _held = doors.use(socket);
  await new Promise((resolve) => onAbort(gone, () => resolve(undefined)));
  return null;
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
  if (!worktree || registry.isolation.projectsOf(worktree.token).length > 0) return undefined;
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
