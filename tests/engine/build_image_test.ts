// Builds and pulls share each engine and its registry, which take longer to start than the cases take to run.
import assert from "node:assert/strict";
import { BosnError } from "../../src/base/errors.ts";
import { randomHex } from "../../src/base/text.ts";
import { contextTar } from "../../src/sandbox/build/context_tar.ts";
import type { BuildInputs } from "../../src/sandbox/digest/inputs.ts";
import { EngineApi } from "../../src/engine/api.ts";
import { buildImage, type BuildRequest } from "../../src/engine/build.ts";
import type { BuildEvent } from "../../src/engine/build_event.ts";
import { listCacheRecords } from "../../src/engine/buildkit/cache_records.ts";
import { pullImage } from "../../src/engine/pull/pull.ts";
import { currentHost } from "../../src/base/platform/host.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { inputsOf } from "../support/build_inputs.ts";
import { testsSharing } from "../support/declare.ts";
import { ENGINE_KINDS, ON_PODMAN, type PrivateEngine, startPrivateEngine } from "../support/engine.ts";
import { IDENTITY_TOKEN, type ImageRegistry, LOGIN, startImageRegistry } from "../support/image_registry.ts";

const LIMIT_MS = 60_000;

async function harness(engine: PrivateEngine, registry: ImageRegistry) {
  const api = await EngineApi.negotiate({ transport: "unix", path: engine.socketPath }, LIMIT_MS);
  const hostWith = async (config?: unknown) => ({
    ...currentHost(),
    env: { DOCKER_CONFIG: await registry.dockerConfig(config) },
  });
  const [anonymous, loggedIn] = [await hostWith({}), await hostWith()];
  const events: BuildEvent[] = [];
  const common = () => {
    events.length = 0;
    return {
      host: anonymous,
      signal: AbortSignal.timeout(LIMIT_MS),
      onEvent: (event: BuildEvent) => events.push(event),
    };
  };
  return {
    api,
    engine,
    registry,
    hostWith,
    loggedIn,
    /** Those of the latest build or pull. */
    events,
    from: `FROM ${engine.baseImage}\n`,
    lines: () => events.flatMap((event) => event.type === "log" ? [event.text] : []),
    states: (name: RegExp) =>
      events.flatMap((event) => event.type === "step" && name.test(event.name) ? [event.state] : []),
    hasImage: async (name: string) =>
      (await api.call({ method: "GET", path: `/images/${name}/json`, tolerate: [404] })).status === 200,
    pull: (reference: string, host = anonymous) => pullImage(api, { ...common(), reference, host }),
    build: (inputs: BuildInputs, request: Partial<BuildRequest> = {}) =>
      buildImage(api, {
        ...common(),
        context: contextTar(inputs),
        tag: `built:${randomHex(4)}`,
        labels: {},
        buildArgs: {},
        buildId: `mark-${randomHex(4)}`,
        ...request,
      }),
  };
}

async function failure(work: Promise<unknown>, code: string) {
  const error = await work.then(() => assert.fail(`expected ${code}`), (error) => error);
  assert.ok(error instanceof BosnError, error);
  assert.equal(error.code, code, error.message);
  return error;
}

const cases: Record<string, (h: Awaited<ReturnType<typeof harness>>) => Promise<void>> = {
  async "an image holds the context and nothing else"({ api, build, engine, from, lines, states }) {
    const long = "長い名前".repeat(15);
    const inputs = inputsOf(
      `${from.trim()} AS wanted\nARG WORD\nCOPY . /c\n` +
        `RUN cd /c && find . -mindepth 1 | sort | xargs stat -c '%n %a %u' && cat link && printf $WORD\n` +
        `FROM wanted\nRUN false\n`,
      { "BZh": { text: "first\n", mode: 0o750 }, "empty/": "", "link": { link: long }, [long]: "linked\n" },
    );
    const request = { tag: "built:whole", target: "wanted", buildArgs: { WORD: "given" }, labels: { owner: "é 1" } };
    const { imageId } = await build(inputs, { ...request, buildId: "first-mark" });
    assert.deepEqual(lines(), ["./BZh 750 0", "./empty 755 0", "./link 777 0", `./${long} 644 0`, "linked", "given"]);
    assert.deepEqual(states(/RUN/), ["started", "done"]);
    const facts = await engine.docker(["inspect", "--format={{.Id}} {{.Config.Labels.owner}}", "built:whole"]);
    assert.equal(facts.stdout.trim(), `${imageId} é 1`);
    assert.match(JSON.stringify(await listCacheRecords(api)), /first-mark\/context/);

    assert.deepEqual(await build(inputs, request), { imageId });
    assert.deepEqual(states(/RUN/), ["cached"]);
  },

  async "an edit that keeps size and mtime is built, and is newer than a cache mount"({ build, from, lines }) {
    const step = "RUN --mount=type=cache,target=/o [ /o/f -nt /f ] || cp /f /o/f; cat /o/f";
    for (const word of ["one", "two"]) {
      const inputs = inputsOf(`${from}COPY f /\n${step}\n`, { f: word });
      Deno.utimeSync(`${inputs.contextPath}/f`, 1e9, 1e9);
      await build(inputs);
      assert.deepEqual(lines(), [word]);
    }
  },

  async "an empty context is empty"({ build, engine, lines }) {
    await build(inputsOf(`FROM ${engine.baseImage}\nRUN --mount=target=/c echo "[$(ls -A /c)]"\n`));
    assert.deepEqual(lines(), ["[]"]);
  },

  async "a file that changes after hashing gives no image"({ build, hasImage }) {
    const inputs = inputsOf("FROM scratch\nCOPY . /\n", { a: "x".repeat(2 ** 20), z: "old" });
    Deno.writeTextFileSync(`${inputs.contextPath}/z`, "new");
    await failure(build(inputs, { tag: "built:changed" }), "context.changed");
    assert.equal(await hasImage("built:changed"), false);
  },

  async "a failure ends with the step and its last lines"({ build, from }) {
    const { message } = await failure(
      build(inputsOf(`${from}RUN seq 30; printf '\\033]0;x'; exit 3\n`)),
      "build.failed",
    );
    assert.match(message, /exit code: 3\n {2}\[2\/2\] RUN seq 30.*\n {4}22\n(.*\n){8} {4}\\x1b\]0;x$/);
  },

  async "a broken Dockerfile fails the build, however long it is"({ build, from }) {
    const padding = "# a comment\n".repeat(10_000);
    const short = await failure(build(inputsOf(`${from}FORM é\n`)), "build.failed");
    assert.match(short.message, /line 2: unknown instruction: FORM/);
    await failure(build(inputsOf(`${from}FORM é\n${padding}`)), "build.failed");
    const long = await failure(build(inputsOf(`${from}COPY absent /\n${padding}`)), "build.failed");
    assert.match(long.message, /COPY absent \/$/);
  },

  async "aborting stops the running step"({ build, from }) {
    const [stop, reason, seconds] = [new AbortController(), new Error("enough"), `9${Date.now() % 1e6}`];
    const onEvent = (event: BuildEvent) => event.type === "log" && stop.abort(reason);
    const building = build(inputsOf(`${from}RUN echo go; sleep ${seconds}\n`), { signal: stop.signal, onEvent });
    await assert.rejects(building, (error) => error === reason);
    await waitFor("the step to end", () => !isRunning(seconds), 10_000);
  },

  async "pulls find their login"({ events, hasImage, hostWith, loggedIn, pull, registry, states }) {
    await registry.publish("public/base:latest");
    await registry.publish("public/base:other");
    await registry.publish("team/base:1");
    await pull(`${registry.token}/public/base`, await hostWith({ credsStore: "absent" }));
    assert.deepEqual(states(/^pull /), ["started", "done"]);
    assert.equal(await hasImage(`${registry.token}/public/base:latest`), true);
    assert.equal(await hasImage(`${registry.token}/public/base:other`), false);
    await pull(
      `${registry.token}/team/base:1`,
      await hostWith({ auths: { [registry.token]: { identitytoken: IDENTITY_TOKEN } } }),
    );
    await pull(`${registry.token}/team/base:1`, loggedIn);
    await pull(`${registry.password}/team/base:1`, loggedIn);
    assert.doesNotMatch(JSON.stringify(events), /s3cret/);
  },

  async "a failed pull says why"({ hostWith, loggedIn, pull, registry }) {
    const auth = btoa(`${LOGIN.username}:s3cret-but-wrong`);
    for (const address of [registry.password, registry.token]) {
      const image = `${address}/team/base:1`;
      assert.match((await failure(pull(image), "image.denied")).next, new RegExp(`docker login ${address}`));
      const wrong = await failure(pull(image, await hostWith({ auths: { [address]: { auth } } })), "image.denied");
      assert.doesNotMatch(wrong.message, /s3cret/);
      await failure(pull(image, await hostWith({ credsStore: "absent" })), "image.credentials");
      await failure(pull(`${address}/team/forbidden:1`, loggedIn), "image.not_found");
    }
    await failure(pull("127.0.0.1:9/nobody/listens"), "image.pull_failed");
  },

  async "a build uses the pulled images, though their tags have moved"(
    { build, engine, lines, loggedIn, pull, registry },
  ) {
    const images = [
      `${registry.token}/public/base`,
      `${registry.token}/team/base:1`,
      `${registry.password}/team/base:1`,
    ];
    for (const name of ["public/base:latest", "team/base:1"]) await registry.publish(name);
    for (const image of images) await pull(image, loggedIn);
    await build(inputsOf(`FROM ${engine.baseImage}\nCOPY f /moved\n`, { f: "" }), { tag: "built:moved" });
    await registry.publish("public/base:latest", "built:moved");
    await registry.publish("team/base:1", "built:moved");
    const mounts = images.map((image, index) => `--mount=from=${image},target=/${index}`).join(" ");
    const inputs = inputsOf(`FROM ${images[0]}\nRUN ${mounts} echo $(ls /moved /*/moved 2>/dev/null | wc -l)\n`);
    await build(inputs, { host: loggedIn });
    assert.deepEqual(lines(), ["0"]);
    for (const image of images) await pull(image, loggedIn);
    await build(inputs, { host: loggedIn });
    assert.deepEqual(lines(), ["4"]);
  },

  async "a syntax line starts the local frontend"({ build, from, loggedIn, pull, registry }) {
    // Stand-ins, known by their exit codes. Only the second declares that it takes inputs, as the real one does.
    await build(inputsOf(`${from}ENTRYPOINT ["sh", "-c", "exit 41"]\n`), { tag: `${registry.open}/never/pushed` });
    await registry.publish("team/frontend:1", `${registry.open}/never/pushed`);
    const pulled = `${registry.token}/team/frontend:1`;
    await pull(pulled, loggedIn);
    const labels = { "moby.buildkit.frontend.caps": "moby.buildkit.frontend.inputs" };
    await build(inputsOf(`${from}ENTRYPOINT ["sh", "-c", "exit 42"]\n`), {
      tag: `${registry.open}/never/pushed`,
      labels,
    });
    await registry.publish("team/frontend:1", `${registry.open}/never/pushed`);

    for (const [frontend, exit] of [[pulled, 41], [`${registry.open}/never/pushed`, 42]]) {
      const building = build(inputsOf(`# syntax=${frontend}\n${from}`), { host: loggedIn });
      assert.match((await failure(building, "build.failed")).message, new RegExp(`exit code: ${exit}$`));
    }
  },

  // Last, because it takes the engine away.
  async "an engine that dies ends the build"({ build, engine, from }) {
    const onEvent = (event: BuildEvent) => event.type === "log" && Deno.kill(engine.pid, "SIGKILL");
    await failure(build(inputsOf(`${from}RUN echo go; sleep 30\n`), { onEvent }), "engine.unreachable");
  },
};

function isRunning(word: string) {
  return [...Deno.readDirSync("/proc")].some(({ name }) => {
    try {
      return /^\d+$/.test(name) && Deno.readTextFileSync(`/proc/${name}/cmdline`).includes(word);
    } catch {
      return false;
    }
  });
}

for (const kind of ON_PODMAN ? ["classic"] as const : ENGINE_KINDS) {
  const test = testsSharing(async (held) => {
    const engine = held.use(await startPrivateEngine({ kind }));
    return await harness(engine, held.use(await startImageRegistry(engine)));
  }, { isRepeat: !ON_PODMAN && kind !== ENGINE_KINDS[0] });
  for (const [title, play] of Object.entries(cases)) test(`${title} (engine: ${kind})`, play);
}
