// Starts a process in a container, and carries its streams.
import * as v from "valibot";
import { Batch, writeAll } from "../base/byte_stream.ts";
import { SECOND, systemClock } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { decode } from "../base/text.ts";
import type { EngineApi, OpenReply } from "./api.ts";

export interface TerminalSize {
  readonly rows: number;
  readonly columns: number;
}

export interface ExecSpec {
  readonly argv: readonly string[];
  /** Empty for the container's own. */
  readonly user: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly terminal?: TerminalSize;
}

export interface Output {
  readonly stream: "stdout" | "stderr";
  /** Valid only until the next read. */
  readonly bytes: Uint8Array;
}

const SCRIPT_NAME = "bosn";

const SCRIPT_OPENING = "umask go-w\n";

/** Whether the action of an exec's event, which ends in the command, is about a script of ours. */
export function isOwnExecAction(action: string): boolean {
  return action.includes(`: sh -c ${SCRIPT_OPENING}`);
}

/** The argv for a shell script of ours. Its name tells our execs, which leases account for, from anyone else's. */
export function scriptArgv(script: string, ...args: readonly string[]): string[] {
  // From Docker 29.6 an exec starts with a umask of 0, and would leave files in the worktree that anyone can write.
  return ["sh", "-c", SCRIPT_OPENING + script, SCRIPT_NAME, ...args];
}

const execState = v.pipe(
  v.object({
    Running: v.boolean(),
    ExitCode: v.nullish(v.number(), null),
    Pid: v.nullish(v.number(), 0),
    ProcessConfig: v.nullish(v.object({ arguments: v.nullish(v.array(v.string()), []) }), {}),
  }),
  v.transform(({ Running, ExitCode, Pid, ProcessConfig }) => ({
    running: Running,
    starting: Pid === 0 && (Running || ExitCode === null),
    exitCode: Running ? null : ExitCode,
    ours: ProcessConfig.arguments[2] === SCRIPT_NAME,
  })),
);

export function inspectExec(api: EngineApi, id: string): Promise<v.InferOutput<typeof execState> | undefined> {
  return api.find(`/exec/${id}/json`, execState);
}

// Pausing a container while an exec is being started in it can deadlock Docker 20.10, for all its clients. So each
// container has a gate, and we list the execs that are open or were just closed.
const gates = new KeyedLock();
const recent = new Map<Promise<Exec>, string>();
const START_WITHIN_MS = 5 * SECOND;
const START_POLL_MS = 10;

/** Waits until none of our execs is being started in the container, and holds new ones back until disposed of. */
export async function holdExecs(containerId: string): Promise<Disposable> {
  using held = new DisposableStack();
  held.use(await gates.acquire(containerId));
  for (const [pending, container] of recent) {
    const exec = container === containerId ? await pending.catch(() => undefined) : undefined;
    for (let waited = 0; waited < START_WITHIN_MS && await exec?.isStarting(); waited += START_POLL_MS) {
      await systemClock.sleep(START_POLL_MS);
    }
  }
  return held.move();
}

const FRAME_HEADER_BYTES = 8;

function frameHeader(bytes: Uint8Array): { stream: Output["stream"]; length: number } {
  const length = new DataView(bytes.buffer, bytes.byteOffset).getUint32(4);
  return { stream: bytes[0] === 1 ? "stdout" : "stderr", length };
}

/** A process in a container, attached. Disposing of it closes its stdin and does not stop it. */
export class Exec implements Disposable {
  readonly #batch = new Batch();
  #stream: Output["stream"] = "stdout";
  #leftInFrame = 0;
  #forget: (() => void) | undefined;

  private constructor(
    private readonly api: EngineApi,
    private readonly id: string,
    private readonly reply: OpenReply,
    private readonly terminal: boolean,
  ) {}

  static async start(api: EngineApi, containerId: string, spec: ExecSpec): Promise<Exec> {
    using _gate = await gates.acquire(containerId);
    const pending = Exec.#open(api, containerId, spec);
    const forget = (): void => void recent.delete(pending);
    recent.set(pending, containerId);
    pending.then((exec) => exec.#forget = forget, forget);
    // Not awaited, so that the gate opens at once.
    return pending;
  }

  static async #open(api: EngineApi, containerId: string, { argv, user, env = {}, terminal }: ExecSpec): Promise<Exec> {
    const console = { Tty: terminal !== undefined, ConsoleSize: terminal && [terminal.rows, terminal.columns] };
    const { Id } = await api.json({
      method: "POST",
      path: `/containers/${containerId}/exec`,
      json: {
        Cmd: argv,
        User: user,
        WorkingDir: "/",
        Env: Object.entries(env).map(([name, value]) => `${name}=${value}`),
        AttachStdin: true,
        AttachStdout: true,
        AttachStderr: true,
        // On a terminal the engine watches input for its detach keys, Ctrl-P by default, and holds them back.
        DetachKeys: "ctrl-^,ctrl-],ctrl-^,ctrl-],ctrl-^,ctrl-_",
        ...console,
      },
    }, v.object({ Id: v.string() }));
    const reply = await api.open({
      method: "POST",
      path: `/exec/${Id}/start`,
      headers: { Connection: "Upgrade", Upgrade: "tcp" },
      json: { Detach: false, ...console },
    });
    return new Exec(api, Id, reply, console.Tty);
  }

  async isStarting(): Promise<boolean> {
    return (await inspectExec(this.api, this.id))?.starting ?? false;
  }

  /** Null at the end. A broken connection ends it too; `exitCode` tells the two apart. */
  async read(): Promise<Output | null> {
    const first = await this.#readPart();
    if (!first || !this.#hasMore()) return first;
    // Passing a part on costs far more than copying it, so frames that have arrived together go on together.
    this.#batch.add(first.bytes);
    while (this.#hasMore()) this.#batch.add((await this.#readPart())?.bytes ?? new Uint8Array());
    return { stream: first.stream, bytes: this.#batch.take() };
  }

  /** Whether more of the same stream can be read without waiting. */
  #hasMore(): boolean {
    const { waiting } = this.reply.reader;
    if (this.terminal || this.#leftInFrame > 0 || waiting.length <= FRAME_HEADER_BYTES) return false;
    const { stream, length } = frameHeader(waiting);
    return stream === this.#stream && length > 0;
  }

  async #readPart(): Promise<Output | null> {
    const { reader } = this.reply;
    try {
      while (!this.terminal && this.#leftInFrame === 0) {
        const header = await reader.exactly(FRAME_HEADER_BYTES);
        if (!header) return null;
        ({ stream: this.#stream, length: this.#leftInFrame } = frameHeader(header));
      }
      const bytes = await reader.some(this.terminal ? undefined : this.#leftInFrame);
      this.#leftInFrame -= bytes?.length ?? 0;
      return bytes && { stream: this.#stream, bytes };
    } catch {
      return null;
    }
  }

  /** Input to a process that has ended is dropped, as it is by a pipe. */
  write(bytes: Uint8Array): Promise<void> {
    return writeAll(this.reply.socket, bytes).catch(() => {});
  }

  /** A terminal has no end of input, and half-closing one would end its output. */
  async endInput(): Promise<void> {
    if (!this.terminal) await this.reply.socket.closeWrite().catch(() => {});
  }

  async resize({ rows, columns }: TerminalSize): Promise<void> {
    await this.api.call({
      method: "POST",
      path: `/exec/${this.id}/resize`,
      query: { h: `${rows}`, w: `${columns}` },
    });
  }

  /** Waits for the end. Undefined if the engine has forgotten the process, as when its container was removed. */
  async exitCode(stop?: AbortSignal): Promise<number | undefined> {
    for (let delay = 1;; delay = Math.min(2 * delay, SECOND / 4)) {
      const state = await inspectExec(this.api, this.id);
      if (state?.exitCode !== null) return state?.exitCode;
      await systemClock.sleep(delay, stop);
      stop?.throwIfAborted();
    }
  }

  [Symbol.dispose](): void {
    this.reply[Symbol.dispose]();
    // The engine goes on starting one that was hung up on.
    if (this.#forget) Deno.unrefTimer(setTimeout(this.#forget, START_WITHIN_MS));
  }
}

/** Docker can unmount the files of a container that starts just after it has stopped. No exec then starts in it. */
export class UnmountedContainer extends BosnError {
  constructor(readonly containerId: string) {
    super(
      "sandbox.start_failed",
      "No command can start in the sandbox: the engine has unmounted its files while it runs.",
      "Let its other commands end, then try again. bosn then restarts it.",
    );
  }
}

/** `output` is all that an exec of our own printed. runc says this when it cannot enter the container's root. */
export function throwIfUnmounted(containerId: string, output: string): void {
  if (/^OCI runtime exec failed: .*setns process.*fork\/exec \/proc\/self\/\S+: no such file/.test(output)) {
    throw new UnmountedContainer(containerId);
  }
}

const KEPT_OUTPUT_CHARACTERS = 4096;

/** Runs a process with no input, and keeps the end of what it prints. */
export async function runToEnd(
  api: EngineApi,
  containerId: string,
  spec: ExecSpec,
): Promise<{ exitCode: number | undefined; output: string }> {
  using exec = await Exec.start(api, containerId, spec);
  await exec.endInput();
  let output = "";
  for (let part = await exec.read(); part; part = await exec.read()) {
    output = (output + decode(part.bytes)).slice(-KEPT_OUTPUT_CHARACTERS);
  }
  throwIfUnmounted(containerId, output);
  return { exitCode: await exec.exitCode(), output };
}
