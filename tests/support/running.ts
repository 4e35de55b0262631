import { concat } from "../../src/base/byte_stream.ts";
import { decode } from "../../src/base/text.ts";
import { signalIfAlive } from "../../tools/engine/run.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";

const TIME_LIMIT_MS = 120_000;

export interface Finished {
  code: number;
  stdout: string;
  stderr: string;
  stdoutBytes: Uint8Array;
}

/** A child process whose output is collected as it comes. */
export class Running {
  readonly finished: Promise<Finished>;
  readonly stdin: WritableStreamDefaultWriter<Uint8Array>;
  readonly #out: Uint8Array[] = [];
  readonly #err: Uint8Array[] = [];
  #ended = false;

  constructor(readonly child: Deno.ChildProcess) {
    this.stdin = child.stdin.getWriter();
    const timer = setTimeout(() => this.kill("SIGKILL"), TIME_LIMIT_MS);
    const collect = async (stream: ReadableStream<Uint8Array>, into: Uint8Array[]) => {
      for await (const chunk of stream) into.push(chunk);
    };
    this.finished = Promise.all([child.status, collect(child.stdout, this.#out), collect(child.stderr, this.#err)])
      .then(async ([{ code }]) => {
        clearTimeout(timer);
        this.#ended = true;
        await this.stdin.close().catch(() => {});
        return { code, stdout: this.stdout, stderr: this.stderr, stdoutBytes: concat(this.#out) };
      });
  }

  get stdout() {
    return decode(concat(this.#out));
  }

  get stderr() {
    return decode(concat(this.#err));
  }

  get ended() {
    return this.#ended;
  }

  /** Waits until either stream matches, and fails if the process ends first. */
  prints(pattern: RegExp): Promise<RegExpExecArray> {
    return waitFor(`output matching ${pattern}`, () => {
      const match = pattern.exec(this.stdout) ?? pattern.exec(this.stderr);
      if (!match && this.#ended) throw new Error(`It ended without printing ${pattern}:\n${this.stdout}${this.stderr}`);
      return match ?? undefined;
    }).catch((cause) => Promise.reject(new Error(`${cause.message}\n${this.#ended ? "" : this.stdout + this.stderr}`)));
  }

  async type(text: string) {
    await this.stdin.write(new TextEncoder().encode(text));
  }

  /** Ends its input and waits for it. */
  async end() {
    await this.stdin.close().catch(() => {});
    return await this.finished;
  }

  kill(signal: Deno.Signal) {
    signalIfAlive(this.child, signal);
  }
}
