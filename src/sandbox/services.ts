// Keeps each sandbox's `start` commands running, and waits for `ready`.
import { type Clock, SECOND } from "../base/clock.ts";
import { BosnError, ignoring } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { formatDuration } from "../base/units.ts";
import type { Engine } from "../engine/engine.ts";
import { isRunning, type Objects } from "../engine/objects.ts";
import type { Command } from "./exec/command.ts";
import { takeOver } from "./exec/service_output.ts";
import { type ExecContext, followStep, startStep, Tail } from "./exec/step.ts";
import type { Stack } from "../config/manifest/stack.ts";
import type { Registry } from "../store/registry/registry.ts";
import type { SandboxRecord } from "../store/registry/sandbox_records.ts";
import { scopeName } from "../store/scope/scope_name.ts";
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
  /** Gives the services their lines and context. Only the first call counts. */
  readonly provide: (lines: readonly string[], context: ExecContext) => void;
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

/** Every sandbox's `start` services. They outlast a daemon, and the next one takes them over. */
export class ServiceKeeper {
  readonly #registry: Registry;
  readonly #clock: Clock;
  readonly #sets = new Map<string, ServiceSet>();
  readonly #locks = new KeyedLock();
  #isReleased = false;

  constructor(registry: Registry, clock: Clock) {
    this.#registry = registry;
    this.#clock = clock;
  }

  async takeOver({ api, objects }: Pick<Engine, "api" | "objects">): Promise<void> {
    const { sandboxes } = this.#registry;
    for (const record of sandboxes.all()) {
      const { servingIn: containerId, served } = record;
      if (containerId === undefined || this.of(record)?.running) continue;
      const commands = await Promise.all(
        (served?.services ?? []).map(({ marker, user, leader }) =>
          takeOver(api, { containerId, marker, user }, leader).catch(ignoring("engine.refused"))
        ),
      );
      if (served && commands.some(Boolean)) {
        const hashes = served.services.map(({ hash }) => hash);
        const { services } = this.#begin({ record, containerId, volumes: served.volumes }, hashes, objects, commands);
        for (const { log } of services) {
          log.add("[bosn] the daemon has restarted, and does not have the earlier output");
        }
      } else this.#registry.ifWritable(() => sandboxes.update(record, { servingIn: undefined }));
    }
  }

  /** Leaves the services running, and their restarts to the next daemon. */
  release(): void {
    this.#isReleased = true;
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
    const hashes = stack.start.map((line) => sha256(line));
    if (
      current?.running && current.containerId === containerId &&
      String(current.services.map(({ hash }) => hash)) === String(hashes)
    ) {
      current.provide(stack.start, context);
      return current;
    }
    await this.stop(record);
    if (stack.start.length === 0) return undefined;

    this.refuseSecondWriter(record, stack, volumes);
    const own = volumes.filter(({ scope }) => scope !== "machine").map(({ name }) => name);
    const set = this.#begin({ record, containerId, volumes: own }, hashes, objects);
    set.provide(stack.start, context);
    await Promise.all(set.services.map(({ launched }) => launched));
    return set;
  }

  #begin(
    place: Pick<ServiceSet, "record" | "containerId" | "volumes">,
    hashes: readonly string[],
    objects: Objects,
    commands: readonly (Command | undefined)[] = [],
  ): ServiceSet {
    const { record, containerId, volumes } = place;
    const provided = Promise.withResolvers<{ lines: readonly string[]; context: ExecContext }>();
    // A service asks this before each restart. Once released, it waits for the answer until this daemon exits.
    const containerRuns = async (): Promise<boolean> =>
      this.#isReleased
        ? await new Promise(() => {})
        : await objects.container(containerId).then((container) => container !== undefined && isRunning(container));
    const onStart = (): void => {
      const started = services.map(({ hash, command }) => ({
        hash,
        marker: command?.running.marker ?? "none",
        user: command?.running.user ?? "0",
        leader: command?.leader ?? 0,
      }));
      this.#registry.ifWritable(() =>
        this.#registry.sandboxes.update(record, { served: { volumes: [...volumes], services: started } })
      );
    };
    const services: Service[] = hashes.map((hash, index) => {
      const launch = provided.promise.then(({ lines, context }) => ({ line: lines[index] ?? "", context }));
      return new Service(hash, { clock: this.#clock, containerRuns, launch, onStart }, commands[index]);
    });
    const set: ServiceSet = {
      ...place,
      services,
      startedAt: this.#clock.now(),
      running: true,
      provide: (lines, context) => provided.resolve({ lines, context }),
    };
    this.#sets.delete(idOf(record));
    this.#sets.set(idOf(record), set);
    this.#registry.sandboxes.update(record, { servingIn: containerId });
    void Promise.race(services.map(({ ended }) => ended)).then(() => this.#end(set));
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
  { ready, readyTimeoutMs, start }: Stack,
  set: ServiceSet | undefined,
  context: ExecContext,
  clock: Clock,
  stop: AbortSignal,
): Promise<void> {
  const services = set?.services ?? [];
  const state = (): string => JSON.stringify([ready, services.map(({ starts, command }) => command && starts)]);
  if (ready === undefined || set?.provenReady === state()) return;

  for (const service of services) service.retry();
  const lineOf = (service: Service): string => start[services.indexOf(service)]?.trim() ?? "";
  const deadline = AbortSignal.any([stop, AbortSignal.timeout(readyTimeoutMs)]);
  let last = new Tail();
  while (!deadline.aborted && !services.some(({ failures }) => failures >= HOPELESS_FAILURES)) {
    const tail = new Tail();
    const before = state();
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
      `The service \`${lineOf(failing)}\` keeps failing.${failing.log.quoted()}`,
      "Fix that `start` command. `bosn logs` has more of its output, and `bosn shell --bare` gets you in without it.",
    );
  }
  const logs = services.map((service) =>
    `\n  The service \`${lineOf(service)}\` last printed:${service.log.quoted() || " nothing"}`
  ).join("");
  throw new BosnError(
    "ready.timeout",
    `\`${ready.trim()}\` did not succeed within ${formatDuration(readyTimeoutMs)}.${last.quoted()}${logs}`,
    "Fix the service or the `ready` command, or raise `ready_timeout`.",
  );
}
