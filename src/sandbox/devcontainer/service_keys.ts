// Lists what a sandbox cannot take over from the Compose service that it stands in for, so that the user is told.
import type { DeclaredProject, DeclaredService } from "../../compose/services.ts";

/** Keys that `withService` applies. Any other key, also a future one, is named. */
const APPLIED = (
  "build cap_add cap_drop command cpus depends_on devices entrypoint env_file environment extra_hosts hostname image " +
  "ipc mem_limit network_mode networks pid pids_limit platform ports privileged profiles security_opt shm_size tmpfs " +
  "ulimits user volumes working_dir"
).split(" ");
/** A sandbox reaps orphans, gives each command its own input and terminal, and is reached on every port, anyway. */
const NEEDLESS = ["init", "tty", "stdin_open", "expose"];
const APPLIED_IN_BUILD = ["context", "dockerfile", "target", "args"];

/** The keys that are set, other than the `known` ones and the file's own `x-` extensions. */
function otherKeys(table: object | null | undefined, known: readonly string[]): string[] {
  return Object.entries(table ?? {})
    .filter(([key, value]) => value !== null && !known.includes(key) && !key.startsWith("x-")).map(([key]) => key);
}

/** Docker knows containers and not services, so `pid: service:db` means nothing to it. */
export function namesService(mode: string | undefined): boolean {
  return mode?.startsWith("service:") ?? false;
}

/** Each entry completes the sentence "bosn does not honour …". */
export function unhonouredOf(project: DeclaredProject, name: string, service: DeclaredService): string[] {
  const { build, networks, ports, volumes, env_file } = service;
  const keys = [
    ...otherKeys(service, [...APPLIED, ...NEEDLESS, ...service.restart === "no" ? ["restart"] : []]),
    ...(["ipc", "pid"] as const).filter((key) => namesService(service[key])),
    ...otherKeys(build, APPLIED_IN_BUILD).map((key) => `build.${key}`),
    ...Object.entries(networks).flatMap(([network, settings]) =>
      otherKeys(settings, ["aliases"]).map((key) => `networks.${network}.${key}`)
    ),
    ...env_file.some(({ format }) => format) ? ["env_file.format"] : [],
    // A service that Compose runs as well publishes its ports itself.
    ...project.wanted.includes(name)
      ? []
      : ports.flatMap(({ target, published, protocol }) =>
        protocol !== "tcp" ? `the port ${target}/${protocol}` : published ? `the fixed host port ${published}` : []
      ),
  ];
  const isShared = (volume: string): boolean =>
    Boolean(project.volumes[volume]?.external) ||
    project.wanted.some((other) => project.services[other]?.volumes.some(({ source }) => source === volume));
  const named = volumes.filter(({ type, source }) => type === "volume" && source).map(({ source }) => source);
  return [
    ...keys.map((key) => `${key} of the service ${name}`),
    ...named.filter(isShared).map((volume) => `the sharing of the volume ${volume}`),
    ...named.flatMap((volume) => {
      const { driver = "local", driver_opts = {} } = project.volumes[volume] ?? {};
      return driver !== "local" || Object.keys(driver_opts).length > 0 ? [`the driver of the volume ${volume}`] : [];
    }),
  ];
}

/** The settings of a service's mount that a sandbox's mount does not have. */
export function mountOptionsOf(mount: DeclaredService["volumes"][number]): string[] {
  return (["bind", "volume", "tmpfs"] as const).flatMap((type) => otherKeys(mount[type], ["create_host_path"]));
}
