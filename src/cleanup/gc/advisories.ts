// What eviction could not or should not fix, with its cause and the command that would.
import { oneLine, shellWord } from "../../base/text.ts";
import { formatBytes, MIB, totalBytes } from "../../base/units.ts";
import { spaceLimits } from "../../config/policy/policy.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { VmProduct } from "../../store/registry/measurement.ts";
import type { ResourceFacts } from "./facts.ts";
import { dataIn, isShortOfInodes, pressureOf, type Usage, WORKING_SHARE } from "./pressure.ts";

const NAMED_AT_MOST = 3;
const NOTABLE_BYTES = 16 * MIB;

/** How each product's disk file gives back the room that was freed inside it. */
const SHRINKING: Readonly<Record<VmProduct, string>> = {
  "wsl": "quit Docker, run `wsl --shutdown`, and then `Optimize-VHD -Mode Full -Path FILE.vhdx` as an administrator " +
    "(without Hyper-V, diskpart's `compact vdisk`)",
  "docker-desktop": "run `docker run --rm --privileged --pid=host docker/desktop-reclaim-space`",
  "orbstack": "OrbStack shrinks it within minutes, so free space on the host if that is not enough",
  "rancher-desktop": "run `rdctl shell sudo fstrim -a`",
  "colima": "run `colima ssh -- sudo fstrim -a`",
  "lima": "run `limactl shell INSTANCE sudo fstrim -a`",
  "podman": "run `podman machine ssh sudo fstrim -a`",
};

/** Whether it is what bosn does not manage that fills the disk. */
export function othersFillDisk(usage: Usage, policy: Policy, othersBytes: number): boolean {
  const isShort = pressureOf(usage, policy).floor;
  return othersBytes > policy.shared_cache_ceiling || (isShort && othersBytes > Math.max(usage.bytes, NOTABLE_BYTES));
}

function adviceOnOthers(bytes: number, policy: Policy): string {
  const remedy = policy.manage === "engine"
    ? 'Named volumes count only with door_data = "cache", and another bosn\'s objects never do; `bosn scan` lists them.'
    : "`bosn clean --older-than 7d` shows what has gone unused. " +
      'On a host where nothing is precious, manage = "engine" in the policy bounds it all.';
  return `${formatBytes(bytes)} of the engine's storage is not bosn's, so no ceiling bounds it. ${remedy}`;
}

function remedyFor({ purpose, retention, workspace, name, claim, matchesKeep, others }: ResourceFacts): string {
  if (matchesKeep) return "a change to `keep` in the policy";
  if (others) return "the end of its container";
  if (claim === "gone" && retention !== "pinned") return `\`bosn clean ${oneLine(shellWord(name))}\``;
  if (purpose === "snapshot") return "`bosn pack rm`";
  return `\`bosn done${retention === "pinned" ? " --pinned" : " --data"}\` in ${oneLine(workspace)}`;
}

function largestData(kept: readonly ResourceFacts[]): string {
  const data = dataIn(kept);
  const named = data.filter(({ bytes, purpose }) => bytes && purpose !== "pulled")
    .sort((a, b) => (b.bytes ?? 0) - (a.bytes ?? 0)).slice(0, NAMED_AT_MOST)
    .map((facts) => ` ${facts.name} (${formatBytes(facts.bytes)}) goes with ${remedyFor(facts)}.`);
  return `${formatBytes(totalBytes(data))} of it is kept data, pinned or running.${named.join("")}`;
}

function mostFiles(kept: readonly ResourceFacts[]): string {
  const [most] = kept.toSorted((a, b) => (b.files ?? 0) - (a.files ?? 0));
  return most?.files
    ? ` Of bosn's volumes ${most.name} has most files, ${most.files}; it goes with ${remedyFor(most)}.`
    : "";
}

export function advisories(
  usage: Usage,
  policy: Policy,
  kept: readonly ResourceFacts[],
  othersBytes: number = 0,
): string[] {
  const { count, bytes, space } = usage;
  const { resource_ceiling: most, shared_cache_ceiling: ceiling } = policy;
  const pressure = pressureOf(usage, policy);
  const notes: string[] = [];
  if (pressure.count) {
    notes.push(
      `${count} resources remain, over resource_ceiling (${most}). ${usage.data?.count ?? 0} are kept data, pinned ` +
        "or running, which `bosn done --data` in their workspaces removes; the rest are working caches.",
    );
  }
  if (pressure.bytes) {
    const [total, limit, share] = [bytes, ceiling, WORKING_SHARE * ceiling].map((size) => formatBytes(size));
    notes.push(
      `${total} remains, over shared_cache_ceiling (${limit}). ${largestData(kept)} ` +
        `Caches keep up to ${share} beside that, and any that are in use${
          policy.manage === "engine" ? " or younger than min_age" : ""
        }.`,
    );
  }
  if (othersFillDisk(usage, policy, othersBytes)) notes.push(adviceOnOthers(othersBytes, policy));
  if (space && pressure.floor && isShortOfInodes(space.engine)) {
    notes.push(
      `The engine's disk has only ${space.engine.inodes?.free} of ${space.engine.inodes?.total} inodes free, and ` +
        `evicting caches cannot restore them.${mostFiles(kept)}`,
    );
  } else if (space && pressure.floor) {
    const { freeBytes, totalBytes: diskBytes } = space.engine;
    const [free, floor, ours, others] = [
      freeBytes,
      spaceLimits(policy, diskBytes).floor,
      bytes,
      Math.max(0, diskBytes - freeBytes - bytes),
    ].map((size) => formatBytes(size));
    notes.push(
      `The engine's disk has ${free} free, under the floor of ${floor}, and evicting warm caches cannot restore it: ` +
        `other data fills ${others}, and \`docker system df\` shows the engine's share. ` +
        `bosn holds ${ours}. ${largestData(kept)}`,
    );
  }
  if (space?.host && pressure.hostFloor) {
    notes.push(
      `The host has only ${formatBytes(space.host.freeBytes)} free. Deleting inside the engine's VM may not shrink ` +
        `its disk file, so warm caches stay. To compact that file: ${
          space.product ? SHRINKING[space.product] : "run `fstrim -a` in the VM"
        }. ` +
        "On macOS the Finder shows more, since it counts purgeable space as free.",
    );
  }
  return notes;
}
