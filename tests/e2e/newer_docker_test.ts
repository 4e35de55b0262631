// Docker 29 and Moby's main branch, as their changelog and source describe them, in front of a real Docker 28.
import assert from "node:assert/strict";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { EngineApi } from "../../src/engine/api.ts";
import { testsSharing } from "../support/declare.ts";
import { contents, door } from "../support/door.ts";
import { startPrivateEngine } from "../support/engine.ts";
import { answerJson, type Intercept, startEngineFront } from "../support/engine_front.ts";
import { startImageRegistry } from "../support/image_registry.ts";
import { Project } from "../support/project.ts";

const [OLDEST, NEWEST, NEWEST_OF_28] = [44, 56, 51];

const asDocker29: Intercept = (call, answer) => {
  const minor = Number(/^\/v1\.(\d+)\//.exec(call.url!)?.[1] ?? NEWEST);
  if (minor < OLDEST) return answerJson(answer, 400, { message: `client version 1.${minor} is too old` });
  if (minor > NEWEST_OF_28) call.url = call.url!.replace(/^\/v1\.\d+/, `/v1.${NEWEST_OF_28}`);
  const path = call.url!.replace(/^\/v1\.\d+|\?.*/g, "");
  if (path === "/_ping") return { headers: { "api-version": `1.${NEWEST}` } };
  if (path === "/info") return { reply: (info) => info.SecurityOptions.push("name=selinux") };
  if (/^\/containers\/\w+\/exec$/.test(path)) {
    return { request: (exec) => exec.Cmd.unshift("sh", "-c", 'umask 0; exec "$@"', "sh") };
  }
  // The size of an image comes to include its unpacked layers.
  if (/^\/images\/.+\/json$/.test(path)) return { reply: (image) => image.Size *= 2 };
  if (path === "/system/df" && minor >= 53) {
    return { reply: (usage) => ["Images", "Containers", "Volumes"].forEach((field) => delete usage[field]) };
  }
};

const test = testsSharing(async (held) => {
  const engine = held.use(await startPrivateEngine({ kind: "containerd", diskBytes: 300_000_000 }));
  const front = held.use(await startEngineFront(engine, asDocker29));
  const project = held.use(
    await Project.create({
      "bosn.toml": 'dockerfile = "Dockerfile"\nsetup = "touch set-up"',
      "Dockerfile": "FROM $BASE\nRUN touch /built",
    }, { engine }),
  );
  project.env.DOCKER_HOST = front.host;
  const doorSocket = async () =>
    (await project.ok(["wrap", "--", "printenv", "DOCKER_HOST"])).trim().replace("unix://", "");
  return { engine, front, project, doorSocket };
}, { notOnPodman: "it is not Docker" });

test("on a newer Docker, commands do not write files that anyone can change, and SELinux does not hide the worktree", async ({ project }) => {
  await project.sh("touch written");
  assert.deepEqual(["written", "set-up"].map((name) => Deno.statSync(project.path(name)).mode! & 0o777), [
    0o644,
    0o644,
  ]);
  assert.equal(
    await project.docker("inspect", "--format={{.HostConfig.SecurityOpt}}", ...await project.owned("container")),
    "[label=disable]",
  );
  const { engine: seen } = await project.json(["doctor"]);
  assert.deepEqual([seen.product, seen.store, seen.traits], ["Docker", "containerd", ["SELinux"]]);
  await project.ok(["done", "--data", "--no-trash"]);
});

test("on a newer Docker, a pulled image is counted at its real size, and only its inspection asks for a newer API", async ({ engine, front, project }) => {
  await using registry = await startImageRegistry(engine);
  await project.docker("run", "--name=source", engine.baseImage, "sh", "-c", "head -c 20000000 /dev/urandom >/big");
  await project.docker("commit", "source", "big");
  await registry.publish("public/big:1", "big");
  for (const args of [["rm", "source"], ["rmi", "big"]]) await project.docker(...args);
  await project.ok(["ensure", "--image", `${registry.open}/public/big:1`]);
  await project.ok(["gc", "--apply"]);
  const { bytes } = await project.json(["why", `${registry.open}/public/big:1`]);
  // The store has the layer twice, packed and unpacked.
  assert.ok(Math.abs(bytes / 40_000_000 - 1) < 0.1, `${bytes}`);
  const newer = front.calls.filter((call) => / \/v1\./.test(call) && !call.includes(` /v1.${OLDEST}/`));
  assert.deepEqual(newer.filter((call) => !/^GET \S+\/images\/\S+\/json\?manifests=1$/.test(call)), []);
});

test("on a newer Docker, a build over plain HTTP/2 passes the door, and is accounted for", async ({ engine, front, project, doorSocket }) => {
  const before = await contents(engine);
  await door(project, `buildx create --name direct --driver remote unix://${await doorSocket()}`);
  await door(project, "buildx build --builder direct --output type=image,name=docker.io/library/direct:1 .");
  assert.deepEqual([front.calls.includes("PRI"), await project.exists("image", "direct:1")], [true, true]);
  await project.ok(["done", "--data", "--no-trash"]);
  assert.deepEqual(await contents(engine), before);
});

test("on a newer Docker, a prune can be asked for as a stream", async ({ project, doorSocket }) => {
  const id = await door(project, "create $BASE", { env: { BOSN_DOOR_DATA: "cache" } });
  const api = new EngineApi({ transport: "unix", path: await doorSocket() }, NEWEST);
  const { headers, text } = await api.call({ method: "POST", path: "/containers/prune", query: { stream: "true" } });
  assert.deepEqual([headers.get("content-type"), JSON.parse(text).aux.ContainersDeleted], ["application/jsonl", [
    id,
  ]]);
});

Deno.test("what the door does not understand gets the engine's own answer", async () => {
  await using project = await Project.create({});
  const socket = (await project.ok(["wrap", "--", "printenv", "DOCKER_HOST"])).trim().replace("unix://", "");
  const rest = "Host: docker\r\nConnection: close\r\n\r\n";
  for (
    const sent of [
      "\x16\x03\x01 hello\r\n\r\n",
      `get /_ping HTTP/1.1\r\n${rest}`,
      `GET /%zz HTTP/1.1\r\n${rest}`,
      `GET /v1.44/unheard-of HTTP/1.1\r\n${rest}`,
      `GET / HTTP/3.0\r\n${rest}`,
    ]
  ) {
    const answerAt = async (path: string) => {
      const connection = connect(path);
      connection.write(sent);
      return (await text(connection)).replace(/^(Date|X-Reference-Id): .*$/gm, "");
    };
    const direct = await answerAt(project.engine.socketPath);
    assert.match(direct, /^HTTP\/1\.1 [345]/);
    assert.equal(await answerAt(socket), direct);
  }
});
