// The door under Compose, buildx and the npm clients.
import assert from "node:assert/strict";
import { MIB } from "../../src/base/units.ts";
import { installPlugin, provideNpmClients } from "../../tools/engine/clients.ts";
import { testsSharing } from "../support/declare.ts";
import { collectUntil, contents, door } from "../support/door.ts";
import { dockerOnly, ON_PODMAN, startPrivateEngine, systemDf } from "../support/engine.ts";
import { Project } from "../support/project.ts";

const COMPOSE_PROJECT = {
  "compose.yaml": `
x-service: &service
  init: true
  command: sh -c "head -c 8000000 /dev/urandom >/scratch/fill; touch /ready; exec sleep 600"
  healthcheck: { test: [CMD, test, -f, /ready], interval: 200ms, retries: 100 }
services:
  db: { <<: *service, image: "$BASE", volumes: [data:/data, /scratch, shared:/shared] }
  web: { <<: *service, build: ., depends_on: { db: { condition: service_healthy } } }
  debug: { <<: *service, image: "$BASE", profiles: [debug] }
volumes:
  data:
  shared: { external: true }
`,
  "Dockerfile": "FROM $BASE\nRUN head -c 20000000 /dev/urandom >/layer\nCOPY compose.yaml /\nVOLUME /scratch\n",
};

/** Debian's Compose builds through buildx, and the newest is given the classic builder. */
const COMPOSES = [["Debian's Compose", {}], ["compose5", { DOCKER_BUILDKIT: "0" }]] as const;

const test = testsSharing(async (held) => {
  const engine = held.use(await startPrivateEngine({ kind: ON_PODMAN ? undefined : "classic", diskBytes: 512 * MIB }));
  await engine.docker(["volume", "create", "shared"]);
  await engine.docker(["build", "--tag=theirs:1", "-"], { stdin: `FROM ${engine.baseImage}\nRUN date >/theirs` });
  const theirCache = async () => (await systemDf(engine, "--verbose")).split("Build cache")[1] ?? "";
  const [untouched, cacheIds] = [await contents(engine), (await theirCache()).match(/^\w{12}(?= )/gm) ?? []];
  assert.ok(ON_PODMAN || cacheIds.length > 0);
  const usedBefore = await engine.usedBytes();
  const assertAsItWas = async () => {
    assert.deepEqual(await contents(engine), untouched);
    const left = await engine.usedBytes() - usedBefore;
    assert.ok(left < 2 * MIB, `${left} bytes are left`);
    const cache = await theirCache();
    assert.deepEqual(cacheIds.filter((id) => !cache.includes(id)), []);
  };
  return { engine, untouched, usedBefore, assertAsItWas };
});

for (const [compose, env] of COMPOSES) {
  test(`${compose}: up twice, then done`, async ({ engine, usedBefore, assertAsItWas }) => {
    await using project = await Project.create(COMPOSE_PROJECT, { engine });
    if (compose === "compose5") await installPlugin(compose, project.env.DOCKER_CONFIG);
    const up = async () => {
      await door(project, "compose up --detach --wait", { env });
      return await project.docker("ps", "--format={{.Names}} {{.ID}}");
    };
    const first = await up();
    assert.match(first, /^app-web-1 \w+\napp-db-1 \w+$/);
    assert.equal(await up(), first);
    assert.equal(await door(project, "compose exec -T web cat", { stdin: "piped" }), "piped");

    await project.ok(["gc", "--apply"]);
    const [counted, grown] = [(await project.json(["status"])).managed_bytes, await engine.usedBytes() - usedBefore];
    assert.ok(Math.abs(counted / grown - 1) < 0.15, `counted ${counted} of ${grown}`);
    assert.match(await project.ok(["done", "--data", "--no-trash"]), /app_data/);
    await project.ok(["gc", "--apply"]);
    await assertAsItWas();
  }, { notOnPodman: "its health checks need systemd" });
}

test("folders of one name get separate projects, and a deleted worktree's goes unasked", async ({ engine, untouched, assertAsItWas }) => {
  const files = {
    "compose.yaml":
      "services: {db: {image: '$BASE', stop_signal: KILL, tty: true, volumes: [data:/d]}}\nvolumes: {data: }",
  };
  await using project = await Project.create(files, { engine });
  await installPlugin("compose5", project.env.DOCKER_CONFIG);
  await project.addWorktrees("linked/app");
  const linked = { cwd: "../linked/app" };
  await door(project, "compose up -d", linked);
  await door(project, "compose up -d");
  await door(project, "compose -p chosen-app up -d", linked);
  assert.match(
    (await contents(engine)).containers.join(" "),
    /^(app-[0-9a-f]{8}-db-1 ?|app-db-1 ?){2}chosen-app-db-1$/,
  );

  await project.git("worktree", "remove", linked.cwd);
  await collectUntil(project, "the worktree's containers", async () => (await project.owned("container")).length < 2);
  const { containers, networks } = await contents(engine);
  assert.deepEqual([containers, networks], [["app-db-1"], ["app_default", ...untouched.networks]]);
  await project.ok(["gc", "--apply", "--warm-volume-ttl=0.001s"]);
  assert.deepEqual(await project.owned("volume"), ["app_data"]);
  await project.ok(["done", "--data", "--no-trash"]);
  await project.ok(["trash", "empty"]);
  await assertAsItWas();
});

test("buildx: images and their cache are attributed", async ({ engine, assertAsItWas }) => {
  await using project = await Project.create(COMPOSE_PROJECT, { engine });
  await door(project, "buildx build -t made:1 -t made:latest .");
  project.append("compose.yaml", "# edited\n");
  await door(project, "buildx build -t made:1 -t made:latest .");
  project.append("Dockerfile", "RUN head -c 9000000 /dev/urandom >/more\nRUN false\n");
  assert.equal((await project.bosn(["docker", "buildx", "build", "."])).code, 1);
  assert.match(await door(project, "image prune -f"), /^Deleted Images:\ndeleted: sha256:\w+\n\nTotal/);
  assert.ok(await project.exists("image", "made:1"));
  await project.ok(["done", "--data", "--no-trash"]);
  await project.ok(["gc", "--apply"]);
  await assertAsItWas();
}, { notOnPodman: "it has no BuildKit" });

test("dockerode and testcontainers work through the door, and leave nothing", async ({ engine, assertAsItWas }) => {
  await using project = await Project.create({ "suite.cjs": NODE_SUITE, "reaper/Dockerfile": REAPER }, { engine });
  const env = { NODE_PATH: await provideNpmClients(), RYUK_CONTAINER_IMAGE: "reaper:1" };
  const said = await project.ok(["wrap", "--done", "--", ...engine.inNetwork(["node", "suite.cjs"])], { env });
  // Podman takes the body of dockerode's attach for input, which the terminal echoes.
  const lines = said.trim().split("\n").filter((line) => !(ON_PODMAN && line.startsWith('{"stream"')));
  assert.deepEqual(lines, ["dockerode ran", "exit 5", "served", "executed"]);
  await assertAsItWas();
});

Deno.test(
  dockerOnly("it has no BuildKit", "the images that Compose builds and tags go with done on Docker 20.10", async () => {
    await using engine = await startPrivateEngine({ kind: "oldest" });
    const untouched = await contents(engine);
    const compose =
      "services: {web: {build: .}, api: {image: 'api:1', build: {context: ., tags: ['registry.test/api:2']}}}";
    await using project = await Project.create(
      { "compose.yaml": compose, "Dockerfile": "FROM $BASE\nRUN date >/built" },
      { engine },
    );
    await installPlugin("compose2", project.env.DOCKER_CONFIG);
    await door(project, "compose build", { env: { COMPOSE_BAKE: "false" } });
    assert.ok(await project.exists("image", "app-web") && await project.exists("image", "registry.test/api:2"));
    await project.ok(["done", "--data", "--no-trash"]);
    assert.deepEqual(await contents(engine), untouched);
  }),
);

/** Stands in for Testcontainers' reaper, which is in no registry here. It starts only if it was given a socket. */
const REAPER = `FROM $BASE
EXPOSE 8080
STOPSIGNAL KILL
CMD test -S /var/run/docker.sock && echo Started && exec nc -ll -p 8080 -e sh -c 'while read l; do echo ACK; done'
`;

const NODE_SUITE = `
const Docker = require("dockerode");
const { GenericContainer } = require("testcontainers");
(async () => {
  const docker = new Docker();
  const build = await docker.buildImage({ context: "reaper", src: ["Dockerfile"] }, { t: "reaper:1" });
  await new Promise((done) => docker.modem.followProgress(build, done));
  const output = new (require("stream").PassThrough)().on("data", (bytes) => console.log(String(bytes).trim()));
  const [{ StatusCode }] = await docker.run("$BASE", ["sh", "-c", "echo dockerode ran; exit 5"], output, { name: "left-behind", HostConfig: { Binds: ["left-behind:/v"] } });
  console.log("exit", StatusCode);

  const server = await new GenericContainer("$BASE").withExposedPorts(80)
    .withCopyContentToContainer([{ content: "served", target: "/tmp/index.html" }])
    .withCommand(["httpd", "-f", "-h", "/tmp"]).start();
  console.log(await (await fetch("http://127.0.0.1:" + server.getMappedPort(80))).text());
  console.log((await server.exec(["echo", "executed"])).output.trim());
  await server.stop();
  process.exit(0);
})();
`;
