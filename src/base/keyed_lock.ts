// One lock for each key, within this process.
/** Mutual exclusion per key within one process, in order of arrival. */
export class KeyedLock {
  readonly #tails = new Map<string, Promise<void>>();

  /** Undefined if the lock is held or waited for. */
  tryAcquire(key: string): Promise<Disposable> | undefined {
    return this.#tails.has(key) ? undefined : this.acquire(key);
  }

  async acquire(key: string): Promise<Disposable> {
    const previous = this.#tails.get(key);
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#tails.set(key, promise);
    await previous;
    return {
      [Symbol.dispose]: () => {
        if (this.#tails.get(key) === promise) this.#tails.delete(key);
        resolve();
      },
    };
  }
}
