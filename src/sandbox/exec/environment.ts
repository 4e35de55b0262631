// Decides which variables a command gets.
import { proxyVariables } from "../../engine/docker_config.ts";
import type { Stack } from "../../config/manifest/stack.ts";
import type { Environment, Host } from "../../base/platform/host.ts";
import type { SandboxUser } from "./user.ts";

export interface EnvSources {
  readonly stack: Stack;
  /** As `NAME=value`. */
  readonly imageEnv: readonly string[];
  readonly caller: Environment;
  readonly proxies: Environment;
  readonly user: SandboxUser;
  readonly terminal: boolean;
  /** From the stack's `env_file`. */
  readonly fromFiles?: Environment;
  /** From a devcontainer.json and the user's shell in it. */
  readonly ofDevContainer?: Environment;
}

/** As with `docker run`, they outrank the image's variables, and not the ones that the user sets. */
export function proxiesFor({ env }: Stack, host: Host): Environment {
  return Object.fromEntries(Object.entries(proxyVariables(host)).filter(([name]) => !(name in env)));
}

function declared({ stack, imageEnv }: EnvSources): Environment {
  const pairs = imageEnv.map((entry) => /^([^=]*)=?(.*)$/s.exec(entry)?.slice(1) ?? []);
  return { ...Object.fromEntries(pairs), ...stack.env };
}

/** Returns the variables that go to the command and nowhere else, since they may be secrets. */
export function passedEnvironment({ stack, caller, fromFiles = {}, ofDevContainer = {} }: EnvSources): Environment {
  return Object.fromEntries([
    ...Object.entries(fromFiles).filter(([name]) => !(name in stack.env) && !(name in ofDevContainer)),
    ...Object.entries(caller).filter(([name]) => stack.envPassthrough.includes(name)),
  ]);
}

/** What every command gets on top of its container's environment. */
export function commandEnvironment(envSources: EnvSources): Environment {
  const { stack, caller, user, terminal } = envSources;
  // Git refuses a repository that another user owns, and a mounted one is the host user's.
  const trustMounts = stack.mounts.length > 0 && !("GIT_CONFIG_COUNT" in declared(envSources));
  return {
    ...envSources.proxies,
    ...(trustMounts ? { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "safe.directory", GIT_CONFIG_VALUE_0: "*" } : {}),
    ...envSources.ofDevContainer,
    ...(user.home && !stack.env.HOME ? { HOME: user.home } : {}),
    // The image may lack a description of the caller's own terminal, but every image has xterm's.
    ...(terminal && !stack.env.TERM && caller.TERM?.includes("256color") ? { TERM: "xterm-256color" } : {}),
    ...(terminal && caller.NO_COLOR && !("NO_COLOR" in stack.env) ? { NO_COLOR: caller.NO_COLOR } : {}),
  };
}

/** Some shells drop variables such as `a.b` that they cannot name, so `env` puts those back after the launcher. */
export function keepingOddVariables(argv: readonly string[], envSources: EnvSources): readonly string[] {
  const odd = Object.entries(declared(envSources)).filter(([name]) => !/^[A-Za-z_]\w*$/.test(name));
  return odd.length === 0 ? argv : ["env", "--", ...odd.map((pair) => pair.join("=")), ...argv];
}
