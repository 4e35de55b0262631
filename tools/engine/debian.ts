import { existsSync } from "node:fs";
import { MINUTE } from "../../src/base/clock.ts";
import { encode } from "../../src/base/text.ts";
import { run, type RunOptions, searchPath } from "./run.ts";

const APT_TIMEOUT_MS = 15 * MINUTE;

// Debian's packages start their services unless policy-rc.d answers 101.
const INSTALL_WITHOUT_SERVICES = `
policy=/usr/sbin/policy-rc.d
if [ -e $policy ] || [ -L $policy ]; then
  mv $policy $policy.before-bosn
  trap 'mv $policy.before-bosn $policy' EXIT
else
  trap 'rm -f $policy' EXIT
fi
trap 'exit 1' HUP INT PIPE TERM
printf '#!/bin/sh\\nexit 101\\n' >$policy
chmod 755 $policy
apt-get install --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
`;

export function isRootOnDebian(): boolean {
  return Deno.uid() === 0 && existsSync("/etc/debian_version");
}

export function aptOptions(): RunOptions {
  return {
    env: { DEBIAN_FRONTEND: "noninteractive", NEEDRESTART_SUSPEND: "1", PATH: searchPath() },
    timeoutMs: APT_TIMEOUT_MS,
  };
}

/** Installs whatever `missing` names. It is asked again under the lock, as another caller may have just done so. */
export async function installPackages(missing: () => string[] | Promise<string[]>): Promise<void> {
  const wanted = await missing();
  if (wanted.length === 0) return;
  if (!isRootOnDebian()) throw new Error(`Install these Debian packages, or their equivalents: ${wanted.join(" ")}`);
  using _lock = await lockCache();
  const packages = await missing();
  if (packages.length === 0) return;
  announce(`Installing ${packages.join(" ")}`);
  await updatePackageLists();
  await run("sh", ["-ec", INSTALL_WITHOUT_SERVICES, "install", ...packages], aptOptions());
}

/** One unreachable third-party source fails the update, yet need not stop the install that follows. */
export async function updatePackageLists(): Promise<void> {
  const { code, stderr } = await run("apt-get", ["update"], { ...aptOptions(), check: false });
  if (code !== 0) announce(stderr.trimEnd());
}

export function cacheDirectory(): string {
  return `${Deno.env.get("XDG_CACHE_HOME") || `${Deno.env.get("HOME") || "/root"}/.cache`}/bosn-dev`;
}

/** Serialises installs and downloads across processes. The kernel releases it if the holder dies. */
export async function lockCache(): Promise<Disposable> {
  await Deno.mkdir(cacheDirectory(), { recursive: true });
  const file = await Deno.open(`${cacheDirectory()}/lock`, { create: true, write: true });
  await file.lock(true);
  return file;
}

export function announce(message: string): void {
  Deno.stderr.writeSync(encode(`${message}\n`));
}

export interface DebianBundle {
  /** Of its directory in the cache. */
  readonly name: string;
  readonly suite: string;
  readonly packages: readonly string[];
}

/** Unpacks packages into the cache without installing them, and returns their root. */
export async function unpackFromDebian({ name, suite, packages }: DebianBundle): Promise<string> {
  const unpacked = `${cacheDirectory()}/${name}`;
  if (existsSync(unpacked)) return unpacked;
  if (!existsSync("/etc/debian_version")) throw new Error(`Only Debian can fetch ${name}.`);
  using _lock = await lockCache();
  if (existsSync(unpacked)) return unpacked;

  announce(`Fetching ${name} into ${unpacked}`);
  const work = `${unpacked}.partial`;
  await run("rm", ["-rf", work]);
  await Deno.mkdir(`${work}/lists/partial`, { recursive: true });
  await Deno.writeTextFile(
    `${work}/sources.list`,
    `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${await debianMirror()} ${suite} main\n`,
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
  await run("apt-get", [...apart, "download", ...packages], { ...aptOptions(), cwd: work });
  for await (const { name: file } of Deno.readDir(work)) {
    if (file.endsWith(".deb")) await run("dpkg-deb", ["--extract", `${work}/${file}`, `${work}/root`]);
  }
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
  if (!mirror) throw new Error("apt has no source for Debian's main archive, so Docker cannot be fetched");
  return mirror;
}
