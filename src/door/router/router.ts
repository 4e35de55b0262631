// The router holds each TCP port of an isolated Compose file, and passes each connection to the caller's own checkout.
import { ByteReader } from "../../base/byte_stream.ts";
import { ifExists } from "../../base/platform/files.ts";
import { canonicalAddress, type TcpEnd } from "../../base/platform/ip_address.ts";
import type { Socket } from "../../base/platform/socket.ts";
import { VERSION } from "../../base/version.ts";
import { linkedWorktrees } from "../../store/scope/git.ts";
import { type Choice, choose, type Circumstances, type Clue, hasOneCheckout, isDecisive } from "./choose.ts";
import { readMessage, REQUEST, writeMessage } from "./control.ts";
import { type Order, readFocus, recordRefusal } from "./files.ts";
import { cluesTo, type Sources } from "./identify.ts";
import { LastConnections } from "./last_connections.ts";
import { Listeners } from "./listeners.ts";
import { isSamePlace, type Place } from "../../compose/ports/places.ts";
import { dial, relay } from "./relay.ts";
import { readEntries, RouteTable } from "./table.ts";

function endOf({ hostname, port }: Deno.NetAddr): TcpEnd {
  return { address: canonicalAddress(hostname), port };
}

/** A repository that is no longer where it was may have any. */
function hasLinkedWorktrees({ repository: { path } }: Place): boolean {
  return !ifExists(() => Deno.statSync(path)) || linkedWorktrees(path).length > 0;
}

export class Router {
  readonly table: RouteTable;
  readonly #listeners = new Listeners((connection) => void this.#serve(connection));
  /** By connection from the door, the container that is being started. */
  readonly #requests = new Map<Socket, string | undefined>();
  readonly #lastConnections: LastConnections;
  #connections = 0;
  /** The ports that running containers need and that another program has. */
  taken: readonly number[] = [];
  /** A daemon of another release has asked while no port was held, so that release's router should take over. */
  isReplaced = false;

  constructor(private readonly sources: Sources, private readonly order: Order) {
    this.table = new RouteTable(() => readEntries(sources.engine, order.registryId), () => this.#holdPorts());
    this.#lastConnections = new LastConnections(sources.paths, () => this.table.entries.map((one) => one.containerId));
  }

  get holdsPorts(): boolean {
    return !this.#listeners.isEmpty;
  }

  get isIdle(): boolean {
    return !this.holdsPorts && this.#connections === 0 && this.#requests.size === 0;
  }

  /** Answers one request of the door. */
  async control(socket: Socket): Promise<void> {
    try {
      const reader = new ByteReader(socket);
      const { version, starting } = await readMessage(reader, REQUEST);
      if (version !== VERSION && this.isIdle) return void (this.isReplaced = true);
      this.#requests.set(socket, starting);
      await this.table.refresh();
      await writeMessage(socket, { taken: starting === undefined ? undefined : this.#takenPortOf(starting) });
      await reader.peek();
    } catch {
      // The daemon has died.
    } finally {
      socket.close();
      // The ports stay held until the table shows whether the container runs.
      if (this.#requests.has(socket)) await this.table.refresh();
      if (this.#requests.delete(socket)) await this.#holdPorts();
    }
  }

  /** As under plain Docker, two containers of one checkout cannot have the same port. */
  #takenPortOf(containerId: string): number | undefined {
    const { entries } = this.table;
    return entries.filter((entry) => entry.containerId === containerId).find(({ port, address, place }) =>
      this.taken.includes(port) ||
      entries.some((other) =>
        other.isRunning && other.containerId !== containerId && other.port === port &&
        isSamePlace(other.place, place) && (other.address === address || !other.address || !address)
      )
    )?.port;
  }

  async #holdPorts(): Promise<void> {
    const starting = new Set(this.#requests.values());
    const wanted = this.table.entries.filter(({ isRunning, containerId }) => isRunning || starting.has(containerId));
    this.taken = await this.#listeners.holdOnly(wanted);
    for (const { port, isRunning } of wanted) {
      if (isRunning && this.taken.includes(port)) {
        recordRefusal(this.sources.paths, { at: Date.now(), port, reason: "taken" });
      }
    }
  }

  async #serve(connection: Deno.TcpConn): Promise<void> {
    this.#connections++;
    try {
      using caller = connection;
      const [client, dialled] = [endOf(caller.remoteAddr), endOf(caller.localAddr)];
      let choice = await this.#choose(client, dialled);
      // The engine's word that a container has started may still be on its way.
      if (choice.reason === "down" || choice.reason === "focus-down") {
        await this.table.refresh();
        choice = await this.#choose(client, dialled);
      }
      if ("destination" in choice) {
        using service = await dial(choice.destination, this.order.isEngineLocal ? this.sources.engine : undefined);
        using _noted = this.#lastConnections.whileConnected(choice.destination.containerId);
        await relay(caller, service);
      } else if (choice.reason !== "closed") {
        recordRefusal(this.sources.paths, { ...choice, reason: choice.reason, at: Date.now(), port: dialled.port });
      }
    } catch {
      // The caller sees its connection close, as it does when a service behind Docker's own port is not listening.
    } finally {
      this.#connections--;
    }
  }

  async #choose(client: TcpEnd, dialled: TcpEnd): Promise<Choice> {
    const destinations = this.table.destinationsOf(dialled.port);
    const circumstances: Circumstances = { destinations, focused: [], hasLinkedWorktrees };
    if (hasOneCheckout(circumstances)) return choose([], dialled, circumstances);
    let decisive: Clue | undefined;
    for await (const clue of cluesTo(this.sources, client, dialled)) {
      if (!isDecisive(clue, destinations)) continue;
      decisive = clue;
      break;
    }
    if (decisive) return choose([decisive], dialled, circumstances);
    return choose([], dialled, { ...circumstances, focused: readFocus(this.sources.paths) });
  }
}
