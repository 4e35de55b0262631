import { within } from "../../base/abort.ts";
import { SECOND } from "../../base/clock.ts";
import { attempt, BosnError, ignoring } from "../../base/errors.ts";
import { killCommandLine } from "../../base/platform/host.ts";
import { load } from "../../base/platform/load.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { ask, connectDaemon, dial } from "../client.ts";
import { print, warn } from "../output.ts";

const STOP_WITHIN_MS = 45 * SECOND;

export async function main(call: Call): Promise<number> {
  if (call.verb.name === "daemon") return await manage(call);
  if (call.has("router")) return await route(call);
  const modes = ["stop", "autostart", "no-autostart"].filter((flag) => call.has(flag));
  if (modes.length > 1) throw usageError(`--${modes[0]} and --${modes[1]} cannot go together.`, call.verb);
  if (modes.length === 0) return await start(call);
  if (call.has("stop")) return await stop(call);
  const { setAutostart } = await load<typeof import("../autostart.ts")>("cli/autostart.ts");
  return await setAutostart(call, call.has("autostart"));
}

async function manage(call: Call): Promise<number> {
  const action = call.positionals.join(" ");
  if (action === "stop") return await stop(call);
  if (action === "logs") {
    return await (await load<typeof import("../daemon_log.ts")>("cli/daemon_log.ts")).showLog(call);
  }
  if (action !== "start" && action !== "status") {
    throw usageError("daemon takes start, stop, status or logs.", call.verb);
  }
  using connection = await (action === "start" ? connectDaemon(call) : dial(call.paths));
  const { pid = null, version = null } = connection ?? {};
  const { root, log } = call.paths;
  const state = pid
    ? `The daemon is running: version ${version}, PID ${pid}.`
    : "No daemon is running. The next command starts one.";
  return call.report(
    { running: pid !== null, pid, version, state_dir: root, log },
    () => `${state}\nIts state is in ${root}.`,
  );
}

async function stop(call: Call): Promise<number> {
  using connection = await dial(call.paths);
  if (!connection) return call.report({ stopped: false }, () => "No daemon is running.");
  const { pid, channel } = connection;
  // The connection closes when the daemon has exited.
  const exited = ask(connection, { verb: "stop" }).then(() => channel.receive(), ignoring("daemon.lost"));
  await within(
    STOP_WITHIN_MS,
    exited,
    () =>
      new BosnError(
        "daemon.unreachable",
        `The daemon (PID ${pid}) has not stopped.`,
        `End it with \`${killCommandLine(call.host, pid)}\`.`,
      ),
  );
  return call.report({ stopped: true, pid }, () => `Stopped the daemon (PID ${pid}).`);
}

async function start(call: Call): Promise<number> {
  const { host, paths } = call;
  const spawnedBy = call.value("spawned-by");
  const [{ serve }, { policyPath }] = await Promise.all([
    load<typeof import("../../daemon/serve.ts")>("daemon/serve.ts"),
    load<typeof import("../../config/policy/policy.ts")>("config/policy/policy.ts"),
  ]);
  const isFromLauncher = spawnedBy === "autostart" || spawnedBy === "system";
  if (spawnedBy === "system") (await load<typeof import("../ci_host.ts")>("cli/ci_host.ts")).requireSafeForRoot(call);
  const served = serve({
    paths,
    host,
    port: portOf(call),
    policyPath: call.absolute(policyPath(host)),
    // A variable on the command that happened to start the daemon holds for that command alone.
    overrides: spawnedBy === undefined || isFromLauncher || spawnedBy === "daemon" ? call.overrides : [],
    isFromLauncher,
    // These two are about to decide for themselves what goes.
    catchUp: spawnedBy !== "gc" && spawnedBy !== "clean",
  }, () => spawnedBy ? print("ready") : warn(`serving ${paths.root}; the log is ${paths.log}`));
  // The autostart timer fires whether or not a command has started a daemon already.
  await (isFromLauncher ? served.catch(ignoring("daemon.running")) : served);
  return 0;
}

async function route({ paths, host }: Call): Promise<number> {
  const [{ serveRouter }, { logTo }] = await Promise.all([
    load<typeof import("../../door/router/serve.ts")>("door/router/serve.ts"),
    load<typeof import("../../daemon/log.ts")>("daemon/log.ts"),
  ]);
  await serveRouter(paths, host, logTo(paths.log), () => attempt(() => print("ready")));
  return 0;
}

function portOf(call: Call): number | undefined {
  const text = call.value("port") ?? (call.host.env.BOSN_PORT || undefined);
  if (text === undefined) return call.host.os === "windows" ? 0 : undefined;
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65535) return Number(text);
  throw usageError(`${call.has("port") ? "--port" : "BOSN_PORT"} must be a port number, not "${text}".`, call.verb);
}
