// What `doctor` says of the engine: what it is, and what bosn cannot do on it.
import { findLocation } from "../../cleanup/disk/location.ts";
import { proxyVariables } from "../../engine/docker_config.ts";
import type { Engine } from "../../engine/engine.ts";
import { PLATFORM_MINOR } from "../../engine/object_replies.ts";
import type { Host } from "../../base/platform/host.ts";
import { describeAddress } from "../../base/platform/socket.ts";
import type { Finding } from "./finding.ts";

export async function engineFindings(engine: Engine, host: Host): Promise<Finding[]> {
  const { api, info } = engine;
  const { product } = info;
  const store = info.containerdStore ? "containerd" : product === "Podman" ? "containers/storage" : "classic";
  const local = (await findLocation(engine, host)).reason === "local";
  const traits = Object.entries({
    "rootless": info.rootless,
    "SELinux": info.selinux,
    "userns-remap": info.remapsUsers,
    "not on this machine's disk": !local,
  })
    .flatMap(([trait, holds]) => holds ? [trait] : []);
  const hasOwnProxies = JSON.stringify(proxyVariables(host)) !== JSON.stringify(proxyVariables(host, "default"));
  const limits = [
    info.containerdStore &&
    "Build cache is removed only under pressure while other builds have any, since removing some makes the rest cold.",
    info.containerdStore && !api.supports(PLATFORM_MINOR) &&
    "A stack for another platform pulls its image at each command. Docker 28.1 fixes that.",
    info.remapsUsers && "Sandboxes with mounts run outside userns-remap, so `pack save` and `fork` refuse them.",
    info.selinux && "Sandboxes run without SELinux confinement, so that your files need no new labels.",
    info.rootless && 'In a sandbox only root maps to you, so `user = "host"` means root.',
    !info.canPause && "With no cgroups a sandbox cannot be paused, so `pack save` and `fork` need `bosn down` first.",
    !local && "Free space is read in a container that has `sh` and `stat`, so the engine needs an image with those.",
    product === "Podman" &&
    "Cache mounts are counted but never removed (they are in /var/tmp/buildah-cache*).",
    hasOwnProxies &&
    "A build through bosn gets the `default` proxies of Docker's config.json, not this engine's own.",
  ].filter((limit) => limit !== false && limit !== undefined);
  return [{
    check: "engine",
    level: "ok",
    detail: `${product} ${info.version}, API 1.${api.minor}, at ${describeAddress(api.address)}\n` +
      [`${store} image store (${info.driver})`, ...traits].join(", "),
    fields: { engine: { product, version: info.version, store, driver: info.driver, local, traits, limits } },
  }, { check: "limits", level: "ok", detail: limits.join("\n") || "none on this engine" }];
}
