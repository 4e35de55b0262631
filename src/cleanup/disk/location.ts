// Where the engine's data is, as seen from this process.
import type { Engine, EngineInfo } from "../../engine/engine.ts";
import { spaceAt } from "../../base/platform/disk_space.ts";
import { homeDirectory, type Host } from "../../base/platform/host.ts";
import type { Address } from "../../base/platform/socket.ts";
import type { VmProduct } from "../../store/registry/measurement.ts";

export interface LocationFacts
  extends Pick<EngineInfo, "hostname" | "operatingSystem" | "containerdStore" | "dataRoot"> {
  readonly transport: Address["transport"];
  readonly ownHostname: string;
  readonly seesDataRoot: boolean;
  /** The directory of the system's containerd, if there is one and the engine is not known to run its own. */
  readonly containerdRoot?: string;
}

export interface Location {
  readonly reason: "local" | "other-system" | "network" | "virtual-machine" | "other-hostname" | "hidden";
  /** Empty unless the engine is local. */
  readonly dataPaths: readonly string[];
  /** On the filesystem that holds the VM's disk file. */
  readonly hostPath?: string;
  readonly product?: VmProduct;
}

const WSL_SYSTEM_DRIVE = "/mnt/c";
const CONTAINERD_CONFIG = "/etc/containerd/config.toml";
const DEFAULT_CONTAINERD_ROOT = "/var/lib/containerd";

export function locate(host: Host, facts: LocationFacts): Location {
  const windowsDrive = host.env.WSL_DISTRO_NAME ? WSL_SYSTEM_DRIVE : undefined;
  const reason = reasonFor(host, facts);
  if (reason !== "local") {
    return { reason, dataPaths: [], hostPath: windowsDrive ?? homeDirectory(host) };
  }
  const containerd = facts.containerdStore && facts.containerdRoot ? [facts.containerdRoot] : [];
  return { reason, dataPaths: [facts.dataRoot, ...containerd], hostPath: windowsDrive };
}

/** Tells the product that runs the engine's virtual machine. On Windows, each of them keeps it in WSL. */
export function productOf(
  host: Host,
  { operatingSystem, hostname }: Pick<EngineInfo, "hostname" | "operatingSystem">,
  isPodman: boolean,
): VmProduct | undefined {
  if (host.os === "windows" || host.env.WSL_DISTRO_NAME) return "wsl";
  const signs = [
    [/Docker Desktop/i, "docker-desktop"],
    [/OrbStack/i, "orbstack"],
    [/Rancher.Desktop/i, "rancher-desktop"],
    [/ colima/, "colima"],
    [/ lima-/, "lima"],
  ] as const;
  return isPodman ? "podman" : signs.find(([sign]) => sign.test(`${operatingSystem} ${hostname}`))?.[1];
}

/** A directory of the data root's name proves little: it may be left from another engine. */
function reasonFor(host: Host, facts: LocationFacts): Location["reason"] {
  if (host.os !== "linux") return "other-system";
  if (facts.transport !== "unix") return "network";
  if (/Docker Desktop|OrbStack|Rancher Desktop/i.test(facts.operatingSystem)) return "virtual-machine";
  if (facts.hostname !== facts.ownHostname) return "other-hostname";
  return facts.seesDataRoot ? "local" : "hidden";
}

export async function findLocation({ api, info }: Engine, host: Host): Promise<Location> {
  const location = locate(host, {
    ...info,
    transport: api.address.transport,
    ownHostname: Deno.hostname(),
    seesDataRoot: await spaceAt(info.dataRoot) !== undefined,
    containerdRoot: info.containerdStore && !info.rootless ? await systemContainerdRoot(info.dataRoot) : undefined,
  });
  return { ...location, product: productOf(host, info, api.podman !== undefined) };
}

async function systemContainerdRoot(dataRoot: string): Promise<string | undefined> {
  if (await spaceAt(`${dataRoot}/containerd`)) return undefined;
  const config = await Deno.readTextFile(CONTAINERD_CONFIG).catch(() => "");
  const [topLevel = ""] = config.split(/^\s*\[/m, 1);
  const root = /^\s*root\s*=\s*["']([^"']+)/m.exec(topLevel)?.[1] ?? DEFAULT_CONTAINERD_ROOT;
  return await spaceAt(root) ? root : undefined;
}
