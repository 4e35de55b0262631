// Accepts the CLI's connections, checks each token, and hands each request to its use case.
import { timingSafeEqual } from "node:crypto";
import * as v from "valibot";
import { handle } from "./app/use_cases.ts";
import { SECOND } from "../base/clock.ts";
import { BosnError, failureOf } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import { encode } from "../base/text.ts";
import { VERSION } from "../base/version.ts";
import type { Socket } from "../base/platform/socket.ts";
import { Channel } from "./protocol/channel.ts";
import type { Endpoint } from "./protocol/endpoint.ts";
import type { DaemonMessage, Results } from "./protocol/replies.ts";
import { HELLO, REQUEST, type Request } from "./protocol/requests.ts";
import type { Daemon } from "./daemon.ts";
import { Session } from "./session.ts";

const HELLO_WITHIN_MS = 10 * SECOND;
const LARGEST_HELLO_BYTES = 1024;

/** These verbs move or delete data under locks that only one daemon knows of, so a handover waits for them. */
const CHANGING_DATA: readonly Request["verb"][] = [
  ...["done", "door-done", "gc", "clean", "reset", "restore", "trash-rm", "adopt"] as const,
  ...["fork", "pack-save", "pack-rm", "snapshot-save", "snapshot-restore", "snapshot-rm"] as const,
];

export interface ServerHooks {
  /** Resolves when the daemon has let go of everything, just before it exits. */
  shutDown(why: string): Promise<void>;
  /** Resolves when another daemon can start. This one exits once its streams have ended. */
  handOver(): Promise<void>;
}

/** Checks each client's token and serves its one request. */
export class Server {
  readonly #daemon: Daemon;
  readonly #secrets: Pick<Endpoint, "token" | "proof">;
  readonly #hooks: ServerHooks;
  readonly #requests = new Map<Channel<DaemonMessage>, { verb?: Request["verb"]; served: Promise<void> }>();
  /** Set once the daemon is on its way out. */
  closing: boolean = false;
  /** When a request last ended. Views do not count, so that a monitor does not keep the daemon running. */
  lastServedAt: number;

  constructor(daemon: Daemon, secrets: Pick<Endpoint, "token" | "proof">, hooks: ServerHooks) {
    this.#daemon = daemon;
    this.#secrets = secrets;
    this.#hooks = hooks;
    this.lastServedAt = daemon.clock.now();
  }

  get idle(): boolean {
    return this.#requests.size === 0;
  }

  /** Resolves when every request has been answered, except `stop` and `retire`, which wait for the shutdown. */
  async drained(): Promise<void> {
    const others = [...this.#requests.values()].filter(({ verb }) =>
      verb !== undefined && verb !== "stop" && verb !== "retire" && verb !== "door-hold"
    );
    await Promise.all(others.map(({ served }) => served));
  }

  async serve(socket: Socket): Promise<void> {
    using channel = new Channel<DaemonMessage>(socket);
    if (!await this.#greet(channel)) return;
    const served = Promise.withResolvers<void>();
    this.#requests.set(channel, { served: served.promise });
    try {
      const frame = await channel.receive();
      if (frame?.type !== "message") return;
      const request = v.parse(REQUEST, frame.message);
      this.#requests.set(channel, { verb: request.verb, served: served.promise });
      const value = await this.#dispatch(request, new Session(channel)).finally(() => {
        this.lastServedAt = this.#daemon.clock.now();
      });
      await channel.send({ type: "result", value });
    } catch (error) {
      if (!(error instanceof BosnError)) {
        this.#daemon.log(`unexpected: ${error instanceof Error ? error.stack : error}`);
      }
      await channel.send({ type: "failure", failure: failureOf(error) });
    } finally {
      this.#requests.delete(channel);
      served.resolve();
    }
  }

  async #greet(channel: Channel<DaemonMessage>): Promise<boolean> {
    const timer = setTimeout(() => channel[Symbol.dispose](), HELLO_WITHIN_MS);
    const frame = await channel.receive(LARGEST_HELLO_BYTES).finally(() => clearTimeout(timer));
    // Hang up without a welcome, so that the client starts the next daemon.
    if (this.closing) return false;
    const shown = frame?.type === "message" && v.is(HELLO, frame.message) ? frame.message.token : "";
    if (timingSafeEqual(encode(sha256(shown)), encode(sha256(this.#secrets.token)))) {
      await channel.send({ type: "welcome", proof: this.#secrets.proof, version: VERSION });
      return true;
    }
    this.#daemon.log("refused a connection without the token");
    const refusal = new BosnError(
      "daemon.unauthorized",
      "The daemon refused this client's token.",
      "Use the state directory of the user who started it.",
    );
    await channel.send({ type: "failure", failure: failureOf(refusal) });
    return false;
  }

  async #dispatch(request: Request, session: Session): Promise<Results[Request["verb"]]> {
    const daemon = this.#daemon;
    const isBusy = this.#requests.size > 1 || daemon.doors.inUse || daemon.work.all().length > 0;
    if (request.verb === "stop" && request.onlyIfIdle && isBusy) return null;
    if (request.verb === "stop") return await this.#hooks.shutDown("asked to stop").then(() => null);
    if (request.verb === "retire") return await this.#retire();
    if (this.closing) throw new BosnError("daemon.stopped", "The daemon is stopping.", "Run the command again.");
    // A bad value stops a command before it has done anything.
    if ("selector" in request) daemon.policy.forRequest(request.caller.overrides);
    return await handle(request.verb, daemon, request, session);
  }

  async #retire(): Promise<null> {
    const blocking = this.#requests.values().find(({ verb }) => verb !== undefined && CHANGING_DATA.includes(verb))
      ?.verb;
    const store = this.#daemon.link.current?.store;
    if (!blocking && !store?.operations.isBusy && !store?.trash.isBusy) {
      return await this.#hooks.handOver().then(() => null);
    }
    throw new BosnError(
      "daemon.busy",
      `The daemon is version ${VERSION}, and cannot hand over during ${
        blocking ? `\`bosn ${blocking}\`` : "a removal"
      }.`,
      "Try again when that has ended.",
    );
  }
}
