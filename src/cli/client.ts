// Connects to the daemon, sends one request, and reads the answer.
import { within } from "../base/abort.ts";
import { BosnError, messageOf } from "../base/errors.ts";
import { VERSION } from "../base/version.ts";
import type { BuildEvent } from "../engine/build_event.ts";
import { currentHost, type Host, killCommandLine } from "../base/platform/host.ts";
import { load } from "../base/platform/load.ts";
import { connect } from "../base/platform/socket.ts";
import { SANDBOX_ADVICE, type StatePaths } from "../base/platform/state_paths.ts";
import { Channel, type Stream } from "../daemon/protocol/channel.ts";
import { readEndpoint } from "../daemon/protocol/endpoint.ts";
import type { DaemonMessage, Results } from "../daemon/protocol/replies.ts";
import type { ClientMessage, Request } from "../daemon/protocol/requests.ts";
import type { Call } from "./call.ts";
import { writeTo } from "./output.ts";
import type { BuildOutput } from "./screens/build_output.ts";

export interface Connection extends Disposable {
  readonly channel: Channel<ClientMessage>;
  readonly pid: number;
  readonly version: string;
  readonly isFromLauncher?: boolean;
}

const WELCOME_WITHIN_MS = 10_000;

/**
 * Connects to the daemon, and checks that it is this state directory's. Undefined if no daemon is there. One that is
 * there and silent is an error.
 */
export async function dial(paths: StatePaths, timeoutMs: number = WELCOME_WITHIN_MS): Promise<Connection | undefined> {
  const endpoint = readEndpoint(paths);
  const socket = endpoint && await connect(endpoint.address).catch(explainIfBlocked);
  if (!endpoint || !socket) return undefined;
  const { pid, token, proof, isFromLauncher } = endpoint;
  const channel = new Channel<ClientMessage>(socket);
  void channel.send({ token });
  const frame = await within(timeoutMs, channel.receive(), () => {
    socket.close();
    return new BosnError(
      "daemon.unreachable",
      `The daemon (PID ${pid}) does not answer.`,
      `End it with \`${killCommandLine(currentHost(), pid)}\`; the next command starts a new one.`,
    );
  });
  const message = frame?.type === "message" ? frame.message as DaemonMessage | null : null;
  if (message?.type === "welcome" && message.proof === proof) {
    return { channel, pid, version: message.version, isFromLauncher, [Symbol.dispose]: () => socket.close() };
  }
  socket.close();
}

/** Any other failure to connect means that no daemon is there. */
function explainIfBlocked(error: unknown): undefined {
  if (!/os error 1\)/.test(messageOf(error))) return undefined;
  throw new BosnError(
    "daemon.blocked",
    "This process may not connect to Unix sockets, as in an agent's sandbox.",
    SANDBOX_ADVICE,
  );
}

/**
 * Whether this program's commands may use the daemon. On macOS, one that launchd started lacks the terminal's access to
 * Documents, Desktop and Downloads, so a command replaces it.
 */
export function isUsable({ version, isFromLauncher }: Connection, { os }: Pick<Host, "os">): boolean {
  return version === VERSION && !(os === "darwin" && isFromLauncher);
}

/** A daemon of this version, started or handed over to if need be. */
export async function connectDaemon(call: Call, greetingWithinMs?: number): Promise<Connection> {
  const connection = await dial(call.paths, greetingWithinMs);
  if (connection && isUsable(connection, call.host)) return connection;
  connection?.[Symbol.dispose]();
  return await (await load<typeof import("./start_daemon.ts")>("cli/start_daemon.ts")).startDaemon(call);
}

export async function requireDaemon(call: Call): Promise<Connection> {
  const connection = await dial(call.paths);
  if (connection) return connection;
  throw new BosnError(
    "daemon.unreachable",
    "No daemon is running, so there are no jobs.",
    "Start a build with `bosn ensure`.",
  );
}

export interface CommandHandlers {
  started(): void;
  consumed(bytes: number): void;

  output(stream: Stream, bytes: Uint8Array): Promise<void>;
}

/** What the progress line says during the requests that can take long. */
const WAITING_FOR: Partial<Record<Request["verb"], string>> = {
  "adopt": "adopting",
  "clean": "removing",
  "done": "finishing",
  "down-all": "stopping the worktrees' services",
  "gc": "measuring and collecting",
  "reset": "resetting",
  "reset-in-project": "resetting",
  "restore": "restoring",
  "snapshot-restore": "restoring the snapshot",
  "snapshot-save": "saving the snapshot",
  "trash-rm": "removing from the trash",
};

/** Sends the request, shows any build on stderr, and returns the result or throws the failure. */
export async function ask<R extends Request>(
  { channel, pid }: Connection,
  request: R,
  handlers?: Partial<CommandHandlers>,
): Promise<Results[R["verb"]]> {
  void channel.send(request);
  let build: BuildOutput | undefined;
  const doing = WAITING_FOR[request.verb];
  using progress = doing
    ? new (await load<typeof import("./progress.ts")>("cli/progress.ts")).Progress(doing)
    : undefined;
  const show = async (event: BuildEvent): Promise<void> => {
    if (event.type === "note" && progress?.isLive) return progress.update(event.text);
    build ??= await buildOutput();
    // A build draws its own progress.
    if (event.type === "warning") progress?.clear();
    else progress?.[Symbol.dispose]();
    build.show(event);
  };
  for (let frame = await channel.receive(); frame; frame = await channel.receive()) {
    if (frame.type !== "message") {
      await handlers?.output?.(frame.type, frame.bytes);
      continue;
    }
    // The daemon has shown that it is ours, and is of this version.
    const message = frame.message as DaemonMessage;
    if (message.type === "build") await show(message.event);
    else if (message.type === "consumed") handlers?.consumed?.(message.bytes);
    else build?.finish();

    if (message.type === "started") handlers?.started?.();

    if (message.type === "result") return message.value as Results[R["verb"]];
    if (message.type === "failure") throw BosnError.from(message.failure);
  }
  build?.finish();
  throw new BosnError(
    "daemon.lost",
    `The daemon (PID ${pid}) died before it had answered.`,
    "Run the command again; a new daemon starts by itself.",
  );
}

export async function askDaemon<R extends Request>(call: Call, request: R): Promise<Results[R["verb"]]> {
  using connection = await connectDaemon(call);
  return await ask(connection, request);
}

async function buildOutput(): Promise<BuildOutput> {
  const { createBuildOutput } = await load<typeof import("./screens/build_output.ts")>("cli/screens/build_output.ts");
  const live = Deno.stderr.isTerminal() && Deno.env.get("TERM") !== "dumb";
  return createBuildOutput({
    write: (text) => writeTo(Deno.stderr, text),
    terminal: live && { columns: () => Deno.consoleSize().columns || 80, colour: !Deno.noColor },
    now: () => performance.now(),
  });
}
