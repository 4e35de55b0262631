// Podman for private engines, unpacked into the cache so that no installed package changes.
import { fetchFromCondaForge } from "./conda_forge.ts";
import { installPackages, unpackFromDebian } from "./debian.ts";
import { findPrograms } from "./run.ts";

export type PodmanVersion = "podman5" | "podman4";

export interface PodmanPrograms {
  /** Holds `podman` and `conmon`. */
  readonly bin: string;
  /** Holds the network's programs. */
  readonly helpers: string;
  readonly network: "netavark" | "cni";
  /** What `--init` runs. */
  readonly init: string;
  /** Empty if the programs find their own. */
  readonly libraries: string;
}

const DEBIAN_12_PACKAGES =
  "podman conmon containernetworking-plugins libgpgme11 libassuan0 libsubid4 libdevmapper1.02.1 libglib2.0-0".split(
    " ",
  );

/** The Podman that TEST_PODMAN names, which then stands in for Docker. */
export function chosenPodman(): PodmanVersion | undefined {
  const major = Deno.env.get("TEST_PODMAN");
  if (major === "4" || major === "5") return `podman${major}`;
  if (major) throw new Error(`TEST_PODMAN is "${major}"; it can be 4 or 5`);
  return undefined;
}

export function isPodman(version: string): version is PodmanVersion {
  return version === "podman4" || version === "podman5";
}

export async function providePodman(version: PodmanVersion): Promise<PodmanPrograms> {
  // It is static, and conda-forge's Podman comes without it.
  const catatonit = await unpackFromDebian({ name: "catatonit", suite: "bookworm", packages: ["catatonit"] });
  const init = `${catatonit}/usr/bin/catatonit`;
  if (version === "podman5") {
    const root = await fetchFromCondaForge("podman-5", ["podman=5", "aardvark-dns"]);
    return { bin: `${root}/bin`, helpers: `${root}/lib/podman`, network: "netavark", libraries: "", init };
  }
  await installPackages(() => findPrograms("runc").length > 0 ? [] : ["runc"]);
  const root = await unpackFromDebian({ name: "podman-4.3", suite: "bookworm", packages: DEBIAN_12_PACKAGES });
  const libraries = ["usr/lib", "lib"].map((lib) => `${root}/${lib}/${Deno.build.arch}-linux-gnu`).join(":");
  return { bin: `${root}/usr/bin`, helpers: `${root}/usr/lib/cni`, network: "cni", libraries, init };
}
