// Ways to declare a test, beyond `Deno.test`.
import { THOROUGH } from "../../tools/thorough.ts";
import { composeProject } from "./database.ts";
import { dockerOnly, type PrivateEngine } from "./engine.ts";
import type { Project } from "./project.ts";

export { THOROUGH };

export interface Conditions {
  /** The reason why Podman cannot run the test. */
  readonly notOnPodman?: string;
  /** Another test covers the same behaviour, so only a thorough run includes this test. */
  readonly isRepeat?: boolean;
  readonly ignore?: boolean;
}

/** Declares a test. If a condition rules the test out, it is reported as ignored. */
export function testIf({ notOnPodman, isRepeat, ignore }: Conditions, name: string, fn: () => Promise<void>) {
  const test = notOnPodman ? dockerOnly(notOnPodman, name, fn) : { name, fn, ignore: false };
  if (isRepeat && !THOROUGH) Deno.test({ name: `${test.name} [only with TEST_THOROUGH=1]`, fn, ignore: true });
  else Deno.test({ ...test, ignore: test.ignore || ignore });
}

/** Returns a `test` function that gives each test a new Compose project with the given files. */
export function composeTests(provideEngine: () => Promise<PrivateEngine>) {
  return (
    name: string,
    files: Record<string, string>,
    play: (project: Project, engine: PrivateEngine) => Promise<void>,
  ) =>
    testIf({ notOnPodman: "Compose is not tested there" }, name, async () => {
      const engine = await provideEngine();
      await using project = await composeProject(engine, files);
      await play(project, engine);
    });
}

/**
 * Returns a `test` function whose tests share one costly setup. The first test that runs calls `setUp`, which must put
 * whatever needs disposal into `held`. A failure discards the setup, so the next test gets a new one.
 *
 * Each test must also pass alone. A thorough run checks this by discarding the setup after every test.
 */
export function testsSharing<Setup>(setUp: (held: AsyncDisposableStack) => Promise<Setup>, common: Conditions = {}) {
  let held = new AsyncDisposableStack();
  let setup: Setup | undefined;
  const discard = async () => {
    const old = held;
    [held, setup] = [new AsyncDisposableStack(), undefined];
    await old.disposeAsync();
  };
  Deno.test.afterAll(discard);
  return (name: string, play: (setup: Setup) => unknown, conditions: Conditions = {}) =>
    testIf({ ...common, ...conditions }, name, async () => {
      try {
        await play(setup ??= await setUp(held));
      } catch (error) {
        await discard().catch((cause) => Promise.reject(new SuppressedError(cause, error)));
        throw error;
      }
      if (THOROUGH) await discard();
    });
}
