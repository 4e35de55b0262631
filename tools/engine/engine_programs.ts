import { existsSync } from "node:fs";
import { findStaticBusybox } from "./base_image.ts";
import { announce, aptOptions, cacheDirectory, installPackages, lockCache, updatePackageLists } from "./debian.ts";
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
  const unpacked = await fetchTrixieEngine();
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

/** Unpacks Debian 13's engine into the cache without installing it. The host's own runc is kept. */
async function fetchTrixieEngine(): Promise<string> {
  const unpacked = `${cacheDirectory()}/docker-26.1`;
  if (existsSync(unpacked)) return unpacked;
  if (!existsSync("/etc/debian_version")) throw new Error("Install Docker Engine 26.1; only Debian can fetch it.");
  using _lock = await lockCache();
  if (existsSync(unpacked)) return unpacked;

  announce(`Fetching Docker 26.1 into ${unpacked}`);
  const work = `${unpacked}.partial`;
  await run("rm", ["-rf", work]);
  await Deno.mkdir(`${work}/lists/partial`, { recursive: true });
  await Deno.writeTextFile(
    `${work}/sources.list`,
    `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${await debianMirror()} trixie main\n`,
  );
  const apart = [
    `Dir::Etc::SourceList=${work}/sources.list`,
    "Dir::Etc::SourceParts=-",
    `Dir::State::Lists=${work}/lists`,
    "Dir::State::status=/dev/null",
    `Dir::Cache=${work}`,
    "Acquire::Languages=none",
  ].flatMap((setting) => ["-o", setting]);
  await run("apt-get", [...apart, "update", "--error-on=any"], aptOptions());
  await run("apt-get", [...apart, "download", "docker.io", "containerd"], { ...aptOptions(), cwd: work });
  for await (const { name } of Deno.readDir(work)) {
    if (name.endsWith(".deb")) await run("dpkg-deb", ["--extract", `${work}/${name}`, `${work}/root`]);
  }
  if (!await isDocker26(`${work}/root/usr/sbin`)) throw new Error("Debian trixie's docker.io is no longer 26.1");
  // The rename is what tells callers without the lock that the copy is whole.
  await Deno.rename(`${work}/root`, unpacked);
  await Deno.remove(work, { recursive: true });
  return unpacked;
}

/** The main Debian archive as this machine's apt reaches it. */
async function debianMirror(): Promise<string> {
  const lookUp = async (): Promise<string | undefined> => {
    const { stdout } = await run("apt-get", ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]);
    return stdout.split("\n").find(Boolean);
  };
  const mirror = await lookUp() ?? await updatePackageLists().then(lookUp);
  if (!mirror) throw new Error("apt has no source for Debian's main archive, so Docker 26.1 cannot be fetched");
  return mirror;
}
