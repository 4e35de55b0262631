// The client of the Engine API: requests, version negotiation, time limits and coded errors.
import * as v from "valibot";
import { ByteReader, concat } from "../base/byte_stream.ts";
import { MINUTE, SECOND } from "../base/clock.ts";
import { BosnError, messageOf } from "../base/errors.ts";
import { decode, encode } from "../base/text.ts";
import { formatDuration } from "../base/units.ts";
import { type Address, connect, describeAddress, type Socket } from "../base/platform/socket.ts";
import type { DELETE } from "./deleter.ts";
import { type HttpHead, readBody, readHead, writeRequest } from "./http.ts";
import { inDockersTerms, type PodmanVersion, podmanVersionOf } from "./podman/version.ts";

export interface Call {
  readonly method: "GET" | "POST" | "PUT" | typeof DELETE;
  /** Without the version prefix. Names inside it go through `encodeURIComponent`. */
  readonly path: string;
  readonly query?: Readonly<Record<string, string | undefined>>;
  readonly headers?: Readonly<Record<string, string>>;
  /** For a call that needs a newer API version than the rest, 1.N. See `supports`. */
  readonly minor?: number;
  readonly json?: unknown;
  /** An error that a streamed body throws ends the call and is rethrown as it is, if it is a BosnError. */
  readonly body?: Uint8Array | AsyncIterable<Uint8Array>;
  /** Error statuses that the caller handles. Any other gives `engine.refused`. */
  readonly tolerate?: readonly number[];
  /** For `call`, the whole exchange; for `open`, until the head arrives. `Infinity` for none. */
  readonly timeoutMs?: number;
  /** Closes the connection; the call then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

export interface Reply extends HttpHead {
  readonly text: string;
}

/** An answer whose body, or upgraded connection, is still open. */
export interface OpenReply extends HttpHead, Disposable {
  /** Each chunk is valid only until the next. */
  chunks(): AsyncGenerator<Uint8Array>;
  /** After a 101, read through `reader` and write to `socket`. */
  readonly reader: ByteReader;
  readonly socket: Socket;
}

/** The engine answered with an error status. */
export class EngineRefusal extends BosnError {
  constructor(readonly status: number, readonly detail: string, { method, path }: Call) {
    super("engine.refused", `The engine refused ${method} ${path}: ${detail}`, "Fix what it names, then try again.");
  }
}

/** Deleting a big tree, or filling a new volume from its image, is slow on a healthy engine. */
export const BULK_TIMEOUT_MS = 10 * MINUTE;
/** A container that asks for longer to stop is left to end by itself. */
export const LONGEST_STOP_WAIT_MS = MINUTE;
const DEFAULT_TIMEOUT_MS = 30 * SECOND;
/** Docker 20.10 stops at 1.41, and Docker 29.0 refuses anything under 1.44. */
const OLDEST_MINOR = 40;
const NEWEST_MINOR = 44;

/** One engine's HTTP API at a negotiated version. Every failure is a coded error. */
export class EngineApi {
  /** `minor` is the N of API version 1.N; without it, calls are unversioned. */
  constructor(
    readonly address: Address,
    readonly minor: number = 0,
    readonly timeoutMs: number = DEFAULT_TIMEOUT_MS,
    readonly podman?: PodmanVersion,
    readonly newestMinor: number = minor,
  ) {}

  /** Whether a single call may ask for API version 1.N. */
  supports(minor: number): boolean {
    return !this.podman && minor <= this.newestMinor;
  }

  static async negotiate(address: Address, pingTimeoutMs: number, timeoutMs?: number): Promise<EngineApi> {
    const ping = await new EngineApi(address).call({ method: "GET", path: "/_ping", timeoutMs: pingTimeoutMs });
    const version = ping.headers.get("api-version") ?? "unknown";
    const minor = Number(/^1\.(\d+)$/.exec(version)?.[1]);
    if (minor >= OLDEST_MINOR && ping.headers.get("ostype") !== "windows") {
      return new EngineApi(address, Math.min(minor, NEWEST_MINOR), timeoutMs, podmanVersionOf(ping.headers), minor);
    }
    throw new BosnError(
      "engine.unsupported",
      `The engine at ${describeAddress(address)} has API version ${version} on ${ping.headers.get("ostype") ?? "?"}.`,
      "Use Docker 20.10 or later, with Linux containers.",
    );
  }

  async call(call: Call): Promise<Reply> {
    using reply = await this.#exchange(call, "whole");
    return { status: reply.status, headers: reply.headers, text: decode(await bodyOf(reply)) };
  }

  async json<T>(call: Call, schema: v.GenericSchema<unknown, T>): Promise<T> {
    return parseReply((await this.call(call)).text, schema);
  }

  /** As `json`, with undefined for a 404. */
  async find<T>(
    path: string,
    schema: v.GenericSchema<unknown, T>,
    more: Pick<Call, "query" | "minor"> = {},
  ): Promise<T | undefined> {
    const reply = await this.call({ ...more, method: "GET", path, tolerate: [404] });
    return reply.status === 404 ? undefined : parseReply(reply.text, schema);
  }

  open(call: Call): Promise<OpenReply> {
    return this.#exchange(call, "head");
  }

  async #exchange(call: Call, limited: "head" | "whole"): Promise<OpenReply> {
    call.signal?.throwIfAborted();
    let socket: Socket | undefined;
    const stopped = Promise.withResolvers<never>();
    let cause: unknown;
    const stop = (reason: unknown): void => {
      cause ??= reason;
      socket?.close();
      stopped.reject(reason);
    };
    const abort = (): void => stop(call.signal?.reason);
    const timeoutMs = call.timeoutMs ?? this.timeoutMs;
    const timer = Number.isFinite(timeoutMs)
      ? setTimeout(() => stop(this.#silent(call, timeoutMs)), timeoutMs)
      : undefined;
    call.signal?.addEventListener("abort", abort);
    const close = (): void => {
      clearTimeout(timer);
      call.signal?.removeEventListener("abort", abort);
      socket?.close();
    };
    const explain = (error: unknown): unknown => cause ?? (error instanceof BosnError ? error : this.#lost(error));

    try {
      const connecting = connect(this.address);
      connecting.then((late) => cause !== undefined && late.close(), () => {});
      socket = await Promise.race([connecting, stopped.promise]);
      // The engine may answer before it has read the body, so a failed write is left for the answer to explain.
      this.#send(socket, call).catch((error) => error instanceof BosnError && stop(error));
      const reader = new ByteReader(socket);
      const head = await readHead(reader);
      const chunks = async function* (): AsyncGenerator<Uint8Array> {
        try {
          yield* readBody(reader, head);
        } catch (error) {
          throw explain(error);
        }
      };
      const reply: OpenReply = { ...head, chunks, reader, socket, [Symbol.dispose]: close };
      if (head.status >= 400 && !call.tolerate?.includes(head.status)) {
        const said = [head.status, errorMessage(decode(await bodyOf(reply)))] as const;
        const [status, detail] = this.podman ? inDockersTerms(...said) : said;
        throw new EngineRefusal(status, detail, call);
      }
      if (limited === "head") clearTimeout(timer);
      return reply;
    } catch (error) {
      close();
      throw explain(error);
    }
  }

  #send(socket: Socket, { method, path, query = {}, headers, json, body, minor = this.minor }: Call): Promise<void> {
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      value === undefined ? [] : [`${name}=${encodeURIComponent(value)}`]
    );
    return writeRequest(socket, {
      method,
      target: `${minor ? `/v1.${minor}` : ""}${path}${pairs.length > 0 ? `?${pairs.join("&")}` : ""}`,
      headers: {
        Connection: "close",
        ...(json === undefined ? {} : { "Content-Type": "application/json" }),
        ...headers,
      },
      body: json === undefined ? body : encode(JSON.stringify(json)),
    });
  }

  #silent({ method, path }: Call, timeoutMs: number): BosnError {
    return new BosnError(
      "engine.timeout",
      `The engine at ${describeAddress(this.address)} did not answer ${method} ${path} in ${
        formatDuration(timeoutMs)
      }.`,
      "Check it with `docker info`, restart it if it hangs, then try again.",
    );
  }

  #lost(cause: unknown): BosnError {
    return new BosnError(
      "engine.unreachable",
      `Cannot talk to the engine at ${describeAddress(this.address)}: ${messageOf(cause)}`,
      "Start the engine, then try again.",
      cause,
    );
  }
}

export async function bodyOf(reply: OpenReply): Promise<Uint8Array> {
  const parts: Uint8Array[] = [];
  for await (const chunk of reply.chunks()) parts.push(chunk.slice());
  return concat(parts);
}

/** The message in an error reply's body. */
function errorMessage(body: string): string {
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), v.object({ message: v.string() })), body);
  return parsed.success ? parsed.output.message : body.trim();
}

export function parseReply<T>(text: string, schema: v.GenericSchema<unknown, T>): T {
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), schema), text, { abortEarly: true });
  if (parsed.success) return parsed.output;
  throw new BosnError(
    "engine.unsupported",
    `The engine's answer has an unknown form at ${v.getDotPath(parsed.issues[0]) ?? "its start"}.`,
    "Use Docker 20.10 or later, or report this with the output of `docker version`.",
  );
}
