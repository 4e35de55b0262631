// Decides where a feature comes from, given its id in devcontainer.json.
import { parseReference } from "../../engine/pull/reference.ts";
import type { Config } from "../../config/manifest/devcontainer/schema.ts";

export interface InRegistry {
  readonly from: "registry";
  readonly registry: string;
  readonly repository: string;
  /** A tag, or the digest of a manifest. */
  readonly version: string;
}

export type RemoteSource = InRegistry | { readonly from: "url"; readonly url: URL };

const OFFICIAL = "ghcr.io/devcontainers/features";
/** Before features were kept in registries, a bare name stood for one of the official features. */
const BARE_NAMES: ReadonlyMap<string, string> = new Map([
  ...("aws-cli azure-cli desktop-lite docker-in-docker docker-from-docker dotnet git git-lfs github-cli java " +
    "kubectl-helm-minikube node powershell python ruby rust sshd terraform").split(" ")
    .map((name): [string, string] => [name, name]),
  ["golang", "go"],
  ["common", "common-utils"],
]);
/** These bare names have since become an option of another feature. */
const NOW_OPTIONS = [
  { name: "gradle", feature: "java", option: "installGradle" },
  { name: "maven", feature: "java", option: "installMaven" },
  { name: "jupyterlab", feature: "python", option: "installJupyterlab" },
] as const;

export function isLocalFeature(id: string): boolean {
  return /^\.\.?\//.test(id);
}

/** The id that a feature has today. Only a bare name changes. */
export function currentId(id: string): string {
  const name = BARE_NAMES.get(id);
  return name ? `${OFFICIAL}/${name}:1` : id;
}

/** An id without its version, for telling whether two ids mean the same feature. */
export function unversioned(id: string): string {
  return currentId(id).toLowerCase().replace(/(:[\w.-]+)?(@sha256:\w+)?$/, "");
}

/** An id for messages. A URL loses its login and its query, since either may be a secret. */
export function shownId(id: string): string {
  return id.replace(/^(\w+:\/\/)(?:[^/]*@)?([^?#]*).*/s, "$1$2");
}

/** The options of each feature that is turned on, by its id as written. */
export function wantedFeatures(written: Config["features"]): Map<string, Readonly<Record<string, string>>> {
  const wanted = new Map(Object.entries(written).flatMap(([id, options]) => options ? [[id, options] as const] : []));
  for (const { name, feature, option } of NOW_OPTIONS) {
    if (!wanted.delete(name)) continue;
    const id = wanted.keys().find((other) => unversioned(other) === unversioned(feature)) ?? currentId(feature);
    wanted.set(id, { ...wanted.get(id), [option]: "true" });
  }
  return wanted;
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127\.0\.0\.1)(:|$)/.test(host);
}

/** Where to download a feature. Throws if the id names no place. */
export function remoteSourceOf(id: string): RemoteSource {
  if (/^\w+:\/\//.test(id)) {
    const url = URL.parse(id);
    if (url?.protocol === "https:" || (url?.protocol === "http:" && isLoopback(url.host))) return { from: "url", url };
    throw new Error("its address must be a URL that starts with https://");
  }
  // The community's features have moved, and the reference CLI follows them too.
  const moved = currentId(id).toLowerCase().replace(
    /^ghcr\.io\/devcontainers-contrib\//,
    "ghcr.io/devcontainers-extra/",
  );
  const reference = parseReference(moved);
  if (!reference || !/^[^/]*[.:][^/]*\/|^localhost\//.test(moved)) {
    throw new Error(`it names no registry, as ${OFFICIAL}/node:1 does`);
  }
  const { registry, repository, digest, tag = "latest" } = reference;
  return { from: "registry", registry, repository, version: digest ?? tag };
}
