// The sandbox of a dev container that uses Compose stands in for one service, and takes its settings.
import { relative, resolve } from "node:path";
import { exists } from "../../base/platform/files.ts";
import type { DeclaredProject, DeclaredService } from "../../compose/services.ts";
import { tmpfsMount } from "../../config/manifest/devcontainer/run_args.ts";
import type { DevMount } from "../../config/manifest/devcontainer/schema.ts";
import { type DevContainer, withMounts, writtenOf } from "../../config/manifest/devcontainer/translate.ts";
import type { WrittenStack } from "../../config/manifest/manifest_schema.ts";
import { invalid } from "../../config/manifest/written_stack.ts";
import { mountOptionsOf, namesService, unhonouredOf } from "./service_keys.ts";
import { planNetwork } from "./service_network.ts";

const AS_IN_A_MANIFEST = ["platform", "cpus", "shm_size", "cap_add", "cap_drop", "extra_hosts"];

/** Compose's account of a project doubles each dollar sign, so that it can be read again. */
function unescaped(text: string): string {
  return text.replaceAll("$$", "$");
}

function variablesOf(table: Readonly<Record<string, unknown>>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(table).flatMap(([key, value]) => value === null ? [] : [[key, unescaped(String(value))]]),
  );
}

/** The service's settings under the keys of a manifest. */
function keysOf(service: DeclaredService, workspace: string): Record<string, unknown> {
  const { build, ulimits, devices } = service;
  const context = build?.context ?? workspace;
  const limits = Object.entries(ulimits ?? {})
    .map(([name, limit]) => [name, typeof limit === "object" ? `${limit.soft}:${limit.hard}` : limit]);
  return {
    ...Object.fromEntries(AS_IN_A_MANIFEST.map((key) => [key, service[key]])),
    ...build
      ? {
        dockerfile: relative(workspace, resolve(context, build.dockerfile ?? "Dockerfile")),
        context,
        target: build.target,
        build_args: variablesOf(build.args),
        allow_unpinned: true,
      }
      : { image: service.image },
    memory: service.mem_limit,
    pids: service.pids_limit === -1 ? undefined : service.pids_limit,
    ulimits: ulimits && Object.fromEntries(limits),
    devices: devices?.map((one) =>
      typeof one === "string" ? one : [one.source, one.target, one.permissions].filter(Boolean).join(":")
    ),
    env_file: service.env_file.filter(({ path, required }) => required || exists(path)).map(({ path }) => path),
    ports: service.ports.filter(({ protocol }) => protocol === "tcp").map(({ target }) => `auto:${target}`),
  };
}

/** Joins what `runArgs` and the service both list. Of two single values, the service's wins. */
function combined(ofFile: WrittenStack, ofService: WrittenStack): WrittenStack {
  const { image: _, ...rest } = ofFile;
  const lists = (["cap_add", "cap_drop", "extra_hosts", "devices", "env_file"] as const)
    .flatMap((key) => ofFile[key] && ofService[key] ? [[key, [...ofService[key], ...ofFile[key]]]] : []);
  const ulimits = ofFile.ulimits && ofService.ulimits && new Map([...ofFile.ulimits, ...ofService.ulimits]);
  const ports = new Map([...ofService.ports ?? [], ...ofFile.ports ?? []].map((port) => [port.container, port]));
  return { ...rest, ...ofService, ...Object.fromEntries(lists), ...ulimits && { ulimits }, ports: [...ports.values()] };
}

function mountsOf({ volumes, tmpfs }: DeclaredService): DevMount[] {
  return [
    ...volumes.map((one) => ({ ...one, readonly: one.read_only, options: mountOptionsOf(one) })),
    ...tmpfs.map(tmpfsMount),
  ];
}

export function withService(dev: DevContainer, project: DeclaredProject): DevContainer {
  const { source, config, options } = dev;
  const name = dev.compose?.replaced;
  const service = name === undefined ? undefined : project.services[name];
  if (name === undefined || !service) return dev;
  if (service.build?.dockerfile_inline) {
    const key = `build.dockerfile_inline of the service ${name}`;
    throw invalid(source, key, "is not supported", "Put its text in a Dockerfile.");
  }
  const written = combined(dev.written, writtenOf(source, keysOf(service, source.workspace)));
  const { lender, mode, isFenced } = planNetwork(project, name);
  const runsInCompose = project.wanted.includes(name);
  // On the host's network a port is open as it is.
  const closedPorts = isFenced || mode?.startsWith("container:") ? written.ports ?? [] : [];
  const ports = closedPorts.length > 0 || mode === "host" ? [] : written.ports;
  const sharesNetwork = lender === undefined ? mode?.startsWith("container:") : !runsInCompose;
  const hostname = service.hostname ?? options.hostname;
  const ownSettings = Object.entries({ hostname, extra_hosts: written.extra_hosts });
  const securityOpt = [...service.security_opt ?? [], ...options.securityOpt ?? []];

  const inService: DevContainer = {
    ...dev,
    // The mode is part of the stack, so that `host` waits for the user's trust.
    written: { ...written, ports, network: lender === undefined ? mode : undefined },
    options: {
      privileged: service.privileged === true || options.privileged,
      securityOpt: securityOpt.length > 0 ? securityOpt : undefined,
      hostname,
      ipc: namesService(service.ipc) ? options.ipc : service.ipc ?? options.ipc,
      pid: namesService(service.pid) ? options.pid : service.pid ?? options.pid,
    },
    config: {
      ...config,
      containerUser: config.containerUser ?? service.user,
      containerEnv: { ...variablesOf(service.environment), ...config.containerEnv },
    },
    service: {
      entrypoint: service.entrypoint?.map(unescaped),
      command: service.command?.map(unescaped),
      workdir: service.working_dir,
      runsInCompose,
    },
    unhonoured: [
      ...dev.unhonoured,
      ...unhonouredOf(project, name, service),
      ...closedPorts.map(({ container }) => `the port ${container} (its network lets nothing be published)`),
      ...ownSettings.flatMap(([key, value]) => sharesNetwork && value ? `${key} on another container's network` : []),
      ...runsInCompose ? [`one container for ${name} (a service depends on it, so Compose runs it as well)`] : [],
    ],
  };
  return withMounts(inService, [...mountsOf(service), ...config.mounts]);
}
