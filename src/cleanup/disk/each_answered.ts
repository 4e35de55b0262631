import { hasCode } from "../../base/errors.ts";

const CALLS_AT_ONCE = 4;

/** An object that the engine refuses to describe stays unknown, and the rest are still measured. */
export async function eachAnswered<T>(items: readonly T[], ask: (item: T) => Promise<void>): Promise<void> {
  const queue = items.values();
  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, async () => {
    for (const item of queue) {
      await ask(item).catch((error: unknown) => {
        if (!hasCode(error, "engine.refused") && !(error instanceof DOMException)) throw error;
      });
    }
  }));
}
