// What the door learns about an object while a client creates it.
import type { Container, EngineObject } from "../engine/objects.ts";
import { familiarName } from "../engine/pull/reference.ts";
import type { Evidence } from "../model/evidence.ts";
import {
  COMPOSE_DIRECTORY,
  COMPOSE_NUMBER,
  COMPOSE_ONE_OFF,
  COMPOSE_PROJECT,
  COMPOSE_SERVICE,
  COMPOSE_VOLUME,
  type Labels,
} from "../model/labels.ts";
import { Registry } from "../registry/registry.ts";
import { isWorktree } from "../registry/workspaces.ts";
import { flagAt, type JsonObject, objectAt, textAt } from "./json_body.ts";
import type { Client } from "./owners.ts";

/** What Compose calls the container of a `compose run` that was given no name. */
const UNNAMED_RUN = /-run-[0-9a-f]{12}$/;

/** What Compose's labels say about one of its objects, whose owner is known. */
export function composeEvidence(
  { kind, labels }: Pick<EngineObject, "kind" | "labels">,
  fixedName: boolean,
  owner: Client,
): Evidence {
  if (kind === "volume") return { composeKey: labels[COMPOSE_VOLUME], fixedName: fixedName || undefined };
  const isOwn = kind === "container" && COMPOSE_DIRECTORY in labels && isWorktree(owner.workspace);
  return { worktreeProject: isOwn || undefined };
}

/** What the body of a container's create says. `name` is empty if the client gave none. */
export function containerEvidence(name: string, body: JsonObject): Evidence {
  const restarts = !["", "no"].includes(textAt(objectAt(objectAt(body, "HostConfig"), "RestartPolicy"), "Name"));
  const isUnnamed = name === "" ||
    (textAt(objectAt(body, "Labels"), COMPOSE_ONE_OFF) === "True" && UNNAMED_RUN.test(name));
  return { restarts, oneShot: isUnnamed && !restarts && !flagAt(body, "Tty") ? "created" : undefined };
}

/** One replica of a Compose service, as `service/number`. Undefined for any other container. */
export function serviceSlot(labels: Labels): string | undefined {
  const isService = COMPOSE_DIRECTORY in labels && labels[COMPOSE_ONE_OFF] !== "True";
  return isService ? `${labels[COMPOSE_SERVICE]}/${labels[COMPOSE_NUMBER]}` : undefined;
}

/** Marks the anonymous volumes that the container's service had at the same paths before. */
export function noteReplacedVolumes({ resources }: Registry, container: Container): void {
  const service = serviceSlot(container.labels);
  if (service === undefined) return;
  for (const { key, name, purpose, evidence } of resources.ofProject(container.labels[COMPOSE_PROJECT] ?? "")) {
    if (purpose !== "unnamed-data") continue;
    if (container.volumes.includes(name)) resources.note(key, { service, replaced: undefined });
    else if (evidence.service === service && container.mounts.some(({ path }) => evidence.mountedAt?.includes(path))) {
      resources.note(key, { replaced: true });
    }
  }
}

/** Whether Compose chose these tags itself, for a service that has no `image`. */
export function isNamedByCompose(labels: Labels, tags: readonly string[]): boolean {
  const { [COMPOSE_PROJECT]: project, [COMPOSE_SERVICE]: service } = labels;
  const chosen = ["-", "_"].map((separator) => familiarName(`${project}${separator}${service}`));
  return project !== undefined && tags.length > 0 && tags.every((tag) => chosen.includes(tag));
}
