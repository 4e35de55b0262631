import { findStaticBusybox } from "./base_image.ts";
import { installPackages, unpackFromDebian } from "./debian.ts";
import { findBuildKitCli } from "./docker_cli.ts";
import { findPrograms, run, searchPath } from "./run.ts";

export type EngineVersion = "system" | "26.1";

export interface EnginePrograms {
  /** A PATH on which `dockerd` and `containerd` are the wanted version. */
  readonly path: string;
  readonly cli: string;
}

const PACKAGE_BY_PROGRAM: Readonly<Record<string, string>> = {
  "dockerd": "docker.io",
  "containerd": "containerd",
  "iptables": "iptables",
  "ip": "iproute2",
  "mkfs.ext4": "e2fsprogs",
  "mount": "mount",
  "ps": "procps",
  "unshare": "util-linux",
};

/** Installs what a private engine needs, where that is possible, and says what is missing elsewhere. */
export async function provideEnginePrograms(version: EngineVersion): Promise<EnginePrograms> {
  if (Deno.build.os !== "linux" || Deno.uid() !== 0) {
    throw new Error(
      "A private Docker engine needs root on Linux. Otherwise install and start Docker 20.10 or later " +
        "(Docker Engine, Docker Desktop, Colima or OrbStack), so that `docker info` works; " +
        "tests that need an engine of their own still need root on Linux.",
    );
  }
  await installPackages(missingEnginePackages);
  // Debian 12's docker.io includes a CLI that speaks BuildKit. Debian 13 splits off both the CLI and that ability.
  await installPackages(async () => await findBuildKitCli() ? [] : ["docker-cli", "docker-buildx"]);
  const cli = await findBuildKitCli();
  if (!cli) throw new Error("No `docker` on PATH can build with BuildKit. Install Docker's buildx plugin.");

  if (version === "system" || await isDocker26(searchPath())) return { path: searchPath(), cli };
  // The host's own runc is kept.
  const unpacked = await unpackFromDebian({
    name: "docker-26.1",
    suite: "trixie",
    packages: ["docker.io", "containerd"],
  });
  if (!await isDocker26(`${unpacked}/usr/sbin`)) throw new Error("Debian trixie's docker.io is no longer 26.1");
  return { path: `${unpacked}/usr/sbin:${unpacked}/usr/bin:${searchPath()}`, cli };
}

async function missingEnginePackages(): Promise<string[]> {
  const missing = Object.entries(PACKAGE_BY_PROGRAM)
    .filter(([program]) => findPrograms(program).length === 0)
    .map(([, name]) => name);
  return await findStaticBusybox() ? missing : [...missing, "busybox-static"];
}

async function isDocker26(path: string): Promise<boolean> {
  return (await run("dockerd", ["--version"], { env: { PATH: path } })).stdout.includes("version 26.1.");
}
