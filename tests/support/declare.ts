// Ways to declare a test, beyond `Deno.test`.
import { composeProject } from "./database.ts";
import { dockerOnly, type PrivateEngine } from "./engine.ts";
import type { Project } from "./project.ts";

/** Whether TEST_THOROUGH asks for every seed, round and repeat. */
export const THOROUGH = Deno.env.get("TEST_THOROUGH") === "1";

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
    await using _old = held;
    [held, setup] = [new AsyncDisposableStack(), undefined];
  };
  Deno.test.afterAll(discard);
  return (name: string, play: (setup: Setup) => unknown, conditions: Conditions = {}) =>
    testIf({ ...common, ...conditions }, name, async () => {
      await using cleanup = new AsyncDisposableStack();
      let keep = false;
      cleanup.defer(() => keep ? undefined : discard());
      await play(setup ??= await setUp(held));
      keep = !THOROUGH;
    });
}
