// Starts a daemon, or has one of another version hand over to a new one.
import { within } from "../base/abort.ts";
import { SECOND, systemClock } from "../base/clock.ts";
import { BosnError, hasCode } from "../base/errors.ts";
import { decode } from "../base/text.ts";
import { load } from "../base/platform/load.ts";
import { currentInstallation, selfCommand, withoutInheritedFiles } from "../base/platform/self.ts";
import { prepareStateDirectory, type StatePaths, unwritableState } from "../base/platform/state_paths.ts";
import type { Call } from "./call.ts";
import { ask, type Connection, dial, isUsable } from "./client.ts";

const START_WITHIN_MS = 60 * SECOND;
/** How long a busy daemon of another version is waited for. Most commands are over sooner. */
const HANDOVER_WITHIN_MS = 3 * SECOND;

/** A daemon of these versions takes data for caches, so it must not run on beside its successor. */
const DELETES_BY_OLD_RULE = /^0\.[12]\./;

/** Holds a file lock, so that many clients at once start only one daemon. */
export async function startDaemon(call: Call): Promise<Connection> {
  const { paths, host } = call;
  prepareStateDirectory(host, paths);
  using spawnLock = openSpawnLock(paths);
  const began = performance.now();
  const waited = (): number => performance.now() - began;
  let fault: unknown = startFailed(call, "another client has been starting it for too long");
  while (!spawnLock.tryLockSync(true)) {
    if (waited() > START_WITHIN_MS) throw fault;
    await systemClock.sleep(10);
  }
  while (waited() < START_WITHIN_MS) {
    const connection = await dial(paths);
    if (connection && isUsable(connection, host)) return connection;
    try {
      using old = connection;
      await (old ? ask(old, { verb: DELETES_BY_OLD_RULE.test(old.version) ? "stop" : "retire" }) : spawn(call));
    } catch (error) {
      // The last daemon may be on its way out, and still hold the lock.
      const passing = hasCode(error, "daemon.lost") || (hasCode(error, "daemon.running") && waited() < 15 * SECOND) ||
        (hasCode(error, "daemon.busy") && waited() < HANDOVER_WITHIN_MS);
      if (!passing) throw error;
      fault = error;
      await systemClock.sleep(100);
    }
  }
  throw fault;
}

function openSpawnLock(paths: StatePaths): Deno.FsFile {
  try {
    return Deno.openSync(paths.spawnLock, { create: true, write: true });
  } catch (error) {
    throw unwritableState(paths, error);
  }
}

/** The daemon's one line of output is `ready`, or its failure. */
async function spawn(call: Call): Promise<void> {
  const { host, paths } = call;
  const self = selfCommand(currentInstallation(), [
    "__daemon",
    "--json",
    "--state-dir",
    paths.root,
    "--spawned-by",
    call.verb.name,
  ]);
  const [program = "", ...args] = withoutInheritedFiles(host, self);
  if (host.os === "windows") {
    (await load<typeof import("../base/platform/windows_handles.ts")>("base/platform/windows_handles.ts"))
      .keepStandardHandles();
  }
  const child = new Deno.Command(program, {
    args,
    // The daemon must not keep the caller's directory busy, so it runs in the state directory.
    cwd: paths.root,
    env: { ...host.env, ...host.env.BOSN_CONFIG ? { BOSN_CONFIG: call.absolute(host.env.BOSN_CONFIG) } : {} },
    detached: true,
    stdin: "null",
    stdout: "piped",
    stderr: "null",
  }).spawn();
  const line = await within(
    START_WITHIN_MS,
    firstLine(child.stdout),
    () => startFailed(call, "it did not get ready in time"),
  );
  child.unref();
  if (line === "ready") return;
  if (!line.startsWith("{")) throw startFailed(call, "it exited without a word");
  throw BosnError.from(JSON.parse(line));
}

async function firstLine(stream: ReadableStream<Uint8Array>): Promise<string> {
  let text = "";
  for await (const chunk of stream) if ((text += decode(chunk)).includes("\n")) break;
  return text.trim();
}

function startFailed({ paths }: Call, cause: string): BosnError {
  return new BosnError(
    "daemon.start_failed",
    `The daemon did not start: ${cause}.`,
    `Run \`bosn __daemon\` to see why, or read ${paths.log}.`,
  );
}
