// buildx and Compose talk to BuildKit over /grpc, or over plain HTTP/2. The door reads each Solve's result and its
// Status, which is the evidence that our own builds give, and answers a Prune itself. All else passes untouched.
import { concat } from "../../base/byte_stream.ts";
import { SECOND } from "../../base/clock.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { waitAtMost } from "../../base/wait_at_most.ts";
import { Fields, message } from "../../engine/buildkit/wire.ts";
import { type Exchange, failureText, type Filter } from "../exchange.ts";
import {
  cancellation,
  type Frame,
  FrameReader,
  grpcAnswer,
  grpcFailure,
  httpRefusal,
  MessageReader,
} from "./grpc_frames.ts";
import { ClientBuild } from "../images.ts";
import { movedBases, movesOf, nameFor } from "../isolation/names.ts";
import { HeldRequest, withSources, withTags } from "../isolation/solve.ts";
import { pruneCaches } from "../prunes.ts";
import type { DoorRequest } from "../request.ts";

interface Solve {
  /** Undefined if the build goes unaccounted for. */
  readonly build: Promise<ClientBuild | undefined>;
  /** The tags that the build asks for. Docker 20.10 does not repeat them in its answer. */
  readonly tags: readonly string[];
  readonly statusEnded: PromiseWithResolvers<void>;
}

interface Call {
  readonly method: string | undefined;
  readonly request: MessageReader;
  readonly answer: MessageReader;
  /** For a Solve in a worktree that has tags of its own. */
  readonly held?: HeldRequest;
  /** The build that it is about. */
  ref?: string;
}

const WATCHED_METHOD = /^\/moby\.buildkit\.v1\.Control\/(Solve|Status|Prune)$/;
/** The calls of a build. A client sends them in any order, and the engine fails those that wait 3 s for their Solve. */
const BUILD_METHOD = /^\/moby\.buildkit\.v1\.(Control\/(Solve|Status)$|frontend\.LLBBridge\/)/;
const LONGEST_HOLD_OF_SOLVE_MS = 100;
const REST_PRUNE = /^[^?]*\/prune\/*(\?|$)/;
/** How long the last steps may trail the result. */
const STATUS_GRACE_MS = 3 * SECOND;
const NOTHING = new Uint8Array();

/** The `name` among the exporter's attributes, which older clients give in field 4 and newer ones in field 13. */
function tagsAskedIn(solve: Fields): string[] {
  const attributes = [...solve.messages(4), ...solve.messages(13).flatMap((exporter) => exporter.messages(2))];
  return attributes.filter((entry) => entry.text(1) === "name").flatMap((entry) => entry.text(2).split(","));
}

export function watchGrpcBuilds(exchange: Exchange, request: DoorRequest): Promise<void> {
  return new BuildKitConnection(exchange, request).relay();
}

class BuildKitConnection {
  /** The open calls, by stream. */
  readonly #calls = new Map<number, Call>();
  readonly #solves = new Map<string, Solve>();
  readonly #running = new Set<Solve>();
  #hasBegun = false;
  /** The first build, from before any of its calls reaches the engine until its Solve arrives. */
  #awaitingSolve: Promise<ClientBuild | undefined> | undefined;
  #closed = false;

  constructor(private readonly exchange: Exchange, private readonly request: DoorRequest) {}

  async relay(): Promise<void> {
    const { exchange, request } = this;
    const engineOpening = exchange.method === "PRI" ? /^/ : /^HTTP\/1\.1 101 .*?\r\n\r\n/s;
    try {
      await exchange.splice(request.store.engine.api.address, {
        up: filterOf(new FrameReader(/SM\r\n\r\n/, "client"), (frame) => this.#fromClient(frame)),
        down: filterOf(new FrameReader(engineOpening, "engine"), (frame) => this.#fromEngine(frame)),
      });
    } finally {
      this.#closed = true;
      void this.#awaitingSolve?.then((build) => build?.end());
      for (const solve of this.#solves.values()) {
        solve.statusEnded.resolve();
        this.#end(solve);
      }
    }
  }

  async #fromClient(frame: Frame): Promise<Uint8Array> {
    const { bytes, stream, path, data } = frame;
    if (path !== undefined && REST_PRUNE.test(path)) {
      // The call's headers alone would start the prune, and the connection cannot go on without them.
      await this.exchange.send(httpRefusal(stream));
      this.exchange.cancel();
      return NOTHING;
    }
    if (path !== undefined && !this.#hasBegun && BUILD_METHOD.test(path)) {
      this.#hasBegun = true;
      await (this.#awaitingSolve = this.#beginBuild());
    }
    if (path !== undefined) {
      const method = WATCHED_METHOD.exec(path)?.[1];
      const held = method === "Solve" && movesOf(this.request, "image").length > 0 ? new HeldRequest() : undefined;
      this.#calls.set(stream, { method, held, request: new MessageReader(), answer: new MessageReader() });
    }
    const call = this.#calls.get(stream);
    if (!call?.method || !data) return bytes;
    const [first] = call.request.read(data);
    if (call.method === "Prune") {
      if (first) void this.#prune(stream, first);
      // The engine does nothing before it has the request, so it gets a cancellation in its place.
      return first ? cancellation(stream) : NOTHING;
    }
    const asked = first && call.held ? await this.#withOwnImages(first) : first;
    if (asked) await this.#begin(call, asked).catch((error) => this.#failed(error));
    return call.held?.pass(frame, asked) ?? bytes;
  }

  async #withOwnImages(solve: Uint8Array): Promise<Uint8Array> {
    const tagged = withTags(solve, (tag) => nameFor(this.request, "image", tag));
    return withSources(tagged, await movedBases(this.request));
  }

  async #begin(call: Call, first: Uint8Array): Promise<void> {
    const fields = new Fields(first);
    const ref = call.ref = fields.text(1);
    if (call.method !== "Solve" || this.#solves.has(ref)) return;
    const build = this.#awaitingSolve ?? this.#beginBuild();
    this.#awaitingSolve = undefined;
    const solve: Solve = { build, tags: tagsAskedIn(fields), statusEnded: Promise.withResolvers() };
    this.#solves.set(ref, solve);
    this.#running.add(solve);
    if (this.#closed) this.#end(solve);
    await waitAtMost(build.then(() => {}), LONGEST_HOLD_OF_SOLVE_MS);
  }

  #beginBuild(): Promise<ClientBuild | undefined> {
    return ClientBuild.begin(this.request, (reason) => this.#stop(failureText(reason)))
      .catch((error) => this.#failed(error).then(() => undefined));
  }

  async #fromEngine({ bytes, stream, data, ends }: Frame): Promise<Uint8Array> {
    const call = this.#calls.get(stream);
    if (ends) this.#calls.delete(stream);
    const answers = call?.method && data ? call.answer.read(data) : [];
    const solve = call?.ref === undefined ? undefined : this.#solves.get(call.ref);
    if (!solve) return bytes;
    try {
      if (call?.method === "Status") {
        for (const status of answers) (await solve.build)?.observe(status);
        if (ends) solve.statusEnded.resolve();
      } else if (answers[0] || ends) await this.#finish(solve, answers[0]);
    } catch (error) {
      await this.#failed(error);
    }
    return bytes;
  }

  async #finish(solve: Solve, result: Uint8Array | undefined): Promise<void> {
    if (result && this.#running.has(solve)) {
      const exported = new Map(new Fields(result).messages(1).map((entry) => [entry.text(1), entry.text(2)]));
      const id = exported.get("containerimage.digest");
      if (id) await (await solve.build)?.recordImage(id, exported.get("image.name")?.split(",") ?? solve.tags);
    }
    this.#end(solve);
  }

  #end(solve: Solve): void {
    if (!this.#running.delete(solve)) return;
    void solve.build.then((build) => build?.end(waitAtMost(solve.statusEnded.promise, STATUS_GRACE_MS)));
  }

  /** Unless there is no room for it, the build goes on without being accounted for. */
  async #failed(error: unknown): Promise<void> {
    if (hasCode(error, "disk.exhausted")) await this.#stop(failureText(error));
    else this.request.log(`lost track of a build through the door: ${messageOf(error)}`);
  }

  /** Fails every open call, since the client shows whichever error it meets first. */
  async #stop(text: string): Promise<void> {
    const failures = concat([...this.#calls.keys()].map((stream) => grpcFailure(stream, text)));
    await waitAtMost(this.exchange.send(failures).catch(() => {}), SECOND / 50);
    this.exchange.cancel();
  }

  /** Field numbers are those of PruneRequest and UsageRecord in BuildKit's control.proto. */
  async #prune(stream: number, asked: Uint8Array): Promise<void> {
    const answer = async (): Promise<Uint8Array> => {
      const fields = new Fields(asked);
      // Ignoring a filter or an amount to keep would remove more than was asked.
      const isNarrowed = fields.texts(1).some(Boolean) || [4, 5, 6].some((field) => fields.number(field) > 0);
      const before = this.request.store.clock.now() - fields.number(3) / 1e6;
      const { removed } = await pruneCaches(
        this.request,
        "build-cache",
        ({ createdAt }) => !isNarrowed && createdAt < before,
      );
      return grpcAnswer(
        stream,
        removed.map(({ name, bytes }) => message({ 1: name, 4: Math.round(bytes ?? 0), 9: name })),
      );
    };
    const frames = await answer().catch((error) => grpcFailure(stream, `bosn: ${messageOf(error)}`));
    this.#calls.delete(stream);
    await this.exchange.send(frames).catch(() => {});
  }
}

function filterOf(reader: FrameReader, pass: (frame: Frame) => Promise<Uint8Array>): Filter {
  return async (chunk) => {
    const parts: Uint8Array[] = [];
    for (const frame of reader.read(chunk)) parts.push(await pass(frame));
    return concat(parts);
  };
}
