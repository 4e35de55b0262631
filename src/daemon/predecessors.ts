// The daemons that have handed over to this one, and still relay commands and builds. Their leases are not orphans.
import * as v from "valibot";
import { hasEnded, identify, type ProcessProbe } from "../base/platform/process.ts";
import type { MetaKey, Registry } from "../store/registry/registry.ts";

const PREDECESSOR = v.object({ pid: v.number(), startedAt: v.nullable(v.string()), leases: v.array(v.number()) });
type Predecessor = v.InferOutput<typeof PREDECESSOR>;
const PREDECESSORS: MetaKey<Predecessor[]> = { name: "predecessors", schema: v.array(PREDECESSOR) };

export class Predecessors {
  #all: readonly Predecessor[];

  constructor(private readonly registry: Registry, private readonly probe: ProcessProbe) {
    this.#all = registry.get(PREDECESSORS) ?? [];
  }

  holdLease(requestId: number): boolean {
    return this.#all.some(({ leases }) => leases.includes(requestId));
  }

  /** Forgets those that have exited. */
  async refresh(): Promise<void> {
    const ended = await Promise.all(this.#all.map(async (one) => hasEnded(one, await this.probe(one.pid)) && one));
    if (!ended.some(Boolean)) return;
    this.#all = this.#all.filter((one) => !ended.includes(one));
    this.registry.ifWritable(() => this.registry.set(PREDECESSORS, [...this.#all]));
  }

  /** Adds this daemon, for its successor to read. */
  async join(leases: () => number[]): Promise<void> {
    const self = await identify(this.probe, Deno.pid, undefined);
    this.registry.set(PREDECESSORS, [...this.#all, {
      pid: Deno.pid,
      startedAt: self?.startedAt ?? null,
      leases: leases(),
    }]);
  }
}
