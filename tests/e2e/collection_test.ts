import assert from "node:assert/strict";
import { sharedEngine } from "../support/engine.ts";
import { answerJson, startEngineFront } from "../support/engine_front.ts";
import { bystander, FULL_STACK, LABEL, Project, waitFor } from "../support/project.ts";

const NOW = "0.001";

async function reasons(project: Project, ...flags: string[]): Promise<Record<string, string>> {
  const { decisions } = await project.json(["status", ...flags]);
  const short = ({ kind, name }) => kind === "volume" ? name.split("-").at(-1) : kind;
  return Object.fromEntries(
    decisions.filter(({ kind }) => kind !== "build-cache").map((decision) => [short(decision), decision.reason]),
  );
}

Deno.test("after done, only machine volumes remain, and nothing of anyone else's is touched", async () => {
  await using project = await Project.create({
    ...FULL_STACK,
    Dockerfile: `${FULL_STACK.Dockerfile}VOLUME /anonymous\n`,
  });
  await project.sh("true");
  project.write({ version: "two\n" });
  await project.sh("true");
  const { containers: [sandbox], volumes } = await project.everything();
  const mounted = await project.docker("inspect", "--format={{range .Mounts}}{{.Name}} {{end}}", sandbox);
  const anonymous = /[0-9a-f]{64}/.exec(mounted)![0];

  const { family, workspace, registryId, engine: { baseImage } } = project;
  const labels = (kind: string, registry: string) =>
    Object.entries({
      registry,
      kind,
      stack: "app",
      generation: "sha256:0",
      scope: "stack",
      workspace,
      created: "2020-01-01T00:00:00Z",
    })
      .map(([key, value]) => `--label=${LABEL}.${key}=${value}`);
  const volume = (name: string, flags: string[]) =>
    bystander(project, "volume", name, ["volume", "create", ...flags, name]);
  const other = crypto.randomUUID();
  await using foreign = await volume(`${family}-foreign`, labels("volume", other));
  await using partial = await volume(`${family}-partial`, labels("volume", registryId).slice(0, -1));
  await using lookalike = await volume(`${volumes.at(-1)}-mine`, []);
  // Both carry a full set of our labels, as anything made from our objects does.
  await using heir = await bystander(project, "container", family, [
    "create",
    "--name",
    family,
    ...labels("container", registryId),
    baseImage,
    "true",
  ]);
  await using image = await bystander(project, "image", `${family}:mine`, ["commit", family, `${family}:mine`]);

  const status = await project.json(["status"]);
  assert.ok(status.foreign_registries.includes(other) && status.engine.foreign >= 1 && status.engine.unlabeled >= 4);
  assert.match(await project.ok(["why", foreign.name]), /foreign/);
  await project.ok(["done"]);
  assert.deepEqual((await project.json(["gc", "--apply"])).errors, []);
  const machine = `bosn-m-${family}-shared`;
  assert.deepEqual(await project.everything(), {
    containers: [heir.name],
    volumes: [machine, partial.name],
    images: [image.name],
  });
  assert.equal(await project.exists("volume", anonymous), false);
  assert.equal((await project.json(["why", sandbox])).reason, "workspace-done");

  await project.ok(["gc", "--apply", "--shared-cache-ceiling=1", "--resource-ceiling=1", `--warm-volume-ttl=${NOW}`]);
  for (const survivor of [foreign, partial, lookalike, heir, image]) await survivor.assertSurvives();
  await project.sh("true");
  assert.equal((await reasons(project)).cache, "warm");
});

Deno.test("each clock acts on its own kind, and gc's flags hold for one pass", async () => {
  await using project = await Project.create(FULL_STACK);
  await project.sh("true");
  const [oldOut] = await project.owned("volume");
  project.write({ version: "two\n" });
  await project.sh("true");
  await waitFor(
    "the pass after the build to take the old image",
    async () => (await project.owned("image")).length === 1,
  );
  const before = await project.everything();
  const [sandbox] = before.containers;
  const gc = (...flags: string[]) => project.json(["gc", "--build-cache=off", ...flags]);
  assert.deepEqual(await reasons(project), {
    container: "running",
    image: "warm",
    out: "warm",
    cache: "warm",
    shared: "machine-scope",
  });

  await project.ok(["__daemon", "--stop"]);
  const everything = { BOSN_CONTAINER_REMOVE: NOW, BOSN_MAINTENANCE_INTERVAL: "0.1" };
  const dry = await project.json(["gc", "--build-cache=off", `--warm-volume-ttl=${NOW}`], { env: everything });
  assert.deepEqual([dry.dry_run, dry.removed.length], [true, 4]);
  const { config } = await project.json(["status"]);
  assert.deepEqual([config.container_remove, config.warm_volume_ttl], [{ value: 86400, origin: "default" }, {
    value: 259200,
    origin: "default",
  }]);
  assert.deepEqual((await gc("--apply")).removed, []);
  assert.deepEqual(await project.everything(), before);

  assert.deepEqual((await gc("--apply", `--superseded-cap=${NOW}`)).removed, [oldOut]);
  assert.deepEqual((await gc(`--container-idle-stop=${NOW}`)).would_stop, [sandbox]);
  assert.deepEqual((await gc("--apply", `--container-idle-stop=${NOW}`)).stopped, [sandbox]);
  assert.equal(await project.docker("inspect", "--format={{.State.Running}}", sandbox), "false");
  assert.equal((await reasons(project, `--warm-volume-ttl=${NOW}`)).cache, "in-use");
  assert.deepEqual((await gc("--apply", `--container-remove=${NOW}`)).removed, [sandbox]);
  assert.equal((await gc("--apply", `--warm-volume-ttl=${NOW}`)).removed.length, 2);
  assert.deepEqual(await reasons(project), { image: "warm", shared: "machine-scope" });
});

Deno.test("what is in use stays, whoever uses it", async () => {
  await using project = await Project.create(FULL_STACK);
  const harshest = ["gc", "--apply", "--resource-ceiling=1", "--shared-cache-ceiling=1", `--container-remove=${NOW}`];
  // Only root can see that an empty volume takes room.
  await project.sh("echo bytes >/bosn/shared/file");
  const command = await project.holdSandbox();
  const all = await project.everything();

  // A lease outranks done and pressure.
  await project.ok(["done"]);
  await project.ok(harshest);
  assert.deepEqual(await project.everything(), all);
  assert.deepEqual(new Set(Object.values(await reasons(project))), new Set(["leased"]));
  assert.match(await project.ok(["why", all.volumes[0]]), new RegExp(`leased by .*PID ${command.child.pid}`));
  assert.equal((await command.end()).code, 0);

  // So does a docker exec in the sandbox.
  const exec = project.engine.docker([
    "exec",
    all.containers[0],
    "sh",
    "-c",
    "touch /repo/in; until [ -e /repo/out ]; do sleep 0.05; done",
  ]);
  await waitFor("the exec", () => Deno.stat(project.path("in")).catch(() => undefined));
  await project.ok(harshest);
  assert.deepEqual(await project.everything(), all);
  project.write({ out: "" });
  await exec;

  // Someone's stopped container keeps what it uses, until the container goes.
  {
    const [volume] = all.volumes;
    {
      await using _user = await bystander(project, "container", project.family, [
        "create",
        "--name",
        project.family,
        "-v",
        `${volume}:/v`,
        all.images[0],
        "true",
      ]);
      assert.deepEqual((await project.json(harshest)).errors, []);
      assert.deepEqual(await project.everything(), {
        containers: [project.family],
        volumes: [volume],
        images: all.images,
      });
    }
    const tag = `${project.family}:kept`;
    await using tagged = await bystander(project, "image", tag, ["tag", all.images[0], tag]);
    await project.ok(harshest);
    assert.deepEqual(await project.everything(), { containers: [], volumes: [], images: [tag] });
    await tagged.assertSurvives();
  }
});

Deno.test("workspaces share an image until the last is done, and a deleted one is noticed unasked", async () => {
  await using project = await Project.create(FULL_STACK);
  project.write(FULL_STACK, "../second");
  await project.sh("echo from-first >/bosn/shared/file");
  assert.equal(await project.sh("cat /bosn/shared/file", { cwd: "../second" }), "from-first");
  assert.equal((await project.json(["jobs"])).length, 1);
  await project.ok(["done"]);
  const { containers, volumes, images } = await project.everything();
  assert.deepEqual([containers.length, volumes.length, images.length], [1, 3, 1]);

  Deno.removeSync(project.path("../second"), { recursive: true });
  project.policy('[policy]\nmaintenance_interval = "1s"\nfree_space_floor = 0');
  await waitFor("the tick to take its sandbox", async () => (await project.owned("container")).length === 0);
  assert.equal((await project.json(["why", containers[0]])).reason, "workspace-gone");
  assert.deepEqual(await project.everything(), { containers: [], volumes, images });
  await project.ok(["done", "--manifest", "../second"]);
  assert.deepEqual(await project.everything(), {
    containers: [],
    volumes: [`bosn-m-${project.family}-shared`],
    images: [],
  });
});

Deno.test("a ceiling evicts the least recently used, and stops when it is met", async () => {
  await using project = await Project.create({});
  const manifest =
    'image = "$BASE"\nfamily = "$FAMILY"\nvolumes.cache.scope = "stack"\nvolumes.shared.scope = "machine"';
  const caches: string[] = [];
  for (const name of ["a", "b", "c", "d"]) {
    project.write({ "bosn.toml": manifest }, name);
    await project.sh("head -c 4000000 /dev/zero | tee /bosn/cache/f >/bosn/shared/f", { cwd: name });
    caches.push(
      (await project.owned("volume")).find((volume) => volume.endsWith("cache") && !caches.includes(volume))!,
    );
  }
  await project.sh("true", { cwd: "a" });
  const left = async () => {
    const volumes = await project.owned("volume");
    return caches.flatMap((volume, index) => volumes.includes(volume) ? ["abcd"[index]] : []).join("") +
      (volumes[0]?.endsWith("shared") ? "+" : "");
  };

  const dry = await project.json(["gc", "--free=3MB"]);
  assert.deepEqual(dry.removed.filter((name) => caches.includes(name)), [caches[1]]);
  assert.equal(await left(), "abcd+");
  await project.ok(["gc", "--apply", "--shared-cache-ceiling=18MB"]);
  assert.equal(await left(), "acd+");
  await project.ok(["gc", "--apply", "--resource-ceiling=5"]);
  assert.equal(await left(), "ad+");
  assert.equal((await project.json(["why", caches[2]])).reason, "pressure");

  // No eviction could reach this floor, so none is made.
  const hopeless = await project.json(["gc", "--apply", "--free-space-floor=1000TiB"]);
  assert.match(hopeless.advisories[0], /other data fills/);
  assert.equal(await left(), "ad+");
  await project.ok(["gc", "--apply", "--free=3MB"]);
  assert.equal(await left(), "a+");
  await project.ok(["gc", "--apply", "--shared-cache-ceiling=5MB"]);
  assert.equal(await left(), "+");
  await project.ok(["gc", "--apply", "--shared-cache-ceiling=1MB"]);
  assert.equal(await left(), "");
});

Deno.test("a pinned volume outlives pressure and done, until its pin ends", async () => {
  const manifest = (pinned: boolean) => ({
    "bosn.toml": `image = "$BASE"\nvolumes.db = { scope = "stack", pinned = ${pinned} }`,
  });
  await using project = await Project.create(manifest(true));
  const squeeze = () =>
    project.ok([
      "gc",
      "--apply",
      "--shared-cache-ceiling=1",
      "--free-space-reserve=1000TiB",
      `--warm-volume-ttl=${NOW}`,
    ]);
  await project.sh("echo rows >/bosn/db/file");
  const [marker, volume] = await project.owned("volume");
  assert.deepEqual((await project.json(["done"])).pinned, [volume]);
  await squeeze();
  await project.docker("volume", "rm", marker);
  await squeeze();
  assert.equal(await project.sh("cat /bosn/db/file"), "rows");
  await project.ok(["done", "--pinned"]);
  assert.deepEqual(await project.owned("volume"), []);

  await project.sh("echo rows >/bosn/db/file");
  project.write(manifest(false));
  assert.equal(await project.sh("cat /bosn/db/file"), "rows");
  await squeeze();
  assert.deepEqual(await project.owned("volume"), []);
});

Deno.test("a measurement that fails for a moment is tried again, and one that keeps failing stops no pass", async () => {
  let failures = 0;
  await using front = await startEngineFront(await sharedEngine(), (call, answer) => {
    const fails = call.url!.includes("size=1") && failures-- > 0;
    return fails && answerJson(answer, 500, { message: "layer sha256:0 was not found (corruption?)" });
  });
  await using project = await Project.create({ "bosn.toml": 'image = "$BASE"\nvolumes.cache.scope = "stack"' });
  project.env.DOCKER_HOST = front.host;
  await project.sh("head -c 3000000 /dev/zero >/bosn/cache/f");
  failures = 2;
  assert.deepEqual((await project.json(["gc", "--apply"])).errors, []);
  assert.ok(failures < 0 && (await project.json(["status"])).managed_bytes >= 3000000);

  failures = Infinity;
  await project.sh("true");
  const { removed, message } = await project.fails("gc.failed", ["gc", "--apply", `--container-remove=${NOW}`]);
  failures = 0;
  assert.match(message, /measuring: .*corruption/);
  assert.equal(removed.length, 1);
});

Deno.test("status explains itself on one screen, as a chart and as metrics", async () => {
  await using project = await Project.create(FULL_STACK, { name: 'odd "\x1b[31m name' });
  assert.deepEqual((({ registered, storage }) => ({ registered, storage }))(await project.json(["status"])), {
    registered: 0,
    storage: "not initialized",
  });
  await project.sh("head -c 3000000 /dev/zero >/bosn/cache/f");
  await project.ok(["gc", "--apply"]);
  const text = await project.ok(["status"]);
  assert.ok(text.split("\n").length <= 24 && !text.includes("\x1b"), text);
  for (
    const part of [
      /^Disk +Fine/,
      /\nbosn +[23]\.?\d? MiB of 100 GiB, /,
      /\nStaying .*running/,
      /in 3 d +volume cache/,
      /\nThe engine stores [^]*░ {2}not bosn's/,
      /\nPolicy +free_space_floor 0 B, [^]*min_free_gb 0\s+\(\S*policy.toml\)/,
    ]
  ) assert.match(text, part);
  assert.match(await project.ok(["status", "--history"]), /MiB │.*[▁-█]/);

  const metrics = await project.ok(["status", "--prometheus"]);
  for (const line of metrics.trim().split("\n")) {
    assert.match(line, /^(# (HELP|TYPE) bosn_\w+ .+|bosn_\w+(\{(\w+="([^"\\]|\\["\\n])*",?)+\})? [\d.]+)$/);
  }
  assert.equal(Number(/^bosn_managed_bytes (\d+)/m.exec(metrics)![1]), (await project.json(["status"])).managed_bytes);
  assert.match(metrics, /^bosn_last_pass_success 1\n[^]*^bosn_errors_total 0\n/m);
  assert.match((await project.fails("object.unknown", ["why", "cache"])).next, /bosn-s-app-/);

  const { containers, volumes } = await project.everything();
  const all = await project.ok(["status", "--all"]);
  for (const name of [...containers, ...volumes]) assert.ok(all.includes(name), `${name} is not in\n${all}`);
  await project.ok(["done"]);
  assert.match(await project.ok(["status", "--prometheus"]), /^bosn_evictions_total\{reason="workspace-done"\} [1-9]/m);
});

Deno.test("why takes any name that Docker shows", async () => {
  await using project = await Project.create({ "Dockerfile": "FROM $BASE\nLABEL for=$FAMILY\n" });
  const name = project.family;
  const web = { build: ".", command: "true", network_mode: "none", volumes: ["data:/data"] };
  project.write({ "compose.yaml": JSON.stringify({ name, services: { web }, volumes: { data: {} } }) });
  await project.ok(["docker", "compose", "create"]);
  const shortId = async (kind: string, of: string) =>
    (await project.docker(kind, "inspect", "--format={{.Id}}", of)).replace("sha256:", "").slice(0, 12);
  const names = {
    image: [`${name}-web:latest`, `${name}-web`, await shortId("image", `${name}-web`)],
    container: [`${name}-web-1`, await shortId("container", `${name}-web-1`)],
    volume: [`${name}_data`],
  };
  for (const [kind, spellings] of Object.entries(names)) {
    for (const one of spellings) assert.equal((await project.json(["why", one])).kind, kind, one);
  }
  assert.match(await project.ok(["why", name]), new RegExp(`is a project with[^]*kept data +volume ${name}_data`));
});
