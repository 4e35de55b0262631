// The label contract. Labels are the authority on ownership; the registry only remembers.
import { SCRATCH_PREFIX, shortName } from "./names.ts";
import type { ObjectKind } from "./resource.ts";

export type Labels = Readonly<Record<string, string>>;

const PREFIX = "com.zackees.bosn.";
const REQUIRED = ["registry", "kind", "stack", "generation", "scope", "workspace", "created"] as const;
const OPTIONAL = ["name", "sandbox", "workspace-id", "checkout"] as const;

/** Names the call through the door that created the object. See store/registry/creations.ts. */
export const CREATION_LABEL = `${PREFIX}creation`;
/** On the containers that read sizes for us, and on those through which the trash reaches a volume. Each has the registry's id. */
export const PROBE_LABEL = `${PREFIX}probe`;
export const TRASH_LABEL = `${PREFIX}trash`;
/** On the image that holds the settings of a container in the trash. It has the registry's id. */
export const SETTINGS_LABEL = `${PREFIX}trash-settings`;

/** On a volume that holds files of the trash or of a snapshot. It has the registry's id. */
export const VAULT_LABEL = `${PREFIX}vault`;

export const REGISTRY_LABEL = `${PREFIX}registry`;
/** On an isolated Compose container whose ports the router cannot hold, so that making it again would change nothing. */
export const UNROUTABLE_LABEL = `${PREFIX}unroutable`;
/** On a Compose container whose ports the router holds. See compose/ports/routes_label.ts. */
export const ROUTES_LABEL = `${PREFIX}routes`;

export const COMPOSE_PROJECT = "com.docker.compose.project";
export const COMPOSE_SERVICE = "com.docker.compose.service";
export const COMPOSE_VOLUME = "com.docker.compose.volume";
export const COMPOSE_DIRECTORY = "com.docker.compose.project.working_dir";

export const COMPOSE_FILES = "com.docker.compose.project.config_files";
export const COMPOSE_NUMBER = "com.docker.compose.container-number";
export const COMPOSE_ONE_OFF = "com.docker.compose.oneoff";
/** Compose recreates a container, and offers to delete a volume, whose hash is not that of its own definition. */
export const CONFIG_HASH = "com.docker.compose.config-hash";

export type BosnLabels =
  & Readonly<Record<typeof REQUIRED[number], string>>
  & Readonly<Partial<Record<typeof OPTIONAL[number], string>>>;

export function labelsOf(metadata: BosnLabels): Labels {
  // An absent label is written empty, or the value on a base image would show through.
  const names = metadata.kind === "volume"
    ? [...REQUIRED, ...OPTIONAL].filter((name) => metadata[name])
    : [...REQUIRED, ...OPTIONAL];
  return Object.fromEntries(names.map((name) => [PREFIX + name, metadata[name] ?? ""]));
}

/** Undefined unless the required labels are all there. */
export function bosnLabelsOf(labels: Labels): BosnLabels | undefined {
  if (!REQUIRED.every((name) => labels[PREFIX + name])) return undefined;
  const present = [...REQUIRED, ...OPTIONAL].filter((name) => labels[PREFIX + name]);
  return Object.fromEntries(present.map((name) => [name, labels[PREFIX + name]])) as BosnLabels;
}

export function createdLabel(now: number): string {
  return new Date(now).toISOString().replace(/\.\d+Z$/, "Z");
}

/** The `scope` label of what is made through the door. Only formats 1 and 2 wrote `door-cache`. */
export const DOOR_SCOPES = { disposable: "door-disposable", usual: "door-kept", formerCache: "door-cache" } as const;

export function isFromDoor(metadata: BosnLabels | undefined): boolean {
  return Object.values(DOOR_SCOPES).some((scope) => scope === metadata?.scope);
}

/** One replica of a Compose service, as `service/number`. Undefined for any other container. */
export function serviceSlot(labels: Labels): string | undefined {
  const isService = COMPOSE_DIRECTORY in labels && labels[COMPOSE_ONE_OFF] !== "True";
  return isService ? `${labels[COMPOSE_SERVICE]}/${labels[COMPOSE_NUMBER]}` : undefined;
}

export function isBosnLabel(name: string): boolean {
  return name.startsWith(PREFIX);
}

/** Whether bosn made the container only to measure, copy or archive volumes. */
export function isHelper({ labels, names }: Labelled): boolean {
  return PROBE_LABEL in labels || TRASH_LABEL in labels || names.some((name) => name.startsWith(SCRATCH_PREFIX));
}

export function isVault({ labels }: Pick<Labelled, "labels">): boolean {
  return VAULT_LABEL in labels;
}

/** Whether the object is part of bosn's own machinery, which a user has no reason to see or remove. */
export function isBosnsOwn({ labels }: Pick<Labelled, "labels">): boolean {
  return [PROBE_LABEL, TRASH_LABEL, SETTINGS_LABEL, VAULT_LABEL].some((label) => label in labels);
}

export interface Labelled {
  readonly kind: ObjectKind;
  /** For an image, its tags. */
  readonly names: readonly string[];
  readonly labels: Labels;
  /** Of a container. */
  readonly imageId?: string;
}

/**
 * Our labels, if they were written for this very object. Containers and images inherit labels, so a user's own can
 * carry a whole set of ours: the kind and the name tell them apart.
 */
export function ownLabels({ kind, names, labels, imageId }: Labelled): BosnLabels | undefined {
  const metadata = bosnLabelsOf(labels);
  if (metadata?.kind !== kind) return undefined;
  if (kind === "volume" || kind === "network") return metadata;
  // The door's containers may be unnamed or renamed, so their labels name their image. One that inherits the labels
  // runs on a commit, which is another image.
  if (isFromDoor(metadata)) return metadata.generation === imageId ? metadata : undefined;
  const name = names.find((one) =>
    metadata.name === undefined ? isPythonBosnName(one, metadata) : one === metadata.name
  );
  return name === undefined ? undefined : { ...metadata, name };
}

/** Python bosn wrote no `name` label, but made its names from the other labels. */
function isPythonBosnName(name: string, { kind, stack, generation }: BosnLabels): boolean {
  if (kind === "image") return name === `bosn/${stack}:${generation.replace("sha256:", "").slice(0, 16)}`;
  return name.replace(/[0-9a-f]{16}$/, "") === `bosn-${stack}-`;
}

export function isOwnedBy(registryId: string, object: Labelled): boolean {
  return ownLabels(object)?.registry === registryId;
}

/** An anonymous volume goes by its service, or else its container, and its path there. Undefined for any other volume. */
export function anonymousLabel(
  volume: string,
  holder: {
    readonly name: string;
    readonly labels: Labels;
    readonly mounts: readonly { volume: string; path: string }[];
  },
): string | undefined {
  const path = shortName(volume) === volume ? undefined : holder.mounts.find((one) => one.volume === volume)?.path;
  return path && `${holder.labels[COMPOSE_SERVICE] || holder.name}:${path}`;
}
