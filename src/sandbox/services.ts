import { type Clock, SECOND } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { formatDuration } from "../base/units.ts";
import type { Objects } from "../engine/objects.ts";
import { type ExecContext, followStep, startStep, Tail } from "../exec/step.ts";
import type { Stack } from "../manifest/stack.ts";
import type { Registry } from "../registry/registry.ts";
import type { SandboxRecord } from "../registry/sandbox_records.ts";
import { scopeName } from "../scope/scope_name.ts";
import { Service } from "./service.ts";
import type { AttachedVolume } from "./volumes.ts";

/** The services of one sandbox. */
export interface ServiceSet {
  readonly record: SandboxRecord;
  readonly containerId: string;
  /** The volumes that only one set of services may write. */
  readonly volumes: readonly string[];
  readonly services: readonly Service[];
  readonly startedAt: number;
  running: boolean;
  /** The `ready` command and the count of starts when it last passed. */
  provenReady?: string;
}

/** Sets that have ended are kept for their logs. */
const ENDED_SETS_KEPT = 20;
/** A service that has failed this often in a row is not going to become ready. */
const HOPELESS_FAILURES = 5;
const READY_POLL_MS = SECOND / 10;

function idOf({ key, stack }: Pick<SandboxRecord, "key" | "stack">): string {
  return `${key} ${stack}`;
}

/** Every sandbox's `start` services. They belong to the daemon, and end with it. */
export class ServiceKeeper {
  readonly #registry: Registry;
  readonly #clock: Clock;
  readonly #sets = new Map<string, ServiceSet>();
  readonly #locks = new KeyedLock();

  constructor(registry: Registry, clock: Clock) {
    this.#registry = registry;
    this.#clock = clock;
    const stale = registry.sandboxes.all().filter(({ servingIn }) => servingIn);
    registry.ifWritable(() => stale.forEach((record) => registry.sandboxes.update(record, { servingIn: undefined })));
  }

  running(): ServiceSet[] {
    return [...this.#sets.values()].filter(({ running }) => running);
  }

  of(record: SandboxRecord): ServiceSet | undefined {
    return this.#sets.get(idOf(record));
  }

  /** Two copies of a database on one volume would corrupt it. */
  refuseSecondWriter(record: SandboxRecord, { start }: Stack, volumes: readonly AttachedVolume[]): void {
    if (start.length === 0) return;
    for (const other of this.running().filter((set) => idOf(set.record) !== idOf(record))) {
      const shared = volumes.find(({ name }) => other.volumes.includes(name));
      if (!shared) continue;
      const { key } = other.record;
      throw new BosnError(
        "start.conflict",
        `The services of ${
          scopeName(key)
        } (${key}) are writing the volume ${shared.name}, so a second set cannot start on it.`,
        `Use that sandbox with --scope ${key}, get a copy with \`bosn fork --scope ${key}\`, or stop it with \`bosn down --scope ${key}\`.`,
      );
    }
  }

  /** Starts the stack's services unless they run. Any that the scope had before are stopped first. */
  async ensure(
    record: SandboxRecord,
    stack: Stack,
    context: ExecContext,
    volumes: readonly AttachedVolume[],
    objects: Objects,
  ): Promise<ServiceSet | undefined> {
    using _lock = await this.#locks.acquire(idOf(record));
    const { containerId } = context;
    const current = this.of(record);
    const lines = current?.services.map(({ line }) => line);
    if (
      current?.running && current.containerId === containerId && JSON.stringify(lines) === JSON.stringify(stack.start)
    ) return current;
    await this.stop(record);
    if (stack.start.length === 0) return undefined;

    this.refuseSecondWriter(record, stack, volumes);
    const containerRuns = async (): Promise<boolean> =>
      ["running", "paused"].includes((await objects.container(containerId))?.state ?? "");
    const set: ServiceSet = {
      record,
      containerId,
      volumes: volumes.filter(({ scope }) => scope !== "machine").map(({ name }) => name),
      services: stack.start.map((line) => new Service(line, context, this.#clock, containerRuns)),
      startedAt: this.#clock.now(),
      running: true,
    };
    this.#sets.delete(idOf(record));
    this.#sets.set(idOf(record), set);
    this.#registry.sandboxes.update(record, { servingIn: containerId });
    void Promise.race(set.services.map(({ ended }) => ended)).then(() => this.#end(set));
    await Promise.all(set.services.map(({ launched }) => launched));
    return set;
  }

  async stop(record: SandboxRecord): Promise<void> {
    const set = this.of(record);
    if (set) await this.#end(set);
  }

  async #end(set: ServiceSet): Promise<void> {
    await Promise.all(set.services.map((service) => service.stop()));
    if (!set.running) return;
    set.running = false;
    const { sandboxes } = this.#registry;
    this.#registry.ifWritable(() => {
      if (sandboxes.get(set.record.key, set.record.stack)?.servingIn === set.containerId) {
        sandboxes.update(set.record, { servingIn: undefined });
      }
    });
    const ended = [...this.#sets].filter(([, { running }]) => !running);
    for (const [id] of ended.slice(0, -ENDED_SETS_KEPT)) this.#sets.delete(id);
  }
}

/** Waits for the stack's `ready` command to succeed, unless it has since the services last started. */
export async function awaitReady(
  { ready, readyTimeoutMs }: Stack,
  set: ServiceSet | undefined,
  context: ExecContext,
  clock: Clock,
  stop: AbortSignal,
): Promise<void> {
  const services = set?.services ?? [];
  const state = (): string => JSON.stringify([ready, services.map(({ starts, command }) => command && starts)]);
  if (ready === undefined || set?.provenReady === state()) return;

  const deadline = AbortSignal.any([stop, AbortSignal.timeout(readyTimeoutMs)]);
  let last = new Tail();
  while (!deadline.aborted && !services.some(({ failures }) => failures >= HOPELESS_FAILURES)) {
    const [tail, before] = [new Tail(), state()];
    try {
      using command = await startStep(context, ready, deadline);
      if (await followStep(command, (line) => tail.add(line), deadline) === 0) {
        if (set) set.provenReady = before;
        return;
      }
    } catch (error) {
      if (!deadline.aborted) throw error;
    }
    if (tail.lines().length > 0) last = tail;
    await clock.sleep(READY_POLL_MS, deadline);
  }
  stop.throwIfAborted();

  const failing = services.find(({ failures, command }) => failures > 1 || (failures > 0 && !command));
  if (failing) {
    throw new BosnError(
      "start.failed",
      `The service \`${failing.line.trim()}\` keeps failing.${failing.log.quoted()}`,
      "Fix that `start` command. `bosn logs` has more of its output.",
    );
  }
  const logs = services.map(({ line, log }) =>
    `\n  The service \`${line.trim()}\` last printed:${log.quoted() || " nothing"}`
  ).join("");
  throw new BosnError(
    "ready.timeout",
    `\`${ready.trim()}\` did not succeed within ${formatDuration(readyTimeoutMs)}.${last.quoted()}${logs}`,
    "Fix the service or the `ready` command, or raise `ready_timeout`.",
  );
}
