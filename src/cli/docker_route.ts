// Decides where one call of Docker goes: through a door, or straight to an engine.

import { attempt, BosnError, type Failure, failureOf, hasCode } from "../base/errors.ts";
import { findProject } from "../compose/files.ts";
import { findOwnNames } from "../door/isolation/own_name_marks.ts";
import { type DockerCall, readDockerCall } from "./integrations/docker_arguments.ts";
import type { Environment } from "../base/platform/host.ts";
import { realPath } from "../store/scope/workspace.ts";
import type { Call } from "./call.ts";
import { leavingDoor, openDoor, type OpenedDoor } from "./door.ts";

export interface Route {
  readonly args: readonly string[];
  /** To add to the call's environment. */
  readonly env: Environment;
  /** Lines for stderr. */
  readonly notes: readonly string[];
  /** Absent if the call goes straight to an engine. */
  readonly door?: OpenedDoor;
}

/**
 * Decides whether a Docker call goes through a door or straight to the engine. Throws `docker.unserved` if bosn cannot
 * serve the call, and the real Docker would act on another checkout's objects.
 */
export async function routeCall(
  call: Call,
  args: readonly string[],
  holderPid: number,
  reports: boolean,
): Promise<Route> {
  const read = readDockerCall(args);
  const direct = { args, env: leavingDoor(call.host), notes: [] };
  if (!read.needsDoor) return direct;
  try {
    const { compose, builds, engineVariables } = read;
    const door = await openDoor(call, { holderPid, compose, builds, engineVariables, inherit: true, reports });
    return { args: read.atDoor, env: door.env, notes: door.notes, door };
  } catch (error) {
    // Docker says in its own words that its engine is away, and another engine is none of bosn's business.
    if (hasCode(error, "engine.unreachable", "engine.mismatch", "engine.unsupported")) return direct;
    return directRoute(call, read, direct, failureOf(error));
  }
}

function directRoute(
  call: Call,
  { onlyReads, compose }: DockerCall,
  direct: Route,
  { code, message, next }: Failure,
): Route {
  const cause = `[${code}] ${message.replace(/\s*\n\s*/g, " ")}`;
  const ownNames = attempt(() => {
    // `-f` or `--project-directory` may point into another checkout than the current one.
    const project = compose && findProject(call.cwd, call.host.env, compose)?.directory;
    return findOwnNames(call.paths, project ? realPath(project) : call.cwd);
  });
  if (ownNames && !onlyReads) {
    throw new BosnError(
      "docker.unserved",
      `bosn cannot serve this call, and plain Docker would act on another checkout's objects here. The cause: ${cause}`,
      next,
    );
  }
  return {
    ...direct,
    env: { ...direct.env, ...ownNames?.project ? { COMPOSE_PROJECT_NAME: ownNames.project } : {} },
    notes: [`this call goes straight to Docker: ${cause} ${next}`],
  };
}
