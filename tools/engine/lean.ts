// A lean engine is the same dockerd, less the parts that take much processor time and that bosn does not depend on.
import { fetchFromCondaForge } from "./conda_forge.ts";

/** The test runner sets this if it has micromamba and is not asked for one particular engine. */
export const LEAN_VARIABLE = "TEST_LEAN_ENGINES";

export interface Lean {
  /** More of `daemon.json`. */
  readonly settings: object;
}

export async function provideLean(): Promise<Lean> {
  const root = await fetchFromCondaForge("crun", ["crun=1"]);
  return {
    settings: {
      // Given a plain `path`, Docker would ask for recursive read-only mounts, which this build offers but lacks.
      "runtimes": { crun: { runtimeType: "io.containerd.runc.v2", options: { BinaryName: `${root}/bin/crun` } } },
      "default-runtime": "crun",
      "seccomp-profile": "unconfined",
      // Published ports still work, through docker-proxy.
      "iptables": false,
      "ip6tables": false,
    },
  };
}
