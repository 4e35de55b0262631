// The daemon's doors: one for each workspace, and one for each `wrap --done`.
import { MINUTE, SECOND, systemClock } from "../base/clock.ts";
import { hasCode, messageOf } from "../base/errors.ts";
import { waitAtMost } from "../base/wait_at_most.ts";
import { findOwnNames } from "./isolation/own_name_marks.ts";
import { MalformedHttp } from "../engine/http.ts";
import { CLIENTS } from "../model/owner.ts";
import { ifExists } from "../base/platform/files.ts";
import type { Host } from "../base/platform/host.ts";
import { load } from "../base/platform/load.ts";
import { hasEnded, type ProcessProbe } from "../base/platform/process.ts";
import { type Address, type Socket, socketOf } from "../base/platform/socket.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";
import type { Override, Policy } from "../config/policy/policy_keys.ts";
import { type DoorVariant, HELD_DOORS, type HeldDoor, type Holder } from "../store/registry/doors.ts";
import { BOUND_ENGINE, type Registry } from "../store/registry/registry.ts";
import type { Workspace } from "../store/registry/workspaces.ts";
import { lookUpWorkspace, recordWorkspace, whereIs } from "../store/scope/known_workspaces.ts";
import { locate } from "../store/scope/workspace.ts";
import { linkedWorktreeOf } from "../store/scope/worktree.ts";
import { Exchange } from "./exchange.ts";
import { refusalOf } from "./refusals.ts";
import { isListing, relayListing } from "./listings.ts";
import { clientOf } from "./owners.ts";
import type { Proxies } from "./proxies.ts";
import type { DoorBackend, DoorReport, DoorRequest } from "./request.ts";
import { RouterControl } from "./router/control.ts";
import { DoorSockets } from "./sockets.ts";
import { Tickets, TICKETS_LAST_MS } from "./tickets.ts";

export interface DoorParts {
  readonly paths: StatePaths;
  readonly host: Host;
  readonly registry: Registry;
  readonly probe: ProcessProbe;
  readonly log: (text: string) => void;
  readonly policy: (overrides: readonly Override[]) => Policy;
  /** `watch` guards the disk for as long as a client is connected. */
  readonly backend: () => Promise<DoorBackend & { watch(): void; settle(): Promise<boolean> } | undefined>;
  /** Asks for a collection. */
  readonly collect: () => void;
}

interface Door extends HeldDoor {
  /** As it last was. */
  workspace: Workspace;
  /** Kept in memory only, since they may hold passwords. */
  proxies?: Proxies;
  readonly report: DoorReport;
  readonly listener: Deno.Listener;
  readonly engine: Address;
  /** Which socket file this daemon listens on. A successor puts another at the path. */
  readonly inode: number | null;
  /** The connections and the `use`s that it has now. */
  readonly users: Set<Pick<Socket, "close">>;
  usedAt: number;
}

const SETTLES_WITHIN_MS = 30 * SECOND;
/** A door with no holder stays open for longer than any ticket to it lasts. */
const UNUSED_DOOR_LASTS_MS = TICKETS_LAST_MS + MINUTE;
/** A program whose PID cannot be watched has this long to connect, or to connect again. */
const UNHELD_DOOR_LASTS_MS = 10 * SECOND;
const SUCCESSOR_WITHIN_MS = 30 * SECOND;
const ENGINES_OWN_SOCKET = "/var/run/docker.sock";

function isWrap({ owner: { stack } }: Door): boolean {
  return stack !== CLIENTS;
}

export class Doors {
  readonly #parts: DoorParts;
  readonly #sockets: DoorSockets;
  readonly #doors = new Map<string, Door>();
  readonly #clients = new Set<Socket>();
  readonly #settling = new Set<Promise<void>>();
  /** By worktree: the latest reading of its Compose files. */
  readonly #namings = new Map<string, Promise<void>>();
  #probing = false;
  #isHandedOver = false;
  #routes: typeof import("./routes.ts") | undefined;
  readonly tickets: Tickets;
  /** When a client last came or went. */
  lastUsedAt: number = 0;

  constructor(parts: DoorParts) {
    this.tickets = new Tickets(parts.paths);
    this.#parts = parts;
    this.#sockets = new DoorSockets(parts.paths, parts.host);
  }

  get inUse(): boolean {
    return this.#clients.size > 0;
  }

  get busy(): boolean {
    return this.inUse || this.#settling.size > 0 ||
      this.#doors.values().some(({ holders }) => holders.length > 0);
  }

  /** Returns the path of its socket. */
  open(
    workspace: Workspace,
    ownerName: string,
    holders: readonly Holder[],
    engine: Address,
    variant: DoorVariant = {},
  ): string {
    const owner = { workspace: workspace.id, stack: ownerName };
    const path = this.#sockets.pathOf(owner, variant);
    let door = this.#doors.get(path);
    if (!door) {
      const report = { disposals: [], notes: [] };
      door = {
        owner,
        ...variant,
        workspace,
        holders: [],
        report,
        engine,
        listener: this.#sockets.listen(path, engine),
        inode: Deno.lstatSync(path).ino,
        users: new Set(),
        usedAt: Date.now(),
      };
      this.#doors.set(path, door);
      void this.#accept(path, door);
    }
    door.workspace = workspace;
    door.usedAt = Date.now();
    this.hold(path, holders);
    return path;
  }

  /** Opens the workspace's door, and returns the directory through which a sandbox gets it. */
  openForSandbox(workspace: Workspace, engine: Address): string {
    return this.#sockets.share(this.open(workspace, CLIENTS, [], engine));
  }

  hold(path: string, holders: readonly Holder[]): void {
    const door = this.#doors.get(path);
    if (!door) return;
    door.holders = [...door.holders.filter((known) => !holders.some(({ pid }) => pid === known.pid)), ...holders];
    this.#remember();
  }

  /** Keeps a door open until the result is disposed of. */
  use(path: string, user: Pick<Socket, "close"> = { close() {} }): Disposable {
    const door = this.#doors.get(path);
    door?.users.add(user);
    return {
      [Symbol.dispose]: () => {
        this.lastUsedAt = Date.now();
        if (door?.users.delete(user)) door.usedAt = Date.now();
      },
    };
  }

  /** From now on, the streams that are open go on, and each new connection is passed to the next daemon. */
  handOver(): void {
    this.#isHandedOver = true;
    this.tickets.revoke();
  }

  /** Calls that name an object wait for `done`. If it fails, Compose's are refused until its next call. */
  awaitNames(worktree: string, done: Promise<void>): void {
    const all = Promise.all([this.#namings.get(worktree)?.catch(() => {}), done]).then(() => {
      if (this.#namings.get(worktree) === all) this.#namings.delete(worktree);
    });
    all.catch(() => {});
    this.#namings.set(worktree, all);
  }

  setProxies(path: string, proxies: Proxies): void {
    const door = this.#doors.get(path);
    if (door) door.proxies = JSON.stringify(proxies.wanted) === JSON.stringify(proxies.sent) ? undefined : proxies;
  }

  /** Opens those that were held when the last daemon ended. */
  reopen(): void {
    const { registry, log } = this.#parts;
    const engine = registry.get(BOUND_ENGINE)?.address;
    try {
      for (const { owner, holders, ...variant } of registry.get(HELD_DOORS) ?? []) {
        const id = owner.workspace;
        const workspace = registry.workspaces.get(id) ?? { id, directory: id, device: null, checkout: null };
        if (engine) this.open(workspace, owner.stack, holders, engine, variant);
      }
      for (const { hasDoor, workspaceId } of registry.sandboxes.all()) {
        const workspace = hasDoor && registry.workspaces.get(workspaceId);
        if (workspace && engine) this.openForSandbox(workspace, engine);
      }
    } catch (error) {
      log(messageOf(error));
    }
  }

  /** The workspace of an open door, and whether that door is one of a `wrap --done`. */
  at(
    path: string,
  ): (Pick<Door, "workspace" | "overrides" | "report"> & { ownerName: string; isWrap: boolean }) | undefined {
    const door = this.#doors.get(path);
    return door && { ...door, ownerName: door.owner.stack, isWrap: isWrap(door) };
  }

  /** Closes the door of a `wrap --done`, and ends its claim on all that it used. */
  endWrap(path: string): void {
    const { registry } = this.#parts;
    const door = this.#doors.get(path);
    if (!door || !isWrap(door)) return;
    for (const [other, { owner }] of this.#doors) if (owner.stack === door.owner.stack) this.#close(other);
    registry.ifWritable(() =>
      registry.uses.promote({ ...door.owner, workspace: door.workspace.id }, "ended", registry.leases.newRequestId(0))
    );
    this.#remember();
  }

  /** Resolves when the creates in flight, and the builds that have ended, are accounted for. */
  async settled(): Promise<void> {
    if (this.#settling.size > 0) await waitAtMost(Promise.all(this.#settling).then(() => {}), SETTLES_WITHIN_MS);
  }

  /** Lets go of the holders that have ended, and closes the doors that nobody needs. */
  async tick(): Promise<void> {
    this.tickets.tick();
    if (this.#probing) return;
    this.#probing = true;
    try {
      for (const [path, door] of this.#doors) {
        const wasHeld = door.holders.length > 0;
        for (const holder of door.holders) {
          if (!hasEnded(holder, await this.#parts.probe(holder.pid))) continue;
          door.holders = door.holders.filter((other) => other !== holder);
          this.#remember();
        }
        if (door.holders.length > 0 || this.#isHandedOver || !this.#doors.has(path)) continue;
        const idleMs = door.users.size > 0 ? 0 : Date.now() - door.usedAt;
        const isOver = wasHeld || idleMs > UNHELD_DOOR_LASTS_MS;
        const isVariant = Boolean(door.namesOf ?? door.compose ?? door.overrides?.length);
        if (door.callId !== undefined) {
          if (isOver) this.#close(path);
        } else if (isWrap(door) && door.namesOf === undefined && !door.compose) {
          if (!isOver) continue;
          this.endWrap(path);
          this.#parts.collect();
        } else if (isVariant ? idleMs > UNUSED_DOOR_LASTS_MS : locate(door.workspace.directory)?.exists === false) {
          this.#close(path);
          ifExists(() => Deno.removeSync(`${path}.d`, { recursive: true }));
        }
      }
    } finally {
      this.#probing = false;
    }
  }

  closeAll(): void {
    this.tickets.revoke();
    for (const path of this.#doors.keys()) this.#close(path);
    for (const client of this.#clients) client.close();
  }

  #close(path: string): void {
    this.#doors.get(path)?.listener.close();
    this.#doors.delete(path);
    ifExists(() => Deno.removeSync(path));
  }

  #remember(): void {
    const { registry } = this.#parts;
    // A call that came with a ticket is no holder, and may be using any door that was used lately.
    const held = [...this.#doors.values()]
      .filter(({ holders, users, usedAt }) =>
        holders.length + users.size > 0 || Date.now() - usedAt < UNUSED_DOOR_LASTS_MS
      )
      .map(({ owner, holders, namesOf, callId, overrides, compose }) => ({
        owner,
        holders,
        namesOf,
        callId,
        overrides,
        compose,
      }));
    registry.ifWritable(() => registry.set(HELD_DOORS, held));
  }

  async #accept(path: string, door: Door): Promise<void> {
    while (this.#doors.get(path) === door) {
      try {
        void this.#serve(socketOf(await door.listener.accept()), path, door);
      } catch {
        // Either it was closed, or we are out of descriptors, which passes as clients leave.
        await systemClock.sleep(100);
      }
    }
  }

  /** Waits until another daemon listens at the door's path. */
  async #successorAt(path: string, { inode }: Door): Promise<Address> {
    const deadline = Date.now() + SUCCESSOR_WITHIN_MS;
    while (ifExists(() => Deno.lstatSync(path))?.ino === inode) {
      if (Date.now() > deadline) throw new Error("the daemon has handed over, and the new one has not started");
      await systemClock.sleep(20);
    }
    return { transport: "unix", path };
  }

  async #serve(client: Socket, path: string, door: Door): Promise<void> {
    this.#clients.add(client);
    using _used = this.use(path, client);
    using exchange = await Exchange.begin(client).catch(() => client.close()) ?? undefined;
    try {
      if (!exchange) return;
      if (exchange.malformed) throw exchange.malformed;
      if (this.#isHandedOver) return await exchange.splice(await this.#successorAt(path, door));
      // The routes are slow to load, and many daemons never serve a door.
      this.#routes ??= await load<typeof import("./routes.ts")>("door/routes.ts");
      const handle = this.#routes.handlerOf(
        exchange,
        door.namesOf !== undefined || door.workspace.checkout?.kind === "linked",
      );
      if (!handle) {
        return await (isListing(exchange) ? relayListing(exchange, door.engine) : exchange.splice(door.engine));
      }
      // `done` waits for the creates in flight, and a client that never finishes its request must not hold that up.
      const isCreate = /^\/(containers|volumes|networks)\/create$/.test(exchange.path);
      if (isCreate) await exchange.text();
      const handled = handle(exchange, await this.#request(door, exchange));
      if (isCreate) this.#settle(handled.catch(() => {}));
      await handled;
    } catch (error) {
      if (exchange && this.#mayPassOn(door, exchange, error) && await exchange.passOn(door.engine).catch(() => false)) {
        return;
      }
      await exchange?.answer(refusalOf(error)).catch(() => {});
      if (error instanceof MalformedHttp) await exchange?.drain().catch(() => {});
    } finally {
      this.#clients.delete(client);
    }
  }

  /** When bosn's own state fails, Docker must still work, except where the engine would take a name for another checkout's. */
  #mayPassOn({ namesOf, workspace }: Door, { method, path }: Exchange, error: unknown): boolean {
    if (!hasCode(error, "state.unwritable", "registry.unreadable", "policy.invalid")) return false;
    this.#parts.log(`passing on ${method} ${path} uncounted: ${error.message}`);
    return method === "GET" || findOwnNames(this.#parts.paths, namesOf ?? workspace.directory) === undefined;
  }

  #settle(work: Promise<void>): void {
    const settling = work.finally(() => this.#settling.delete(settling));
    this.#settling.add(settling);
  }

  /** A shell keeps its door while its worktree is moved, or is removed and added again. */
  #workspaceOf(door: Door): Workspace {
    const { registry } = this.#parts;
    const { directory } = whereIs(registry.workspaces.get(door.workspace.id) ?? door.workspace);
    return locate(directory)?.exists ? door.workspace = recordWorkspace(registry, directory) : door.workspace;
  }

  async #request(door: Door, exchange: Exchange): Promise<DoorRequest> {
    const { owner, engine: address } = door;
    const { log, collect } = this.#parts;
    const backend = await this.#parts.backend();
    if (!backend) throw new Error("the registry has no engine");
    const { disk } = backend;
    backend.watch();
    // What this call uses may have arrived after its daemon died, and a use counts only for what is registered.
    await backend.settle();
    const policy = this.#parts.policy(door.overrides ?? []);

    // An engine in a virtual machine does not know the host's path of its socket.
    const behind = await disk.isLocal() && address.transport === "unix" ? address.path : ENGINES_OWN_SOCKET;
    const workspace = this.#workspaceOf(door);
    const worktree = linkedWorktreeOf(door.namesOf ? lookUpWorkspace(this.#parts.registry, door.namesOf) : workspace);
    // Compose begins with this listing, beside which the names can still be worked out.
    if (worktree && !(exchange.isFromCompose && exchange.path === "/containers/json")) {
      await this.#namings.get(worktree.token)?.catch((error) => exchange.isFromCompose && Promise.reject(error));
    }
    return {
      ...backend,
      worktree,
      caller: clientOf(workspace, owner.stack, policy),
      policy,
      report: door.callId === undefined ? undefined : door.report,
      proxies: door.proxies,
      compose: door.compose,
      router: new RouterControl(this.#parts.paths, this.#parts.host),
      log,
      mountable: (path) => this.#sockets.isDoor(path) ? behind : path,
      collect,
      inBackground: (work) =>
        this.#settle(work.catch((error) => log(`accounting for a build: ${messageOf(error)}`)).finally(collect)),
    };
  }
}
