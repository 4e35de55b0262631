// Parses the names of images.
export interface Reference {
  /** A host with an optional port; `docker.io` when the text names none. */
  readonly registry: string;
  /** With Docker Hub's implied `library/`. */
  readonly repository: string;
  readonly tag?: string;
  readonly digest?: string;
}

export const DOCKER_HUB = "docker.io";

const LONGEST_NAME = 255;
const PARTS = /^([^@]+?)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}))?$/;
const REGISTRY = /^(?:[a-z0-9]+(?:(?:\.|-+)[a-z0-9]+)*|\[[0-9a-f:]+\])(?::\d+)?$/i;
const REPOSITORY = /^[a-z0-9]+(?:(?:[./_]|__|-+)[a-z0-9]+)*$/;
const IMAGE_ID = /^[0-9a-f]{64}$/;

/** Reads an image's name by Docker's grammar; undefined if Docker would refuse it. */
export function parseReference(text: string): Reference | undefined {
  const [, name, tag, digest] = PARTS.exec(text) ?? [];
  if (name === undefined || name.length > LONGEST_NAME || IMAGE_ID.test(text)) return undefined;
  const [first = "", ...rest] = name.split("/");
  const namesHost = rest.length > 0 && (first === "localhost" || /[.:A-Z]/.test(first));
  const registry = namesHost && first !== "index.docker.io" ? first : DOCKER_HUB;
  const path = namesHost ? rest.join("/") : name;
  if (!REGISTRY.test(registry) || !REPOSITORY.test(path)) return undefined;
  const repository = registry === DOCKER_HUB && !path.includes("/") ? `library/${path}` : path;
  return { registry, repository, ...(tag ? { tag } : {}), ...(digest ? { digest } : {}) };
}

/** As RepoTags or RepoDigests lists it. A digest outranks a tag. Text that is no reference comes back as it is. */
export function familiarName(reference: Reference | string): string {
  if (typeof reference === "string") {
    const parsed = parseReference(reference);
    return parsed ? familiarName(parsed) : reference;
  }
  const { registry, repository, tag = "latest", digest } = reference;
  const name = registry === DOCKER_HUB ? repository.replace(/^library\/(?=[^/]+$)/, "") : `${registry}/${repository}`;
  return digest ? `${name}@${digest}` : `${name}:${tag}`;
}

/** With the registry and the tag spelled out, as BuildKit names an image. */
export function fullName(tag: string): string {
  const parsed = parseReference(tag);
  return parsed ? `${parsed.registry}/${parsed.repository}:${parsed.tag ?? "latest"}` : tag;
}

/** The image that a call's two parameters name. `tag` may also be a digest. */
export function referenceOf(name: string, tag: string | null): string {
  if (!tag) return familiarName(name);
  return familiarName(`${name.replace(/(:[\w.-]+)?(@.*)?$/, "")}${tag.includes(":") ? "@" : ":"}${tag}`);
}
