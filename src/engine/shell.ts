// Runs bosn's own shell scripts, on this machine or in a helper container.

import { onAbort } from "../base/abort.ts";
import { attempt } from "../base/errors.ts";
import { decode } from "../base/text.ts";
import type { EngineApi } from "./api.ts";
import { Exec, scriptArgv } from "./exec.ts";

export interface ScriptOptions {
  readonly input?: Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
  readonly signal?: AbortSignal;
}

/** Yields the script's output, each chunk valid until the next. Throws the script's complaint if the script fails. */
export type Shell = (script: string, args: readonly string[], options?: ScriptOptions) => AsyncGenerator<Uint8Array>;

const KEPT_COMPLAINT_CHARACTERS = 2000;
const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

function argvOf(script: string, args: readonly string[]): string[] {
  return scriptArgv(`export LC_ALL=C PATH="${SYSTEM_PATH}:$PATH"; set -e\n${script}`, ...args);
}

function scriptFailure(complaints: string, exitCode: number | undefined): Error {
  return new Error(complaints.trim().split("\n", 1)[0] || `a helper ended with status ${exitCode ?? "unknown"}`);
}

export const localShell: Shell = async function* (script, args, { input = [], signal } = {}) {
  signal?.throwIfAborted();
  const [program = "sh", ...rest] = argvOf(script, args);
  const child = new Deno.Command(program, { args: rest, cwd: "/", stdin: "piped", stdout: "piped", stderr: "piped" })
    .spawn();
  const kill = (): void => void attempt(() => child.kill("SIGKILL"));
  using _abort = signal && onAbort(signal, kill);
  const complaints = child.stderr.text();
  const writer = child.stdin.getWriter();
  const feeding = (async (): Promise<void> => {
    // A script that has stopped reading explains itself by its exit status.
    for await (const chunk of input) await writer.write(chunk).catch(() => {});
  })().finally(() => writer.close().catch(() => {}));
  feeding.catch(kill);
  try {
    yield* child.stdout;
    const { code } = await child.status;
    signal?.throwIfAborted();
    await feeding;
    if (code !== 0) throw scriptFailure(await complaints, code);
  } finally {
    kill();
  }
};

/** The scripts run as root. One that is aborted runs on until the container is removed. */
export function containerShell(api: EngineApi, containerId: string): Shell {
  return async function* (script, args, { input = [], signal } = {}) {
    using exec = await Exec.start(api, containerId, { argv: argvOf(script, args), user: "0" });
    const hangUp = (): void => exec[Symbol.dispose]();
    using _abort = signal && onAbort(signal, hangUp);
    const feeding = (async (): Promise<void> => {
      for await (const chunk of input) await exec.write(chunk);
      await exec.endInput();
    })();
    feeding.catch(hangUp);
    let complaints = "";
    for (let part = await exec.read(); part; part = await exec.read()) {
      if (part.stream === "stdout") yield part.bytes;
      else complaints = (complaints + decode(part.bytes)).slice(0, KEPT_COMPLAINT_CHARACTERS);
    }
    signal?.throwIfAborted();
    await feeding;
    const exitCode = await exec.exitCode(signal);
    if (exitCode !== 0) throw scriptFailure(complaints, exitCode);
  };
}
