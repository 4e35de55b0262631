// Starts and stops the Compose project of a stack.
import { join } from "node:path";
import { SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { replaceFile } from "../../base/platform/files.ts";
import { findProject, usualName } from "../../compose/files.ts";
import {
  type DeclaredProject,
  fileFlags,
  listServices,
  type ServiceContainer,
  startingService,
} from "../../compose/services.ts";
import type { RunOptions } from "../../engine/objects.ts";
import { realDocker } from "../../engine/real_docker.ts";
import { runOnHost } from "../../sandbox/exec/host_program.ts";
import { type Additions, additionsFor, planNetwork } from "../../sandbox/devcontainer/service_network.ts";
import type { ComposeServices, Port } from "../../config/manifest/stack.ts";
import type { Caller } from "../protocol/requests.ts";
import type { Target } from "../../sandbox/target.ts";
import type { Needs } from "./app.ts";
import {
  besideServices,
  findNetworks,
  inPlaceOfService,
  type ProjectNetwork,
  requireNetworks,
} from "./compose_networks.ts";
import { openDoor } from "./door.ts";
import type { OpenRequest } from "./open_request.ts";

export type ComposeNeeds = Needs<"paths"> & Needs<"doors" | "registry" | "link" | "probe" | "policy" | "clock">;

const POLL_MS = SECOND / 10;

export interface RunningServices {
  readonly containers: readonly ServiceContainer[];
  /** How the sandbox reaches them. */
  readonly network: RunOptions;
}

function stateOf(
  { fingerprint, wanted }: DeclaredProject,
  additions: Additions,
  containers: readonly ServiceContainer[],
  networks: readonly ProjectNetwork[],
): string {
  const states = containers.map(({ id, state }) => [id, state === "starting" ? "ready" : state]);
  return sha256(JSON.stringify([fingerprint, wanted, additions, states, networks]));
}

/** The flags that give Compose the additions. The file stays, since the containers' labels name it. */
function flagsForAdditions(directory: string, additions: Additions): string[] {
  if (Object.keys(additions.services).length === 0) return [];
  const text = JSON.stringify(additions);
  const path = join(directory, `compose-${sha256(text).slice(0, 16)}.json`);
  replaceFile(path, text);
  return ["--file", path];
}

/**
 * Starts the services. Compose is run only if they, their networks or their files are not as they were after the last
 * time. `ports` are the sandbox's own, which a service must publish if the sandbox shares its network.
 */
export async function ensureServices(
  app: ComposeNeeds,
  { runtime: { store: { engine: { api }, locks } }, requester: { watcher } }: OpenRequest,
  caller: Caller,
  { record, worktree, bare, stack: { readyTimeoutMs } }: Target,
  { compose, project, ports }: { compose: ComposeServices; project: DeclaredProject; ports: readonly Port[] },
  stop: AbortSignal,
): Promise<RunningServices> {
  const { registry, clock } = app;
  const { replaced } = compose;
  const plan = replaced === undefined ? undefined : planNetwork(project, replaced);
  const additions = plan ? additionsFor(project, plan, ports) : { services: {} };
  const started = [...new Set([...project.wanted, ...Object.keys(additions.services)])];
  const networksOf = (name: string): Promise<ProjectNetwork[]> =>
    findNetworks(api, registry, project, name, plan?.networks ?? []);
  const result = (containers: readonly ServiceContainer[], networks: readonly ProjectNetwork[]): RunningServices => ({
    containers,
    network: plan && replaced
      ? inPlaceOfService(project, replaced, plan, containers, networks)
      : besideServices(containers),
  });
  using _lock = await locks.acquire(`compose ${worktree}`);
  const list = async (name: string): Promise<ServiceContainer[]> =>
    (await listServices(api, name)).filter(({ service }) => project.wanted.includes(service));
  const last = [registry.sandboxes.get(record.key, record.stack)?.compose].find((one) => one?.directory === worktree);
  let [containers, networks] = last ? await Promise.all([list(last.project), networksOf(last.project)]) : [[], []];
  if (bare || started.length === 0) return result(containers.filter(({ state }) => state === "ready"), networks);

  let name = last?.project ?? "";
  if (stateOf(project, additions, containers, networks) !== last?.state) {
    registry.sandboxes.update(record, { compose: { directory: worktree, project: name, state: "" } });
    const files = [...fileFlags(compose), ...flagsForAdditions(app.paths.run, additions)];
    const args = [...files, "up", "--detach", "--build", ...started];
    const { env, notes } = await openDoor(
      app,
      {
        caller: { ...caller, cwd: worktree },
        holderPid: caller.pid,
        cache: false,
        inherit: false,
        compose: args,
        logicalCwd: worktree,
      },
    );
    for (const text of notes) watcher({ type: "warning", text });
    const place = findProject(worktree, caller.host.env, args);
    name = env.COMPOSE_PROJECT_NAME ?? place?.name ?? usualName(place?.directory ?? "");
    // `down` must find the project even if it never comes up.
    registry.sandboxes.update(record, { compose: { directory: worktree, project: name, state: "" } });
    const docker = realDocker(caller.host, ["compose", "--ansi=never", ...args]);
    const program = {
      argv: docker.argv,
      cwd: worktree,
      env: { ...caller.host.env, ...docker.env, ...env, COMPOSE_PROJECT_NAME: name },
    };
    const { exitCode, tail } = await runOnHost(`[compose] up ${started.join(" ")}`, program, watcher, stop);
    if (exitCode !== 0) {
      throw new BosnError(
        "compose.failed",
        `Compose exited with ${exitCode}.${tail.quoted()}`,
        tail.quoted().includes("has active endpoints")
          ? "Compose cannot replace a network that is in use. Run `bosn down`, and try again."
          : "Fix what it names. `bosn shell --bare` skips the services.",
      );
    }
    [containers, networks] = await Promise.all([list(name), networksOf(name)]);
  }
  if (plan) requireNetworks(project, plan, networks);
  const needs = project.services[replaced ?? ""]?.depends_on ?? {};
  const isUnfinishedJob = ({ service, state }: ServiceContainer): boolean =>
    needs[service]?.condition === "service_completed_successfully" && state !== "finished";
  const adviceOn = ({ service, state }: ServiceContainer): string =>
    `See \`bosn docker compose logs ${service}\`.${state === "starting" ? " Or raise `ready_timeout`." : ""}`;
  for (const startedAt = clock.now();; containers = await list(name)) {
    const starting = startingService(
      containers,
      { waitedMs: clock.now() - startedAt, limitMs: readyTimeoutMs },
      adviceOn,
    );
    // A job, such as a migration, may take as long as it needs.
    if (starting === undefined && !containers.some(isUnfinishedJob)) break;
    await clock.sleep(POLL_MS, stop);
    stop.throwIfAborted();
  }
  const state = stateOf(project, additions, containers, networks);
  if (state !== last?.state) {
    registry.sandboxes.update(record, { compose: { directory: worktree, project: name, state } });
  }
  return result(containers, networks);
}
