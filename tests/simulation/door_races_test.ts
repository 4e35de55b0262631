// Docker clients that meet a collection, a prune or each other at the door.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import type { DockerClient } from "./docker_clients.ts";
import { PACKAGES_VOLUME } from "./model_objects.ts";
import { stage } from "./stage.ts";
import { CLIENTS_TAG } from "./world.ts";

const WITH_DB = { Binds: ["db:/data"] };
const WITH_PACKAGES = { Binds: [`${PACKAGES_VOLUME}:/app/node_modules`] };

/** Leaves a volume that is a cache, since only a worktree has had it, and only as `node_modules`. */
async function installPackages(docker: DockerClient) {
  await docker.create("installer", WITH_PACKAGES);
  await docker.call("DELETE /containers/installer?v=1");
}

for (const [who, kept] of [["worktree", false], ["workspace", true]] as const) {
  const where = kept ? "the main checkout" : "its worktree";

  Deno.test(`a container that ${where} starts between the plan and its removal stays`, async () => {
    using it = await stage();
    await it.docker(it.worktree, (docker) => docker.create("web", WITH_DB));
    const before = [...it.world.engine.things];
    it.daemon.done(it.worktree, false);
    const planned = it.holdAt("planned");
    await it.passAfter(30 * DAY);
    await it.docker(it[who], (docker) => docker.start("web"));
    // Otherwise its running would save it, whatever bosn had recorded.
    it.world.engine.stop("web");
    await planned();
    assert.deepEqual(before.filter((thing) => !it.world.engine.things.has(thing)), []);
  });

  Deno.test(`a volume that ${where} is about to mount stays, though its removal was planned`, async () => {
    using it = await stage();
    const { engine } = it.world;
    await it.docker(it.worktree, (docker) => docker.createVolume("db"));
    const volume = engine.find("volume", "db");
    it.daemon.done(it.worktree, false);
    const planned = it.holdAt("planned");
    await it.passAfter(30 * DAY);
    const inspected = it.holdAnswer(it.daemon.parts.engine.objects, "volume");
    await it.docker(it[who], (docker) => docker.create("web", WITH_DB));
    await planned();
    await inspected();
    assert.equal(engine.find("container", "web")?.mounts?.[0], volume);

    await it.docker(it[who], (docker) => docker.call("DELETE /containers/web?v=1"));
    it.daemon.done(it.worktree, false);
    await it.passAfter(30 * DAY);
    assert.equal(engine.find("volume", "db"), kept ? volume : undefined);
  });
}

Deno.test("a create that arrives while its volume is being removed waits, and gets a new one", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.docker(it.worktree, (docker) => docker.createVolume("db"));
  const old = engine.find("volume", "db");
  it.daemon.done(it.worktree, false);
  const condemned = it.holdAt("condemned");
  await it.passAfter(30 * DAY);
  await it.docker(it.workspace, (docker) => docker.create("web", WITH_DB));
  assert.equal(engine.find("container", "web"), undefined);
  await condemned();
  const volume = engine.find("container", "web")?.mounts?.[0];
  assert.ok(volume && volume !== old);
  await it.docker(it.workspace, (docker) => docker.call("DELETE /containers/web"));
  await it.passAfter(30 * DAY);
  assert.equal(engine.find("volume", "db"), volume);
});

Deno.test("a client is not given a volume whose removal failed halfway", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.docker(it.worktree, (docker) => docker.createVolume("db"));
  const old = engine.find("volume", "db")!;
  it.daemon.done(it.worktree, false);
  it.holdAt("condemned");
  await it.passAfter(30 * DAY);
  it.world.damage(old);
  await it.crashDuring(() => {}, 0);
  await it.docker(it.worktree, (docker) => docker.create("web", WITH_DB));
  assert.ok(engine.find("container", "web") && !engine.things.has(old));
});

Deno.test("a service that is started behind the door after the plan is not stopped", async () => {
  using it = await stage();
  await it.docker(it.worktree, (docker) => docker.create("web"));
  it.world.deleteWorkspace(it.worktree);
  const planned = it.holdAt("planned");
  await it.passAfter(30 * DAY);
  it.world.engine.start("web");
  await planned();
  assert.equal(it.world.engine.find("container", "web")?.state, "running");
});

Deno.test("a prune during a create spares the cache that the create is about to mount", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.docker(it.worktree, installPackages);
  const volume = engine.find("volume", PACKAGES_VOLUME);
  const inspected = it.holdAnswer(it.daemon.parts.engine.objects, "volume");
  await it.docker(it.worktree, (docker) => docker.create("web", WITH_PACKAGES));
  await it.docker(it.worktree, (docker) => docker.prune("volume"));
  await inspected();
  assert.equal(engine.find("container", "web")?.mounts?.[0], volume);
});

Deno.test("a prune takes a worktree's own cache, and none of its data", async () => {
  using it = await stage();
  await it.docker(it.worktree, async (docker) => await docker.createVolume("db") && installPackages(docker));
  await it.docker(it.worktree, (docker) => docker.prune("volume"));
  assert.deepEqual(it.world.engine.all("volume").map(({ id }) => id), ["db"]);
});

Deno.test("a prune spares a cache that another worktree uses", async () => {
  using it = await stage();
  for (const at of [it.worktree, it.world.workspaces[2]!]) await it.docker(at, installPackages);
  for (const at of it.world.workspaces) await it.docker(at, (docker) => docker.prune("volume"));
  assert.deepEqual(it.world.engine.all("volume").map(({ id }) => id), [PACKAGES_VOLUME]);
});

Deno.test("a create that fails does not take back a volume that another client made first", async () => {
  using it = await stage();
  await it.docker(it.worktree, (docker) => docker.create("web"));
  const foundMissing = it.holdAnswer(it.daemon.parts.engine.objects, "volume");
  await it.docker(it.worktree, (docker) => docker.create("web", WITH_DB));
  await it.docker(it.workspace, (docker) => docker.createVolume("db"));
  await foundMissing();
  assert.ok(it.world.engine.find("volume", "db"));
});

Deno.test("a create that fails does not take back a volume that was restored with its labels meanwhile", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.docker(it.workspace, (docker) => docker.createVolume("db"));
  const { labels } = engine.find("volume", "db")!;
  await it.docker(it.workspace, (docker) => docker.call("DELETE /volumes/db"));
  await it.docker(it.worktree, (docker) => docker.create("web"));
  const { api } = it.daemon.parts.engine;
  const call = api.call.bind(api);
  let restored;
  api.call = (request) => {
    if (request.path === "/volumes/create") restored ??= engine.createVolume("user", "db", labels);
    return call(request);
  };
  await it.docker(it.worktree, (docker) => docker.create("web", WITH_DB));
  assert.ok(restored && engine.things.has(restored));
});

Deno.test("a volume that was restored with an earlier one's labels is not taken for the planned one", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.docker(it.workspace, (docker) => docker.createVolume("db"));
  const { labels } = engine.find("volume", "db")!;
  await it.docker(it.workspace, (docker) => docker.call("DELETE /volumes/db"));
  await it.docker(it.worktree, (docker) => docker.createVolume("db"));
  const planned = it.holdAt("planned");
  await it.passAfter(30 * DAY);
  engine.remove("volume", "db");
  engine.createVolume("user", "db", labels);
  await planned();
  assert.ok(engine.find("volume", "db"));
});

Deno.test("an anonymous volume that a client borrows stays its lender's", async () => {
  using it = await stage();
  const { engine } = it.world;
  const { id: imageId } = engine.build("user", CLIENTS_TAG, {}, 1);
  const { mounts } = engine.createContainer("user", { name: "theirs", imageId, labels: {}, mounts: [] })!;
  await it.docker(it.worktree, (docker) => docker.create("web", { VolumesFrom: ["theirs"] }));
  engine.remove("container", "theirs", false);
  it.daemon.done(it.worktree, false);
  await it.passAfter(30 * DAY);
  assert.deepEqual(engine.all("volume"), mounts);
});

Deno.test("a project that the main checkout has used stays whole, though a worktree makes it again", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.docker(it.worktree, (docker) => docker.composeUp("shop", "db"));
  await it.docker(it.workspace, (docker) => docker.composeUp("shop", "db"));
  await it.docker(
    it.worktree,
    (docker) => docker.composeDown("shop", false).then(() => docker.composeUp("shop", "db")),
  );
  it.daemon.done(it.worktree, false);
  await it.passAfter(30 * DAY);
  assert.equal(engine.find("container", "shop-db-1")?.state, "running");
  it.daemon.done(it.workspace, false);
  await it.passAfter(0);
  assert.deepEqual([...engine.things].filter(({ maker }) => maker === "client"), []);
});

Deno.test("an anonymous volume that the main checkout keeps does not go with the container that made it", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.docker(it.worktree, (docker) => docker.create("web"));
  const volume = engine.find("container", "web")!.mounts![0]!;
  await it.docker(it.workspace, (docker) => docker.create("worker", { VolumesFrom: ["web"] }));
  await it.docker(it.workspace, (docker) => docker.call("DELETE /containers/worker"));
  it.daemon.done(it.worktree, false);
  await it.passAfter(0);
  assert.deepEqual([engine.all("container"), engine.things.has(volume)], [[], true]);
});

Deno.test("a volume that the main checkout mounts before its create is recorded is kept", async () => {
  using it = await stage();
  const forwarded = it.holdAt("forwarded");
  await it.docker(it.worktree, (docker) => docker.createVolume("db"));
  await it.docker(it.workspace, (docker) => docker.create("web", WITH_DB));
  await forwarded();
  await it.docker(it.workspace, (docker) => docker.call("DELETE /containers/web"));
  it.daemon.done(it.worktree, false);
  await it.passAfter(0);
  assert.ok(it.world.engine.find("volume", "db"));
});
