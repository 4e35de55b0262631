// Calls that make nothing, but show that a workspace works with an object.
import * as v from "valibot";
import { concat } from "../base/byte_stream.ts";
import { SECOND } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { encode } from "../base/text.ts";
import { checkoutsOfProject, composeSettings } from "../compose/checkouts.ts";
import { usualName } from "../compose/files.ts";
import { mistakableFor } from "../compose/project_name.ts";
import { listedContainer } from "../engine/object_replies.ts";
import type { Container } from "../engine/objects.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT } from "../model/labels.ts";
import { resourceKey } from "../model/resource.ts";
import { exists } from "../base/platform/files.ts";
import { projectSubject } from "../store/keeping.ts";
import { type Answer, type Exchange, failureText } from "./exchange.ts";
import { explainClash } from "./isolation/clashes.ts";
import type { Filters } from "./isolation/filters.ts";
import { startIsolated } from "./isolation/starts.ts";
import { showListing, shownAnswer } from "./isolation/views.ts";
import { ownerOfClient } from "./owners.ts";
import { type DoorRequest, leaseFor, logErrors } from "./request.ts";
import { share, shareContainer, touchContainer } from "./sharing.ts";

const ENTRY_NOTED_EVERY_MS = 10 * SECOND;

/** Start, exec, attach and copy. What follows may be a stream that lasts for days, so the lease ends before it. */
export async function enterContainer(exchange: Exchange, request: DoorRequest, name: string): Promise<Answer | void> {
  const { api, objects } = request.store.engine;
  const container = await objects.container(name).catch(() => undefined);
  // The engine refuses to enter a paused container, and a snapshot's pause is over in a moment.
  if (container) await request.store.pauses.waitForCopies(container.id);
  // A stop is let through, since that is how the user frees such a volume.
  for (const volume of container?.volumes ?? []) await request.store.discardIfHalfRemoved(volume);
  {
    using lease = leaseFor(request);
    // Copying files out only reads.
    if (container && exchange.method === "GET" && exchange.path.endsWith("/archive")) touchContainer(lease, container);
    else if (container) await logErrors(request, () => shareContainer(lease, [request.caller], container));
    if (container) noteEntry(request, container);
    if (container && exchange.path.endsWith("/attach")) noteAttach(request, container);
    if (/start$/.test(exchange.path)) {
      using _starting = container && await request.writers.expect(container.id);
      const start = async (): Promise<Answer> => await exchange.ask(api.address, await exchange.text());
      const answer = await (container ? startIsolated(request, container, start) : start());
      await exchange.answer(await explainClash(request, answer));
      return void (container && await logErrors(request, () => noteStart(request, container)));
    }
  }
  await (container && exchange.path.endsWith("/attach")
    ? relayStream(exchange, request, container.id)
    : exchange.splice(api.address));
}

/** `ls` shows how long a service has been idle. A write for each call would slow every `exec`. */
function noteEntry({ store: { registry, clock } }: DoorRequest, { id }: Container): void {
  const row = registry.resources.get(resourceKey("container", id));
  if (!row?.project || clock.now() - (row.evidence.enteredAt ?? 0) < ENTRY_NOTED_EVERY_MS) return;
  registry.ifWritable(() => registry.resources.note(row.key, { enteredAt: clock.now() }));
}

/** A client that attaches before the first start runs the container in the foreground. */
function noteAttach({ store: { registry } }: DoorRequest, { id, details }: Container): void {
  const row = registry.resources.get(resourceKey("container", id));
  const hasRun = Date.parse(details?.startedAt ?? "") > 0;
  if (row?.evidence.oneShot === "created" && !hasRun) {
    registry.ifWritable(() => registry.resources.note(row.key, { oneShot: "attached" }));
  }
}

/** Any start but the first in the foreground makes a container plain data. */
async function noteStart(
  { store: { registry: { resources }, engine } }: DoorRequest,
  { id }: Container,
): Promise<void> {
  const key = resourceKey("container", id);
  const started = resources.get(key)?.evidence.oneShot === "attached" ? await engine.objects.container(id) : undefined;
  const firstStartedAt = started?.details?.startedAt;
  resources.note(key, { oneShot: started && "started", firstStartedAt, stoppingUntil: undefined, unfit: undefined });
}

/** The output of a container or an exec. If the disk guard ends it, the reason is added as its last words on stderr. */
export function relayStream(exchange: Exchange, { store, writers }: DoorRequest, id: string): Promise<void> {
  return exchange.splice(store.engine.api.address, {
    down(chunk) {
      const notice = chunk ? undefined : writers.noticeFor(id);
      if (!notice) return Promise.resolve(chunk ?? new Uint8Array());
      const text = encode(`${failureText(notice.reason)}${notice.terminal ? "\r" : ""}\n`);
      return Promise.resolve(notice.terminal ? text : stderrFrame(text));
    },
  });
}

function stderrFrame(text: Uint8Array): Uint8Array {
  const header = Uint8Array.of(2, 0, 0, 0, 0, 0, 0, 0);
  new DataView(header.buffer).setUint32(4, text.length);
  return concat([header, text]);
}

/** The end of a run restarts the clocks, or those of its volumes would have run while it did. */
export async function stopContainer(exchange: Exchange, request: DoorRequest, name: string): Promise<Answer> {
  const { api, objects } = request.store.engine;
  using lease = leaseFor(request);
  await logErrors(request, async () => {
    const container = await objects.container(name);
    if (container?.state === "running") touchContainer(lease, container);
  });
  return await exchange.ask(api.address, await exchange.text());
}

/** Compose asks before it creates a volume, so this is where it must find a half-removed one gone. */
export async function inspectVolume(exchange: Exchange, request: DoorRequest, name: string): Promise<Answer | void> {
  // If it cannot go, the user may be looking for the reason.
  await request.store.discardIfHalfRemoved(name).catch(() => {});
  const { address } = request.store.engine.api;
  if (!exchange.isFromCompose) return await exchange.splice(address);
  return shownAnswer(exchange, request, "volume", await exchange.ask(address, ""));
}

/** The project that a listing is narrowed to. */
export function listedProject({ label: labels = [] }: Filters): string | undefined {
  return labels.find((label) => label.startsWith(`${COMPOSE_PROJECT}=`))?.slice(COMPOSE_PROJECT.length + 1) ||
    undefined;
}

/** A `compose up` that finds its project running starts nothing, so its listing is the only sign of that use. Any other listing only reads. */
export async function listProject(exchange: Exchange, request: DoorRequest, project: string): Promise<void> {
  const { store: { registry }, caller } = request;

  const isExpected = request.compose !== undefined && (request.compose.project ?? project) === project;
  if (exchange.isFromCompose && !isExpected) await refuseIfMistaken(request, project);
  else if (exchange.isFromCompose && !request.compose?.onlyReads) await refuseIfShared(request, project);
  const { workspace, stack } = ownerOfClient(caller);
  // Watching one's own project go must not take back a `done`.
  const shared = registry.resources.ofProject(project).flatMap(({ key }) => registry.uses.on(key))
    .some((use) => use.workspace !== workspace || use.stack !== stack);
  if (shared && exchange.isFromCompose && !request.compose?.usesNothing) {
    using lease = leaseFor(request);
    await logErrors(request, () => share(lease, [caller], [projectSubject(project)]));
  }
  await exchange.answer(await showListing(exchange, request));
}

/** A project that `-p` names has that name in every checkout, so bosn cannot give a worktree one of its own. */
async function refuseIfShared({ store, worktree, policy }: DoorRequest, project: string): Promise<void> {
  const pair = worktree && store.registry.isolation.project(worktree.token, project);
  if (!worktree || (pair && pair.mainProject !== project)) return;
  const { isolation, isOnlyForStack, shared } = composeSettings(
    pair?.directory ?? worktree.root,
    policy,
    store.registry,
  );
  if (isolation === "off" || isOnlyForStack || shared.includes(project)) return;
  const other = checkoutsOfProject(store.registry, await store.engine.objects.containers(), project)
    .find((root) => root !== worktree.root);
  if (other === undefined) return;
  throw new BosnError(
    "compose.shared",
    `The project "${project}" is that of ${other}, with its containers and data.`,
    `Leave out -p, give each checkout another name, or accept this with shared = ["${project}"] under [compose] in bosn.toml.`,
  );
}

/** Every Compose command lists its project first, so this comes before a `down -v` can reach another checkout's. */
async function refuseIfMistaken({ store, caller, worktree, policy }: DoorRequest, project: string): Promise<void> {
  const query = { all: "1", filters: JSON.stringify({ label: [`${COMPOSE_PROJECT}=${project}`] }) };
  const containers = await store.engine.api.json(
    { method: "GET", path: "/containers/json", query },
    v.array(listedContainer),
  );
  const directory = mistakableFor(project, [
    ...store.registry.composeProjects.all().filter(({ name }) => name === project).map((one) => one.directory),
    ...containers.flatMap(({ labels }) => labels[COMPOSE_DIRECTORY] ?? []),
  ], caller.workspace);
  const other = worktree &&
    checkoutsOfProject(store.registry, containers, project).find((root) => root !== worktree.root);
  const isIsolated = other &&
    composeSettings(caller.workspace.directory, policy, store.registry).isolation === "always";
  // Nothing shows in which directory Compose was started, and one that bosn renamed would ask for this name too.
  const namesake = store.registry.composeProjects.all()
    .find((one) => one.name !== project && usualName(one.directory) === project && exists(one.directory));
  if (directory === undefined && !isIsolated && !namesake) return;
  throw new BosnError(
    "compose.ambiguous",
    directory ?? other
      ? `The project "${project}" is that of ${directory ?? other}, and this worktree would have one of the same name.`
      : `The project "${project}" could also mean that of ${namesake?.directory}, which is called "${namesake?.name}".`,
    "Call Compose as `docker compose` from the PATH that bosn set, or as `bosn docker compose`, which tell them apart.",
  );
}
