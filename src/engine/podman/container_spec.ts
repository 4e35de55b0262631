// A container in the terms of Podman's own API. Its Docker API creates a missing bind source, which hides an engine
// that cannot see our files, and cannot take a path with a comma or a quote.
import { BosnError } from "../../base/errors.ts";
import type { ContainerSpec, RunOptions } from "../objects.ts";
import { aliasesOn } from "../run_options.ts";

const SIGNALS: Readonly<Record<string, number>> = { SIGINT: 2, SIGKILL: 9, SIGUSR1: 10, SIGUSR2: 12, SIGTERM: 15 };

const CPU_PERIOD = 100_000;

function libpodOptions(options: RunOptions): object {
  const { memory, cpus, pids, network, networks = network ? [network] : [] } = options;
  const refused = (["gpus", "ipc", "pid", "securityOpt"] as const).find((key) => options[key]?.length);
  if (refused) {
    throw new BosnError("engine.unsupported", `bosn cannot pass ${refused} to Podman.`, "Remove it, or use Docker.");
  }
  const [, mode, container] = /^(none|host|bridge|container)(?::(.+))?$/.exec(networks[0] ?? "") ?? [];
  const joined = Object.fromEntries(networks.map((name) => [name, { aliases: aliasesOn(name, options) }]));
  return {
    resource_limits: {
      memory: memory && { limit: memory, swap: memory },
      cpu: cpus && { period: CPU_PERIOD, quota: Math.round(cpus * CPU_PERIOD) },
      pids: pids && { limit: pids },
    },
    shm_size: options.shmSize,
    r_limits: options.ulimits?.map(({ name, soft, hard }) => ({ type: `RLIMIT_${name.toUpperCase()}`, soft, hard })),
    ...mode
      ? { netns: { nsmode: mode, value: container } }
      : networks.length > 0 && { netns: { nsmode: "bridge" }, Networks: joined },
    hostadd: options.extraHosts,
    cap_add: options.capAdd,
    cap_drop: options.capDrop,
    devices: options.devices?.map((path) => ({ path })),
    privileged: options.privileged,
    hostname: options.hostname,
  };
}

/** Every volume of the spec must have a name, and exist. */
export function libpodSpec(spec: ContainerSpec, imageWorkdir: string): object {
  const { name, imageId, labels, argv, stopSignal, env, mounts, ports } = spec;
  const mounted = mounts.some(({ target }) => `${imageWorkdir}/`.startsWith(`${target}/`));
  return {
    ...spec.options && libpodOptions(spec.options),
    name,
    image: imageId,
    labels,
    entrypoint: argv,
    user: "0",
    // Buildah leaves making a WORKDIR to the container. One inside a mount would be made among the user's files.
    work_dir: mounted ? "/" : imageWorkdir || "/",
    create_working_dir: true,
    env,
    healthconfig: { Test: ["NONE"] },
    stop_signal: SIGNALS[stopSignal],
    image_volume_mode: "ignore",
    systemd: "false",
    // As on a stock Docker. Otherwise SELinux denies the workspace, unless the user's files are relabelled for good.
    selinux_opts: ["disable"],
    log_configuration: { driver: "none" },
    portmappings: ports.map(({ host, container }) => ({
      host_ip: "127.0.0.1",
      host_port: host,
      container_port: container,
    })),
    volumes: mounts.flatMap((mount) =>
      mount.type === "volume"
        ? [{ Name: mount.source, Dest: mount.target, Options: ["suid", mount.readonly ? "ro" : "rw"] }]
        : []
    ),
    mounts: mounts.flatMap((mount) => {
      const { type, target: destination } = mount;
      if (mount.type === "volume") return [];
      return mount.type === "bind"
        ? [{ type, destination, source: mount.source, options: ["rbind", mount.readonly ? "ro" : "rw"] }]
        : [{ type, destination, source: "tmpfs", options: ["rw", "exec", "mode=1777", "notmpcopyup"] }];
    }),
  };
}
