// The files with which a private engine keeps to its own directory.
import { basename } from "node:path";
import type { DockerKind } from "./engine_programs.ts";
import type { PodmanPrograms } from "./podman_programs.ts";

/** How the keeper starts the engine. The last argument is unique to it. */
export interface EngineCommand {
  readonly env: Readonly<Record<string, string>>;
  readonly argv: readonly [string, ...string[]];
}

export function configureDocker(directory: string, host: string, kind: DockerKind, settings: object): EngineCommand {
  const daemon = {
    "hosts": [host],
    "data-root": `${directory}/data`,
    "exec-root": `${directory}/exec`,
    "pidfile": `${directory}/docker.pid`,
    "containerd": `${directory}/containerd.sock`,
    // The keeper removes this cgroup by name. systemd could not manage it from another PID namespace.
    "cgroup-parent": `/${basename(directory)}`,
    "exec-opts": ["native.cgroupdriver=cgroupfs"],
    "features": kind === "oldest" ? {} : { "containerd-snapshotter": kind === "containerd" },
    ...settings,
  };
  Deno.writeTextFileSync(`${directory}/daemon.json`, JSON.stringify(daemon));
  Deno.writeTextFileSync(
    `${directory}/containerd.toml`,
    `version = 2
root = "${directory}/data/containerd"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = "${directory}/containerd.sock"
`,
  );
  return { env: {}, argv: ["dockerd", "--config-file", `${directory}/daemon.json`] };
}

export function configurePodman(directory: string, host: string, programs: PodmanPrograms): EngineCommand {
  const { bin, helpers, network, libraries, init } = programs;
  // The keeper shows this as /etc/containers.
  const settings = `${directory}/settings`;
  const env = {
    HOME: directory,
    TMPDIR: `${directory}/tmp`,
    LD_LIBRARY_PATH: libraries,
    CONTAINERS_CONF: `${settings}/containers.conf`,
    CONTAINERS_STORAGE_CONF: `${settings}/storage.conf`,
    CONTAINERS_REGISTRIES_CONF: `${settings}/registries.conf`,
  };
  const files = {
    "policy.json": JSON.stringify({ default: [{ type: "insecureAcceptAnything" }] }),
    "storage.conf": `[storage]
driver = "overlay"
graphroot = "${directory}/data"
runroot = "/run/containers/storage"
`,
    // Docker takes plain HTTP from loopback unasked.
    "registries.conf": ["127.0.0.1", "localhost"].map((name) => `[[registry]]\nlocation = "${name}"\ninsecure = true\n`)
      .join(""),
    "containers.conf": `[containers]
# The default limits are higher than a restricted machine may set.
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
init_path = "${init}"
[network]
network_backend = "${network}"
network_config_dir = "${directory}/networks"
cni_plugin_dirs = ["${helpers}"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
conmon_path = ["${bin}/conmon"]
conmon_env_vars = ${JSON.stringify(Object.entries(env).map((pair) => pair.join("=")))}
helper_binaries_dir = ["${helpers}", "${bin}"]
`,
  };
  Deno.mkdirSync(settings);
  Deno.mkdirSync(env.TMPDIR);
  for (const [name, text] of Object.entries(files)) Deno.writeTextFileSync(`${settings}/${name}`, text);
  return { env, argv: [`${bin}/podman`, "system", "service", "--time=0", host] };
}
