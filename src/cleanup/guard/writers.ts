// What can fill the disk, and which of them is doing so.
import { SECOND } from "../../base/clock.ts";
import type { BosnError } from "../../base/errors.ts";
import type { Activity } from "../../engine/container_activity.ts";

/** A running command, build or container. */
export interface Writer {
  /** The same for as long as it runs. */
  readonly key: unknown;
  readonly startedAt: number;
  /** Freezing it disturbs its clients and is slow, so that is done only if it seems to be writing. */
  readonly isContainer?: boolean;
  readonly isBuild?: boolean;
  /** Gets ready to be frozen at short notice. */
  arm?(): void;
  /** Left out by what cannot be frozen or measured, such as a build. */
  freeze?(): Promise<void>;
  thaw?(): Promise<void>;
  /** False if its user has resumed it since `freeze`. */
  isFrozen?(): boolean;
  activity?(): Promise<Activity | undefined>;
  /** Whether stopping it could lose data. The guard leaves such a writer frozen until there is room. */
  holdsData?(): Promise<boolean>;
  /** Records that the guard keeps it frozen, or with no reason that it no longer does. */
  setHeld?(reason?: BosnError): void;
  /** Sends its own stop signal, and resolves when it has ended. */
  interrupt?(reason: BosnError): Promise<void>;
  /** By force. */
  stop(reason: BosnError): Promise<void>;
}

export interface Rate {
  readonly bytesPerMs: number;
  /** Of one core. */
  readonly cpuShare: number;
}

export interface Suspect<W = Writer> {
  readonly writer: W;
  /** Undefined if it cannot be measured. */
  readonly rate?: Rate;
  readonly frozen: boolean;
}

/** Rates are averaged over about this long. */
export const WINDOW_MS = 3 * SECOND;
const BUSY_CPU_SHARE = 0.02;
/** Bursts and caches make the counters rough, so a small share of the disk's loss counts as evidence. */
const EVIDENT_SHARE = 1 / 8;

export function seemsActive(rate: Rate | undefined, lostPerMs: number): boolean {
  return !rate || rate.bytesPerMs >= EVIDENT_SHARE * lostPerMs || rate.cpuShare >= BUSY_CPU_SHARE;
}

/**
 * The one to stop, of `suspects` from oldest to newest. Undefined if it is something that bosn does not run.
 * `stillFalling` says that free space went on falling while the frozen ones stood still.
 */
export function chooseWriter<W>(
  suspects: readonly Suspect<W>[],
  lostPerMs: number,
  stillFalling: boolean,
): W | undefined {
  const unmeasured = suspects.findLast(({ rate, frozen }) => !rate && !frozen);
  const [fastest] = suspects.filter(({ frozen }) => !(frozen && stillFalling && unmeasured))
    .toSorted((a, b) => (b.rate?.bytesPerMs ?? 0) - (a.rate?.bytesPerMs ?? 0));
  const needed = (unmeasured ? 1 / 2 : EVIDENT_SHARE) * lostPerMs;
  if (fastest?.rate && fastest.rate.bytesPerMs > needed) return fastest.writer;
  if (unmeasured || stillFalling) return unmeasured?.writer;
  // No counter shows preallocation or empty files.
  return suspects.findLast(({ frozen, rate }) => frozen && seemsActive(rate, lostPerMs))?.writer;
}

type Sample = Activity & { readonly at: number };

/** Turns the writers' counters into rates. */
export class WriteMeter {
  #samples = new Map<unknown, Sample[]>();

  /** Undefined until it has been sampled. */
  rateOf({ key }: Writer): Rate | undefined {
    const samples = this.#samples.get(key) ?? [];
    const first = samples[0];
    const last = samples.at(-1);
    if (!first || !last) return undefined;
    const ms = Math.max(1, last.at - first.at);
    const bytes = Math.max(0, last.writtenBytes - first.writtenBytes, last.cachedBytes - first.cachedBytes);
    return { bytesPerMs: bytes / ms, cpuShare: (last.cpuMs - first.cpuMs) / ms };
  }

  async sample(writers: readonly Writer[], now: () => number): Promise<void> {
    await Promise.allSettled(writers.map(async ({ key, startedAt, activity }) => {
      const read = await activity?.();
      if (!read) return;
      const at = now();
      const earlier = this.#samples.get(key) ?? [{ at: startedAt, writtenBytes: 0, cachedBytes: 0, cpuMs: 0 }];
      const recent = earlier.filter((sample) => at - sample.at <= WINDOW_MS);
      this.#samples.set(key, [...recent.length > 0 ? recent : earlier.slice(-1), { ...read, at }]);
    }));
  }

  keepOnly(writers: readonly Writer[]): void {
    const keys = new Set(writers.map(({ key }) => key));
    this.#samples = new Map([...this.#samples].filter(([key]) => keys.has(key)));
  }
}
