// buildx and Compose build over /grpc, or over plain HTTP/2. The door changes nothing there, but reads each Solve's result and its
// Status, which is the evidence that our own builds give. A call is known by its first message, since its name is
// in compressed headers. What is not understood is not claimed.
import { SECOND } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { waitAtMost } from "../base/wait_at_most.ts";
import { Fields } from "../engine/buildkit/wire.ts";
import type { Exchange, Tap } from "./exchange.ts";
import { GrpcReader, type StreamEvent } from "./grpc_frames.ts";
import { ClientBuild } from "./images.ts";
import type { DoorRequest } from "./request.ts";

interface Solve {
  readonly build: ClientBuild;
  readonly statusEnded: PromiseWithResolvers<void>;
}

interface Call {
  readonly method: "solve" | "status";
  readonly ref: string;
  /** Those that a Solve asks for. Docker 20.10 does not repeat them in its answer. */
  readonly tags: readonly string[];
}

const CLIENT_PREFACE_END = "SM\r\n\r\n";
const HTTP_HEAD_END = "\r\n\r\n";
const IDENTIFIER = /^[\w-]{8,64}$/;
/** How long the last steps may trail the result. */
const STATUS_GRACE_MS = 3 * SECOND;

/** A Solve names its build and its session. A Status names a build and nothing else. */
function callOf(message: Uint8Array): Call | undefined {
  try {
    const fields = new Fields(message);
    const ref = fields.text(1);
    if (!IDENTIFIER.test(ref)) return undefined;
    if (IDENTIFIER.test(fields.text(5))) return { method: "solve", ref, tags: tagsAskedIn(fields) };
    return message.length === ref.length + 2 ? { method: "status", ref, tags: [] } : undefined;
  } catch {
    return undefined;
  }
}

/** The `name` among the exporter's attributes, which older clients give in field 4 and newer ones in field 13. */
function tagsAskedIn(solve: Fields): string[] {
  const attributes = [...solve.messages(4), ...solve.messages(13).flatMap((exporter) => exporter.messages(2))];
  return attributes.filter((entry) => entry.text(1) === "name").flatMap((entry) => entry.text(2).split(","));
}

export async function watchGrpcBuilds(exchange: Exchange, request: DoorRequest): Promise<void> {
  const calls = new Map<number, Call>();
  const solves = new Map<string, Solve>();
  const running = new Set<Solve>();
  let closed = false;
  const end = (solve: Solve): void => {
    if (running.delete(solve)) solve.build.end(waitAtMost(solve.statusEnded.promise, STATUS_GRACE_MS));
  };

  const fromClient = async ({ stream, message }: StreamEvent): Promise<void> => {
    const call = message && !calls.has(stream) ? callOf(message) : undefined;
    if (!call) return;
    calls.set(stream, call);
    if (call.method !== "solve" || solves.has(call.ref)) return;
    const solve: Solve = { build: await ClientBuild.begin(request), statusEnded: Promise.withResolvers() };
    solves.set(call.ref, solve);
    running.add(solve);
    if (closed) end(solve);
  };

  const fromEngine = async ({ stream, message }: StreamEvent): Promise<void> => {
    const call = calls.get(stream);
    const solve = call && solves.get(call.ref);
    if (!message) calls.delete(stream);
    if (!solve) return;
    if (call.method === "status") return message ? solve.build.observe(message) : solve.statusEnded.resolve();
    if (message && running.has(solve)) {
      const exported = new Map(new Fields(message).messages(1).map((entry) => [entry.text(1), entry.text(2)]));
      const id = exported.get("containerimage.digest");
      if (id) await solve.build.recordImage(id, exported.get("image.name")?.split(",") ?? call.tags);
    }
    end(solve);
  };

  try {
    await exchange.splice(request.store.engine.api.address, {
      up: listener(new GrpcReader(CLIENT_PREFACE_END), fromClient, request),
      down: listener(new GrpcReader(exchange.method === "PRI" ? "" : HTTP_HEAD_END), fromEngine, request),
    });
  } finally {
    closed = true;
    for (const solve of solves.values()) {
      solve.statusEnded.resolve();
      end(solve);
    }
  }
}

/** After a failure it stops reading, and the build goes on. */
function listener(reader: GrpcReader, hear: (event: StreamEvent) => Promise<void>, { log }: DoorRequest): Tap {
  let lost = false;
  return async (chunk) => {
    try {
      if (!lost) { for (const event of reader.read(chunk)) await hear(event); }
    } catch (error) {
      lost = true;
      log(`lost track of a build through the door: ${messageOf(error)}`);
    }
  };
}
