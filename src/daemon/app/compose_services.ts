// Starts and stops the Compose project of a stack.
import { SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { formatDuration } from "../../base/units.ts";
import { findProject, usualName } from "../../compose/files.ts";
import { type DeclaredProject, fileFlags, listServices, type ServiceContainer } from "../../compose/services.ts";
import type { RunOptions } from "../../engine/objects.ts";
import { realDocker } from "../../engine/real_docker.ts";
import { runOnHost } from "../../sandbox/exec/host_program.ts";
import type { ComposeServices } from "../../config/manifest/stack.ts";
import type { Caller } from "../protocol/requests.ts";
import type { Target } from "../../sandbox/target.ts";
import type { Needs } from "./app.ts";
import { openDoor } from "./door.ts";
import type { OpenRequest } from "./open_request.ts";

export type ComposeNeeds = Needs<"paths"> & Needs<"doors" | "registry" | "link" | "probe" | "policy" | "clock">;

const POLL_MS = SECOND / 10;

function stateOf({ fingerprint, wanted }: DeclaredProject, containers: readonly ServiceContainer[]): string {
  return sha256(
    JSON.stringify([
      fingerprint,
      wanted,
      containers.map(({ id, state }) => [id, state === "starting" ? "ready" : state]),
    ]),
  );
}

/** Returns its containers. Compose is run only if they, or its files, are not as they were after the last time. */
export async function ensureServices(
  app: ComposeNeeds,
  { runtime: { store: { engine: { api }, locks } }, requester: { watcher } }: OpenRequest,
  caller: Caller,
  { record, worktree, bare, stack: { readyTimeoutMs } }: Target,
  { compose, project }: { compose: ComposeServices; project: DeclaredProject },
  stop: AbortSignal,
): Promise<ServiceContainer[]> {
  const { registry, clock } = app;
  using _lock = await locks.acquire(`compose ${worktree}`);
  const list = async (name: string): Promise<ServiceContainer[]> =>
    (await listServices(api, name)).filter(({ service }) => project.wanted.includes(service));
  const last = [registry.sandboxes.get(record.key, record.stack)?.compose].find((one) => one?.directory === worktree);
  let containers = last ? await list(last.project) : [];
  if (bare || project.wanted.length === 0) return containers.filter(({ state }) => state === "ready");

  let name = last?.project ?? "";
  if (stateOf(project, containers) !== last?.state) {
    registry.sandboxes.update(record, { compose: { directory: worktree, project: name, state: "" } });
    const args = [...fileFlags(compose), "up", "--detach", "--build", ...project.wanted];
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
    const { exitCode, tail } = await runOnHost(`[compose] up ${project.wanted.join(" ")}`, program, watcher, stop);
    if (exitCode !== 0) {
      throw new BosnError(
        "compose.failed",
        `Compose exited with ${exitCode}.${tail.quoted()}`,
        "Fix what it names. `bosn shell --bare` skips the services.",
      );
    }
    containers = await list(name);
  }
  for (const deadline = clock.now() + readyTimeoutMs;; containers = await list(name)) {
    const [failed, starting] = (["failed", "starting"] as const).map((state) =>
      containers.find((one) => one.state === state)
    );
    const next = `See \`bosn docker compose logs ${(failed ?? starting)?.service}\`.`;
    if (failed) {
      throw new BosnError(
        "compose.failed",
        `The service ${failed.service} is not running well: ${failed.status}.`,
        next,
      );
    }
    if (!starting) break;
    if (clock.now() > deadline) {
      const message = `The service ${starting.service} was not healthy within ${formatDuration(readyTimeoutMs)}.`;
      throw new BosnError("ready.timeout", message, `${next} Or raise \`ready_timeout\`.`);
    }
    await clock.sleep(POLL_MS, stop);
    stop.throwIfAborted();
  }
  const state = stateOf(project, containers);
  if (state !== last?.state) {
    registry.sandboxes.update(record, { compose: { directory: worktree, project: name, state } });
  }
  return containers;
}

/** How the sandbox reaches them. */
export function networkOptions(
  { replaced }: ComposeServices,
  { services }: DeclaredProject,
  containers: readonly ServiceContainer[],
): RunOptions {
  const mode = replaced === undefined ? undefined : services[replaced]?.network_mode;
  // The service that it stands in for runs too if others need it, and those may share its network.
  const shared = containers.find(({ service }) => service === replaced || mode === `service:${service}`);
  if (shared) return { network: `container:${shared.id}` };
  if (mode === "host" || mode === "none") return { network: mode };
  const networks = [...new Set(containers.flatMap((container) => container.networks))].sort();
  return networks.length > 0 ? { networks, alias: replaced } : {};
}
