// What a project asks for that gives it power over the host.
import { createHash } from "node:crypto";
import { dirname, resolve } from "node:path";
import { attempt } from "../../base/errors.ts";
import type { DeclaredProject } from "../../compose/services.ts";
import type { CompleteStack } from "../devcontainer/complete.ts";
import type { RunOptions } from "../../engine/objects.ts";
import { owningCheckout } from "../../store/scope/git.ts";
import { pathBelow, realPath } from "../../store/scope/workspace.ts";

export interface Grant {
  /** For people. It is the same in every worktree. */
  readonly text: string;
  /** The hashes of the files that it would run. */
  readonly files?: Readonly<Record<string, string>>;
}

/** Any of these keys of a Compose service gives it more than a container usually has. */
const POWERFUL_KEYS =
  "privileged cap_add devices device_cgroup_rules gpus security_opt use_api_socket provider volumes_from".split(" ");
const NAMESPACE_KEYS = ["network_mode", "pid", "ipc", "uts", "userns_mode", "cgroup"];
const LARGEST_HASHED_BYTES = 16 * 1024 * 1024;

export function hostCommandGrants(commands: readonly string[], workspace: string): Grant[] {
  return commands.map((command) => {
    const quoted = [...command.matchAll(/"([^"]+)"|'([^']+)'/g)].map(([, double, single]) => double ?? single ?? "");
    const words = new Set(
      [...command.split(/[\s"'`;&|<>()=]+/), ...quoted].map((word) => word.replace(/^\$\{?PWD\}?\//, "")),
    );
    const directories = [
      workspace,
      ...[...command.matchAll(/\bcd\s+["']?([^\s;&|"']+)/g)].map(([, one = ""]) => resolve(workspace, one)),
    ];
    const files = directories.flatMap((directory) => [...words].map((word) => resolve(directory, word))).flatMap(
      (path) => {
        const name = pathBelow(rootOf(workspace), path);
        const hash = name && attempt(() => hashOf(path));
        return hash ? [[name, hash]] : [];
      },
    );
    return { text: `run on the host: ${command.trim().replaceAll(workspace, ".")}`, files: Object.fromEntries(files) };
  });
}

function hashOf(path: string): string | undefined {
  const { isFile, size, mtime } = Deno.statSync(path);
  if (!isFile) return undefined;
  return size > LARGEST_HASHED_BYTES
    ? `${size} ${mtime?.getTime()}`
    : createHash("sha256").update(Deno.readFileSync(path)).digest("hex");
}

function rootOf(workspace: string): string {
  return owningCheckout(workspace)?.root ?? workspace;
}

function optionGrants(
  { network, capAdd = [], devices = [], gpus, privileged, securityOpt = [], ipc, pid }: RunOptions,
): string[] {
  return [
    ...privileged ? ["run privileged"] : [],
    ...Object.entries({ network, ipc, pid }).filter(([, mode]) => /^(host$|container:)/.test(mode ?? ""))
      .map(([name, mode]) => `share the ${name} namespace of ${mode === "host" ? "the host" : mode}`),
    ...capAdd.map((name) => `have the capability ${name}`),
    ...devices.map((path) => `use the device ${path}`),
    ...gpus ? [`use the GPUs ${gpus}`] : [],
    ...securityOpt.map((option) => `have the security option ${option}`),
  ];
}

/** The host paths that its services mount. */
export function bindsOf(project: DeclaredProject | undefined): { path: string; readonly: boolean }[] {
  return (project?.wanted ?? []).flatMap((name) => project?.services[name]?.volumes ?? []).flatMap(
    ({ type, source, read_only }) => {
      const path = type === "bind" ? source : project?.volumes[source]?.driver_opts.device;
      return typeof path === "string" && path.startsWith("/") ? [{ path, readonly: read_only }] : [];
    },
  );
}

function projectGrants(
  project: DeclaredProject,
  outside: (verb: string, path: string | undefined) => string[],
): string[] {
  const ofServices = project.wanted.flatMap((name) => {
    const service = project.services[name];
    if (!service) return [];
    const { build } = service;
    const hasPowers = (key: string): boolean =>
      /"(privileged":true|devices")/.test(JSON.stringify(service[key] ?? null));
    const settings = [
      ...POWERFUL_KEYS.filter((key) => service[key]),
      ...NAMESPACE_KEYS.filter((key) => /^(host$|container:)/.test(String(service[key]))),
      ...["deploy", "post_start", "pre_stop"].filter(hasPowers),
    ].map((key) => `${key} = ${JSON.stringify(service[key])}`);
    const ofBuild = ["ssh", "secrets", "privileged", "entitlements", "network"].filter((key) => build?.[key])
      .map((key) => `build.${key} = ${JSON.stringify(build?.[key])}`);
    const contexts = [
      build?.context,
      build && resolve(build.context ?? "", build.dockerfile ?? "."),
      ...Object.values(build?.additional_contexts ?? {}),
    ];
    return [
      ...[...settings, ...ofBuild].map((setting) => `give the service ${name} ${setting}`),
      ...contexts.flatMap((path) =>
        typeof path === "string" && path.startsWith("/") ? outside("build from", path) : []
      ),
      ...service.env_file.flatMap(({ path }) => outside("read", path)),
    ];
  });
  return [
    ...ofServices,
    ...bindsOf(project).flatMap(({ path, readonly }) => outside(readonly ? "read" : "write", path)),
    ...[project.secrets, project.configs].flatMap((all) => Object.values(all)).flatMap(({ file }) =>
      outside("read", file)
    ),
  ];
}

export function stackGrants({ stack, project, features }: CompleteStack, workspace: string): Grant[] {
  const { source, devContainer } = stack;
  const outside = (verb: string, path: string | undefined): string[] =>
    path === undefined || pathBelow(rootOf(workspace), realPath(path)) !== undefined
      ? []
      : [`${verb} ${realPath(path)}`];
  const build = source.from === "dockerfile" ? source : undefined;
  const texts = [
    ...stack.docker ? ["control Docker, and through it the host"] : [],
    ...optionGrants(stack.options),
    ...stack.envFiles.flatMap((path) => outside("read", path)),
    ...(build?.secrets ?? []).map((secret) =>
      `give the build ${
        "env" in secret
          ? `the variable ${secret.env}`
          : `the file ${pathBelow(workspace, realPath(secret.file)) ?? realPath(secret.file)}`
      }`
    ),
    ...(build?.ssh ?? []).map((one) => `give the build the SSH agent or key ${one.replaceAll(workspace, ".")}`),
    ...(build?.contexts ?? []).flatMap(({ path }) => outside("build from", path)),
    ...(build?.cacheFrom ?? []).filter((one) => /type=local/.test(one)).map((one) => `read the build cache ${one}`),
    ...(stack.compose?.files ?? []).flatMap((path) => outside("run the Compose project in", dirname(path))),
    ...project ? projectGrants(project, outside) : [],
    // In bosn.toml these have always been allowed.
    ...devContainer
      ? [
        ...stack.mounts.flatMap(({ hostPath, readonly }) => outside(readonly ? "read" : "write", hostPath)),
        ...[build?.contextPath, build?.dockerfilePath].flatMap((path) => outside("build from", path)),
        ...features.flatMap(({ isLocal, directory }) => isLocal ? outside("read", directory) : []),
      ]
      : [],
  ];
  return [...new Set(texts)].map((text) => ({ text }));
}
