import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { findStaticBusybox } from "./base_image.ts";
import { installPlugin } from "./clients.ts";
import { fetchFromCondaForge } from "./conda_forge.ts";
import { type DebianBundle, installPackages, unpackFromDebian } from "./debian.ts";
import { findPrograms, run, searchPath } from "./run.ts";

/** Docker 28 with each of its image stores, and the oldest Docker that bosn supports. */
const DOCKERS = ["containerd", "classic", "oldest"] as const;
export type DockerKind = typeof DOCKERS[number];

export interface EnginePrograms {
  /** A PATH on which `dockerd` and `containerd` are the wanted version. */
  readonly path: string;
  readonly cli: string;
  /** The directory that holds buildx and Compose. */
  readonly plugins?: string;
}

// The host's own runc is kept, since a newer one needs a newer C library.
const CURRENT: DebianBundle = {
  name: "docker-28",
  suite: "forky",
  packages: ["docker.io", "docker-cli", "containerd", "tini-static", "docker-buildx", "docker-compose"],
};
const OLDEST: DebianBundle = { name: "docker-20.10", suite: "bookworm", packages: ["docker.io", "containerd", "tini"] };

const PACKAGE_BY_PROGRAM: Readonly<Record<string, string>> = {
  "runc": "runc",
  // For the library that Docker 20.10 links to.
  "dmsetup": "dmsetup",
  "iptables": "iptables",
  "ip": "iproute2",
  "mkfs.ext4": "e2fsprogs",
  "mount": "mount",
  "ps": "procps",
  "unshare": "util-linux",
};

/** What TEST_DOCKER asks for. */
export function chosenDocker(): DockerKind | undefined {
  const asked = Deno.env.get("TEST_DOCKER");
  const kind = DOCKERS.find((one) => one === asked);
  if (asked && !kind) throw new Error(`TEST_DOCKER is "${asked}". Set it to one of: ${DOCKERS.join(", ")}`);
  return kind;
}

/** Installs what a private engine needs, where that is possible, and says what is missing elsewhere. */
export async function provideEnginePrograms(kind: DockerKind): Promise<EnginePrograms> {
  if (Deno.build.os !== "linux" || Deno.uid() !== 0) {
    throw new Error(
      "A private Docker engine needs root on Linux. Otherwise install and start Docker 20.10 or later " +
        "(Docker Engine, Docker Desktop, Colima or OrbStack), so that `docker info` works; " +
        "tests that need an engine of their own still need root on Linux.",
    );
  }
  await installPackages(missingEnginePackages);
  const [bundle, oldestMajor] = kind === "oldest" ? [OLDEST, 20] : [CURRENT, 28];
  const root = await unpackFromDebian(bundle);
  const { stdout } = await run(`${root}/usr/sbin/dockerd`, ["--version"]);
  if (Number(/version (\d+)\./.exec(stdout)?.[1]) < oldestMajor) throw new Error(`${root} holds ${stdout.trim()}`);
  return {
    path: `${root}/usr/sbin:${root}/usr/bin:${searchPath()}`,
    ...kind === "oldest"
      ? { cli: `${root}/usr/bin/docker` }
      : await provideClients(`${root}/usr/libexec/docker/cli-plugins`),
  };
}

/** Docker's own static CLI with Compose 5, or Compose 2 if TEST_COMPOSE says so. conda-forge's buildx reports no version, so Debian's is used. */
async function provideClients(debiansPlugins: string): Promise<Pick<EnginePrograms, "cli" | "plugins">> {
  const compose = Deno.env.get("TEST_COMPOSE") === "2" ? "compose2" : "compose5";
  const root = await fetchFromCondaForge("docker-cli-29", ["--no-deps", "docker-cli=29"]);
  const plugins = `${root}/with-${compose}/cli-plugins`;
  if (!existsSync(`${plugins}/docker-buildx`)) {
    await installPlugin(compose, dirname(plugins));
    await Deno.symlink(`${debiansPlugins}/docker-buildx`, `${plugins}/docker-buildx`).catch(() => {});
  }
  return { cli: `${root}/bin/docker`, plugins };
}

async function missingEnginePackages(): Promise<string[]> {
  const missing = Object.entries(PACKAGE_BY_PROGRAM)
    .filter(([program]) => findPrograms(program).length === 0)
    .map(([, name]) => name);
  return await findStaticBusybox() ? missing : [...missing, "busybox-static"];
}
