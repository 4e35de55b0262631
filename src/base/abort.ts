// Helpers for ending work early: abort signals and time limits.
/** Calls `listener` when the signal aborts, at once if it has, until disposed. */
export function onAbort(signal: AbortSignal, listener: () => void): Disposable {
  if (signal.aborted) listener();
  signal.addEventListener("abort", listener);
  return { [Symbol.dispose]: () => signal.removeEventListener("abort", listener) };
}

/** Stops waiting when the signal aborts. The work itself goes on. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  const aborted = Promise.withResolvers<never>();
  using _ = onAbort(signal, () => aborted.reject(signal.reason));
  return await Promise.race([work, aborted.promise]);
}

/** Stops waiting after `ms` and throws what `late` makes. The work itself goes on. */
export async function within<T>(ms: number, work: Promise<T>, late: () => Error): Promise<T> {
  const expired = Promise.withResolvers<never>();
  // The first setTimeout of a process loads Node's timers, which takes a quarter of a warm command's time.
  using _ = onAbort(AbortSignal.timeout(ms), () => expired.reject(late()));
  return await Promise.race([work, expired.promise]);
}

/** As `Promise.all`, but nothing is still running when it throws. */
export async function allFinished<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return await Promise.all(work);
}
