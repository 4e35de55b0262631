import { homeDirectory, type Host } from "../../base/platform/host.ts";

const MACHINE = "podman-machine-default";

/** Where Podman listens for this user. Like its own CLI, only root gets the system's service. */
export function podmanSockets(host: Host): [origin: string, path: string][] {
  const { os, env, uid } = host;
  const runtime = os === "darwin"
    ? env.TMPDIR?.replace(/\/$/, "") || "/tmp"
    : env.XDG_RUNTIME_DIR || `/run/user/${uid}`;
  const data = `${env.XDG_DATA_HOME || `${homeDirectory(host)}/.local/share`}/containers/podman/machine`;
  // Podman 5 has the first; Podman 4 has the others.
  const machine = [`${runtime}/podman/${MACHINE}-api.sock`, `${data}/podman.sock`, `${data}/qemu/podman.sock`]
    .map((path): [string, string] => ["podman machine", path]);
  if (os === "darwin") return machine;
  return [
    uid === 0 ? ["Podman", "/run/podman/podman.sock"] : ["rootless Podman", `${runtime}/podman/podman.sock`],
    ...machine,
  ];
}
