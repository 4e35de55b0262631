// Gathers the clues to a caller's checkout, from the process or the container behind its connection.
import { dirname } from "node:path";
import { systemClock } from "../../base/clock.ts";
import { attempt } from "../../base/errors.ts";
import { exists } from "../../base/platform/files.ts";
import { isInSubnet, isOwnAddress, type TcpEnd } from "../../base/platform/ip_address.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { readSubnets } from "../../engine/addresses.ts";
import type { EngineApi } from "../../engine/api.ts";
import { type NetworkedContainer, readNetworked } from "../../engine/networked.ts";
import { bosnLabelsOf, COMPOSE_DIRECTORY } from "../../model/labels.ts";
import { opaqueWorkspaceId } from "../../model/names.ts";
import { Registry } from "../../store/registry/registry.ts";
import { realPath } from "../../store/scope/workspace.ts";
import type { Clue } from "./choose.ts";
import type { ProcessFinder } from "../../base/platform/connections/finder.ts";
import { placeAround } from "../../compose/ports/places.ts";
import { routesIn } from "../../compose/ports/routes_label.ts";

/** These make connections on behalf of containers in a virtual machine, or of a rootless engine's containers. */
const VM_PROXY = /^(com\.docker\.|vpnkit|gvproxy|limactl|qemu-|OrbStack|slirp4netns|pasta|passt|rootlesskit)/;
const MOST_ANCESTORS = 64;
const LISTED_WITHIN_MS = 2000;
const LISTING_PAUSE_MS = 100;

type IsCaller = (container: NetworkedContainer) => boolean;

export interface Sources {
  readonly finder: ProcessFinder;
  readonly engine: EngineApi;
  readonly paths: StatePaths;
}

/** Yields the clues one by one, so that the router can stop at the first that decides. */
export async function* cluesTo(sources: Sources, client: TcpEnd, server: TcpEnd): AsyncGenerator<Clue> {
  if (isOwnAddress(client.address)) return yield* cluesToProcess(sources, client, server);
  // Any other address is another machine's.
  if (!(await readSubnets(sources.engine)).some((cidr) => cidr && isInSubnet(client.address, cidr))) return;
  yield* cluesToContainer(sources, ({ addresses }) => addresses.includes(client.address));
}

/**
 * The engine soon gives a free address to another container, so an earlier listing will not do. And a container's first
 * connection can arrive before the engine lists it as running.
 */
async function findContainer(engine: EngineApi, isCaller: IsCaller): Promise<NetworkedContainer | undefined> {
  for (let waited = 0; waited < LISTED_WITHIN_MS; waited += LISTING_PAUSE_MS) {
    const container = (await readNetworked(engine)).find(isCaller);
    if (container) return container;
    await systemClock.sleep(LISTING_PAUSE_MS);
  }
}

async function* cluesToProcess(
  sources: Sources,
  client: TcpEnd,
  server: TcpEnd,
): AsyncGenerator<Clue> {
  const { finder } = sources;
  const pid = await finder.ownerOf(client, server);
  if (typeof pid === "string") return yield pid === "closed" ? pid : "other-user";
  let process = await finder.describe(pid);
  if (!process) return yield "closed";
  if (VM_PROXY.test(process.name)) return yield "vm-proxy";
  const { containerId, startedIn } = process;
  // Such a container has the host's network, and its directory means nothing on the host.
  if (containerId !== undefined) return yield* cluesToContainer(sources, ({ id }) => id === containerId);
  for (let ancestors = 0; process && ancestors < MOST_ANCESTORS; ancestors++) {
    yield* cluesInDirectory(process.directory);
    process = process.parentPid > 1 ? await finder.describe(process.parentPid) : undefined;
  }
  if (startedIn !== undefined && attempt(() => exists(startedIn))) yield* cluesInDirectory(realPath(startedIn));
}

/** The checkouts around a directory, innermost first. */
function* cluesInDirectory(directory: string): Generator<Clue> {
  if (!attempt(() => exists(directory))) return yield "deleted-directory";
  for (let place = placeAround(directory); place; place = placeAround(dirname(place.root.path))) {
    if (place === "orphan") return yield "orphan-worktree";
    yield place;
    if (dirname(place.root.path) === place.root.path) return;
  }
}

async function* cluesToContainer({ engine, paths }: Sources, isCaller: IsCaller): AsyncGenerator<Clue> {
  // A step of a build has an address too, and is never listed.
  const { labels = {} } = await findContainer(engine, isCaller) ?? {};
  const routed = routesIn(labels);
  if (routed) return yield routed.place;
  const workspace = bosnLabelsOf(labels)?.workspace;
  const directory = labels[COMPOSE_DIRECTORY] || (workspace?.startsWith("#") ? lookUp(paths, workspace) : workspace);
  yield* directory ? cluesInDirectory(realPath(directory)) : ["unknown-container" as const];
}

/** The labels of a container from `docker run` have only a hash of its workspace. */
function lookUp(paths: StatePaths, opaqueId: string): string | undefined {
  return attempt(() => {
    using registry = Registry.openForReading(paths);
    return registry?.workspaces.all().find(({ id }) => opaqueWorkspaceId(id) === opaqueId)?.directory;
  });
}
