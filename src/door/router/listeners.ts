// Holds the host ports that the Compose files give.
import { systemClock } from "../../base/clock.ts";
import { isIpv6 } from "../../base/platform/ip_address.ts";
import type { Route } from "../../compose/ports/routes_label.ts";

type Wanted = Pick<Route, "address" | "port">;

const EVERY_ADDRESS = "::";
const EVERY_IPV4_ADDRESS = "0.0.0.0";

/** The fewest addresses that cover those of one port. Linux refuses a listener on one address beside one on all. */
export function coveringAddresses(addresses: readonly string[]): string[] {
  if (addresses.some((address) => address === "" || address === EVERY_ADDRESS)) return [EVERY_ADDRESS];
  const coversIpv4 = addresses.includes(EVERY_IPV4_ADDRESS);
  return [...new Set(addresses.map((address) => coversIpv4 && !isIpv6(address) ? EVERY_IPV4_ADDRESS : address))];
}

function listen({ address, port }: Wanted): Deno.TcpListener {
  try {
    return Deno.listen({ hostname: address, port });
  } catch (error) {
    // A machine may have no IPv6.
    if (address !== EVERY_ADDRESS || error instanceof Deno.errors.AddrInUse) throw error;
    return Deno.listen({ hostname: EVERY_IPV4_ADDRESS, port });
  }
}

/** Whether this user could hold the port once it is free. A privileged port, or another machine's address, never is. */
export function mayHold({ address, port }: Wanted): boolean {
  try {
    listen({ address: address || EVERY_ADDRESS, port }).close();
    return true;
  } catch (error) {
    return error instanceof Deno.errors.AddrInUse;
  }
}

export class Listeners {
  readonly #open = new Map<string, Deno.TcpListener>();
  /** A closed listener keeps its port until the wait for its next connection has ended. */
  readonly #waits = new Map<Deno.TcpListener, Promise<unknown>>();
  #changing: Promise<number[]> = Promise.resolve([]);

  constructor(private readonly serve: (connection: Deno.TcpConn) => void) {}

  get isEmpty(): boolean {
    return this.#open.size === 0;
  }

  /** Holds exactly these ports from now on. Connections that are open stay so. Returns the ports that are taken. */
  holdOnly(routes: readonly Wanted[]): Promise<number[]> {
    return this.#changing = this.#changing.then(() => this.#change(routes));
  }

  async #change(routes: readonly Wanted[]): Promise<number[]> {
    const wanted = new Map<string, Wanted>(
      Map.groupBy(routes, ({ port }) => port).entries().flatMap(([port, ofPort]) =>
        coveringAddresses(ofPort.map(({ address }) => address)).map((address) =>
          [`${address} ${port}`, { address, port }] as const
        )
      ),
    );
    for (const [key, listener] of this.#open) {
      if (wanted.has(key)) continue;
      this.#open.delete(key);
      listener.close();
      await this.#waits.get(listener);
      this.#waits.delete(listener);
    }
    const taken: number[] = [];
    for (const [key, one] of wanted) {
      if (this.#open.has(key)) continue;
      try {
        const listener = listen(one);
        this.#open.set(key, listener);
        this.#waits.set(listener, this.#accept(key, listener));
      } catch {
        taken.push(one.port);
      }
    }
    return taken;
  }

  async #accept(key: string, listener: Deno.TcpListener): Promise<void> {
    while (this.#open.get(key) === listener) {
      try {
        this.serve(await listener.accept());
      } catch {
        // Descriptors may have run out, which passes as clients leave.
        if (this.#open.get(key) === listener) await systemClock.sleep(100);
      }
    }
  }
}
