// Installs, removes and checks the launcher that starts the daemon at login.
import { dirname } from "node:path";
import { SECOND, systemClock } from "../base/clock.ts";
import { BosnError, messageOf } from "../base/errors.ts";
import { decode } from "../base/text.ts";
import { engineCandidates } from "../engine/discovery.ts";
import { type Autostart, autostartOn, launcherText, type Step, systemUnitPath } from "./integrations/autostart.ts";
import { type Launch, targetOf } from "./integrations/autostart_text.ts";
import { exists, ifExists } from "../base/platform/files.ts";
import { below, type Environment } from "../base/platform/host.ts";
import { currentInstallation, selfCommand } from "../base/platform/self.ts";
import { prepareStateDirectory } from "../base/platform/state_paths.ts";
import { loadPolicy, policyPath } from "../config/policy/policy.ts";
import { variableOf } from "../config/policy/policy_keys.ts";
import type { Call } from "./call.ts";
import { bosnCommand, type Finding, finding } from "./doctor/finding.ts";

// Only what is named here is written down, since the rest of the environment may hold secrets.
const KEPT_VALUES = ["DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "BOSN_PORT", "BOSN_ENGINE"];
const KEPT_PATHS = ["DOCKER_CONFIG", "DOCKER_CERT_PATH", "COLIMA_HOME", "DENO_DIR", "XDG_CACHE_HOME"];
const STEP_WITHIN_MS = 30 * SECOND;
const RETRIED_FOR_MS = 15 * SECOND;

/** For `enable`. */
export async function installLauncher(call: Call): Promise<void> {
  await install(autostartOn(call.host), launchOf(call));
}

export async function removeLauncher(call: Call): Promise<void> {
  await uninstall({ ...autostartOn(call.host), replaces: [] });
}

export async function setAutostart(call: Call, enable: boolean): Promise<number> {
  const autostart = autostartOn(call.host);
  if (!enable) {
    const removed = await uninstall(autostart);
    const text = removed.length > 0 ? `Autostart is off. Removed ${removed.join(" and ")}.` : "Autostart was not on.";
    return call.report({ autostart: false, files: removed }, () => text);
  }
  const launch = launchOf(call);
  prepareStateDirectory(call.host, call.paths);
  await install(autostart, launch);
  const files = autostart.files.map(({ path }) => path);
  return call.report(
    { autostart: true, files },
    () => `Autostart is on for ${call.paths.root}. Wrote ${files.join(" and ")}.`,
  );
}

export function autostartFinding(call: Call): Finding {
  const { files, replaces, enabledLinks, isLoaded } = autostartOn(call.host);
  const [{ path }] = files;
  const enable = bosnCommand(call, "__daemon", "--autostart");
  const warn = (detail: string): Finding => finding("autostart", "warn", detail, enable);
  try {
    const unit = systemUnitPath(call.host);
    const served = ifExists(() => targetOf(Deno.readTextFileSync(unit)))?.stateDirectory;
    if (served === call.paths.root) return finding("autostart", "ok", `on, by ${unit}`);
    const old = replaces.find(exists);
    if (old) return warn(`${old} is Python bosn's, and does not start this one`);
    if (!exists(path)) return warn("off, so nothing is collected once the daemon has retired");
    const target = targetOf(launcherText(Deno.readFileSync(path)));
    if (!target) return warn(`${path} is Python bosn's, and does not start this one`);
    const gone = [...target.programs, target.stateDirectory, ...files.map(({ path }) => path)].find((p) => !exists(p));
    if (gone) return warn(`${path} needs ${gone}, which is gone`);
    const endsRouter = call.host.os === "linux" && !Deno.readTextFileSync(path).includes("KillMode=process");
    if (endsRouter) return warn(`${path} is from an earlier release, and would end the port router with the daemon`);
    if (enabledLinks && !enabledLinks.some(exists)) return warn(`${path} is not enabled`);
    if (isLoaded && !new Deno.Command(isLoaded[0], { args: isLoaded.slice(1) }).outputSync().success) {
      return warn(`${path} is not loaded`);
    }
    if (Deno.realPathSync(target.stateDirectory) !== ifExists(() => Deno.realPathSync(call.paths.root))) {
      return warn(`on for ${target.stateDirectory}, not for this state directory`);
    }
    return finding("autostart", "ok", `on, by ${path}`);
  } catch (error) {
    return warn(`cannot be checked: ${messageOf(error)}`);
  }
}

export function launchOf(call: Call, spawnedBy: "autostart" | "system" = "autostart"): Launch {
  const installation = currentInstallation();
  const { compiled, executable, root } = installation;
  const stateDirectory = call.paths.root;
  const port = call.value("port");
  const flags = ["--state-dir", stateDirectory, "--spawned-by", spawnedBy, ...port ? ["--port", port] : []];
  return {
    argv: selfCommand(installation, ["__daemon", ...flags]),
    env: keptEnvironment(call),
    target: { stateDirectory, programs: compiled ? [executable] : [executable, below(call.host, root, "main.ts")] },
  };
}

function keptEnvironment(call: Call): Environment {
  const { env } = call.host;
  const policyFile = call.absolute(policyPath(call.host));
  // Fail now on settings that would make every later start fail, where the user would not see it.
  loadPolicy(policyFile, call.overrides);
  engineCandidates(call.host);
  const kept = (names: readonly string[], form: (value: string) => string): [string, string][] =>
    names.flatMap((name) => env[name] ? [[name, form(env[name])]] : []);
  return Object.fromEntries([
    ["BOSN_CONFIG", policyFile],
    ...kept(["DOCKER_HOST"], (address) => address.startsWith("unix://") ? address : withoutCredentials(address)),
    ...kept(["CONTAINER_HOST"], (address) => address.replace(/^(\w+:\/\/)[^/]*@/, "$1")),
    ...kept(KEPT_VALUES, (value) => value),
    ...kept(KEPT_PATHS, (path) => call.absolute(path)),
    // Without these, a cache that the user's shell keeps for a month would go after the default three days.
    ...call.overrides.map(({ key, text }) => [variableOf(key), text]),
  ]);
}

function withoutCredentials(address: string): string {
  return `tcp://${new URL(address.includes("://") ? address : `tcp://${address}`).host}`;
}

/** A failure puts the files back as they were, so that nothing looks enabled that is not. */
export async function install({ files, replaces, enable, remedy }: Autostart, launch: Launch): Promise<void> {
  const before = new Map<string, Uint8Array | undefined>();
  let next = `Check the permissions and free space of ${dirname(files[0].path)}.`;
  try {
    for (const { path, content } of files) {
      Deno.mkdirSync(dirname(path), { recursive: true });
      before.set(path, ifExists(() => Deno.readFileSync(path)));
      Deno.writeFileSync(path, content(launch));
    }
    next = remedy(launch);
    for (const step of enable) await perform(step);
    for (const path of replaces) ifExists(() => Deno.removeSync(path));
  } catch (error) {
    await Promise.allSettled([...before].map(([path, old]) => old ? Deno.writeFile(path, old) : Deno.remove(path)));
    throw new BosnError("autostart.failed", `Autostart could not be enabled: ${messageOf(error)}`, next, error);
  }
}

/** Returns the files that it removed. */
export async function uninstall({ files, replaces, enabledLinks = [], disable }: Autostart): Promise<string[]> {
  try {
    const present = [...files.map(({ path }) => path), ...replaces].filter(exists);
    // With its files gone nothing can start, so a manager that is absent or does not know them is no failure.
    for (const step of present.length > 0 ? disable : []) await perform({ ...step, manner: "optional" });
    for (const path of [...enabledLinks, ...present]) ifExists(() => Deno.removeSync(path));
    return present;
  } catch (error) {
    throw new BosnError(
      "autostart.failed",
      `Autostart could not be turned off: ${messageOf(error)}`,
      `Check the permissions of ${dirname(files[0].path)}.`,
      error,
    );
  }
}

async function perform({ argv, manner }: Step, deadline: number = Date.now() + RETRIED_FOR_MS): Promise<void> {
  const [program, ...args] = argv;
  const options = { args, stdin: "null", stdout: "null" } as const;
  try {
    if (manner === "background") {
      return new Deno.Command(program, { ...options, stderr: "null", detached: true }).spawn().unref();
    }
    const signal = AbortSignal.timeout(STEP_WITHIN_MS);
    const { success, code, stderr } = await new Deno.Command(program, { ...options, signal }).output();
    if (success) return;
    if (manner === "retried" && Date.now() < deadline) {
      return await systemClock.sleep(SECOND / 2).then(() => perform({ argv, manner }, deadline));
    }
    const cause = signal.aborted ? "no answer in time" : decode(stderr).trim() || `exit status ${code}`;
    throw new Error(`\`${argv.join(" ")}\` failed: ${cause}`);
  } catch (error) {
    if (manner === "optional") return;
    throw error instanceof Deno.errors.NotFound ? new Error(`this machine has no ${program}.`) : error;
  }
}
