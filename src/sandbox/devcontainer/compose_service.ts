// The sandbox of a dev container that uses Compose stands in for one service, and takes its settings.
import { relative, resolve } from "node:path";
import type { DeclaredProject } from "../../compose/services.ts";
import { type DevContainer, withMounts, writtenOf } from "../../config/manifest/devcontainer/translate.ts";

const AS_IN_A_MANIFEST = ["platform", "cpus", "shm_size", "cap_add", "cap_drop", "extra_hosts"];
const TAKEN = [
  ...AS_IN_A_MANIFEST,
  ..."image build environment env_file volumes depends_on networks network_mode profiles user working_dir".split(" "),
  ..."mem_limit pids_limit privileged security_opt hostname ipc pid ports init tty stdin_open restart command".split(
    " ",
  ),
];

export function withService(dev: DevContainer, project: DeclaredProject): DevContainer {
  const { source, source: { workspace }, config, written } = dev;
  const name = dev.compose?.replaced;
  const service = name === undefined ? undefined : project.services[name];
  if (!service) return dev;
  const { build, volumes } = service;
  const context = build?.context ?? workspace;
  const ports = Array.isArray(service.ports) ? service.ports.map((port) => `auto:${port.target}`) : [];
  const own = writtenOf(source, {
    ...Object.fromEntries(AS_IN_A_MANIFEST.map((key) => [key, service[key]])),
    ...build
      ? {
        dockerfile: relative(workspace, resolve(context, build.dockerfile ?? "Dockerfile")),
        context,
        target: build.target,
        build_args: build.args,
        allow_unpinned: true,
      }
      : { image: service.image },
    memory: service.mem_limit,
    pids: service.pids_limit,
    env_file: service.env_file,
    ports,
  });
  const isShared = (volume: string): boolean =>
    Boolean(project.volumes[volume]?.external) ||
    project.wanted.some((other) =>
      other !== name && project.services[other]?.volumes.some((one) => one.source === volume)
    );
  const mounts = volumes.map((mount) => ({ ...mount, readonly: mount.read_only }));
  const { image: _, ...rest } = written;
  const environment = Object.entries(service.environment).flatMap(([key, value]) =>
    value === null ? [] : [[key, value.replaceAll("$$", "$")]]
  );
  const textOf = (key: string): string | undefined => typeof service[key] === "string" ? service[key] : undefined;
  const allPorts = new Map([...own.ports ?? [], ...written.ports ?? []].map((port) => [port.container, port]));
  const unmounted = { ...dev, written: { ...rest, ...own, ports: [...allPorts.values()] } };
  return {
    ...withMounts(unmounted, [...mounts, ...config.mounts]),
    options: {
      privileged: service.privileged === true || undefined,
      securityOpt: Array.isArray(service.security_opt) ? service.security_opt.map(String) : undefined,
      hostname: textOf("hostname"),
      ipc: textOf("ipc"),
      pid: textOf("pid"),
    },
    config: {
      ...config,
      containerUser: config.containerUser ?? service.user,
      containerEnv: { ...Object.fromEntries(environment), ...config.containerEnv },
    },
    unhonoured: [
      ...dev.unhonoured,
      ...Object.keys(service).filter((key) => service[key] !== null && !TAKEN.includes(key)).map((key) =>
        `${key} of the service ${name}`
      ),
      ...volumes.filter(({ type, source }) => type === "volume" && source && isShared(source)).map(({ source }) =>
        `the sharing of the volume ${source}`
      ),
    ],
  };
}
