// A lean engine is the same dockerd, less the parts that take much processor time and that bosn does not depend on.
import { fetchFromCondaForge } from "./conda_forge.ts";

/** The test runner sets this if it has micromamba and is not asked for one particular engine. */
export const LEAN_VARIABLE = "TEST_LEAN_ENGINES";

export interface Lean {
  /** Debian's build of the CLI takes three times as long to start. */
  readonly cli: string;
  /** More of `daemon.json`. */
  readonly settings: object;
}

export async function provideLean(): Promise<Lean> {
  const root = await fetchFromCondaForge("lean-docker", ["crun=1", "docker-cli=28"]);
  return {
    cli: `${root}/bin/docker`,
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
