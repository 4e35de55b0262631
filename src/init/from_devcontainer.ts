import { join } from "node:path";
import { BosnError } from "../base/errors.ts";
import { readProject } from "../compose/services.ts";
import { withService } from "../devcontainer/compose_service.ts";
import { devContainerStack, readDevContainer } from "../manifest/devcontainer/translate.ts";
import { devContainerIn } from "../manifest/manifest_file.ts";
import { isCachePlace } from "../model/cache_places.ts";
import { homeDirectory, type Host } from "../platform/host.ts";
import { pathBelow } from "../scope/workspace.ts";
import { spelledFrom, StackDraft, type Value } from "./draft.ts";
import type { Proposal } from "./render.ts";

/** Stands for the value of each of the caller's variables, so that no secret is written to the manifest. */
const FROM_CALLER = "(the caller's)";

export async function proposeFromDevContainer(
  host: Host,
  directory: string,
  manifestDirectory: string,
): Promise<Proposal> {
  const path = devContainerIn(directory);
  if (!path) {
    throw new BosnError(
      "init.failed",
      `${join(directory, ".devcontainer")} has no single devcontainer.json.`,
      "Leave out --devcontainer.",
    );
  }
  const home = homeDirectory(host);
  const env = new Proxy({}, { get: (_, name) => name === "HOME" ? home : name === "USERPROFILE" ? "" : FROM_CALLER });
  const read = readDevContainer({ path, text: "", workspace: directory, prefix: "", home }, env);
  const project = read.compose && await readProject(read.compose, directory, host);
  const dev = project ? withService(read, project) : read;
  const { config } = dev;
  const { source, mounts, volumes, ports, options, envFiles, workdir, platform, tmpfs } = devContainerStack(dev);

  const stack = new StackDraft("dev");
  const isKnown = (value: unknown): boolean =>
    !JSON.stringify(value).includes(FROM_CALLER) && !JSON.stringify(value).includes("${containerEnv");
  const set = (key: string | string[], value: Value | number | undefined): void => {
    if (value === undefined) return;
    if (isKnown(value)) stack.set([key].flat(), typeof value === "number" ? String(value) : value);
    else stack.omit(`${[key].flat().join(".")}: it depends on a variable`);
  };
  const spelled = (one: string): string => {
    const inHome = pathBelow(home, one);
    return pathBelow(directory, one) !== undefined || pathBelow(one, directory) !== undefined
      ? spelledFrom(manifestDirectory, one)
      : inHome === undefined
      ? one
      : `~/${inHome}`;
  };
  if (source.from === "image") set("image", source.reference);
  else {
    set("dockerfile", spelled(source.dockerfilePath));
    set("context", spelled(source.contextPath));
    set("target", source.target);
    for (const [name, value] of Object.entries(source.buildArgs)) set(["build_args", name], value);
  }
  const { memory, cpus, pids, shmSize, network, extraHosts, capDrop, devices, gpus } = options;
  const settings = {
    ...{ platform, workdir, tmpfs, memory, cpus, pids, network, devices, gpus },
    user: config.remoteUser ?? config.containerUser,
    shm_size: shmSize,
    extra_hosts: extraHosts,
    cap_add: [...options.capAdd ?? [], ...config.capAdd],
    cap_drop: capDrop,
    env_file: envFiles.map(spelled),
    ports: ports.map(({ host = "auto", container }) => `${host}:${container}`),
    compose_file: project?.wanted.length ? dev.compose?.files.map(spelled) : undefined,
    compose_services: project?.wanted,
    setup: [config.onCreateCommand, config.updateContentCommand, config.postCreateCommand].filter(Boolean),
    after_ready: [config.postStartCommand, config.postAttachCommand].filter(Boolean),
  };
  for (const [key, value] of Object.entries(settings)) set(key, value);
  for (const { name, soft, hard } of options.ulimits ?? []) set(["ulimits", name], `${soft}:${hard}`);
  for (const { hostPath, destination, readonly } of mounts) {
    if (isKnown(hostPath)) stack.addMount(spelled(hostPath), destination, readonly);
    else stack.omit(`the mount at ${destination}: it depends on a variable`);
  }
  for (const { name, scope, destination } of volumes) {
    stack.addVolume(
      name,
      isCachePlace(destination) ? { scope, destination } : { scope: "stack", destination, pinned: true },
    );
  }

  // Compose has filled in the values of its own variables, which may be secrets.
  const variables = Object.entries({ ...read.config.containerEnv, ...config.remoteEnv });
  set("env_passthrough", variables.flatMap(([name, value]) => value === FROM_CALLER ? [name] : []));
  for (const [name, value] of variables) if (value !== null && value !== FROM_CALLER) set(["env", name], value);
  const ofService = Object.keys(config.containerEnv).filter((name) => !(name in read.config.containerEnv));
  if (ofService.length > 0) {
    stack.omit(`the service's variables ${ofService.join(", ")}: set them in \`env\` or \`env_file\``);
  }
  for (const id of Object.keys(config.features)) {
    stack.omit(`the feature ${id}: install it in \`image_setup\`, or keep using devcontainer.json`);
  }
  for (const key of ["privileged", "securityOpt", "hostname", "ipc", "pid"] as const) if (options[key]) stack.omit(key);
  for (const key of dev.unhonoured) stack.omit(key);
  return {
    origin: spelledFrom(manifestDirectory, path),
    stacks: [stack],
    omissions: [],
    prep: dev.initialize.filter(isKnown),
  };
}
