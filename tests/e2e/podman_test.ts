// The core, and the differences that could cost data, on a real Podman. TEST_PODMAN runs the other files on one too.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { EngineApi } from "../../src/engine/api.ts";
import { readEngineInfo } from "../../src/engine/engine.ts";
import { PodmanObjects } from "../../src/engine/podman/objects.ts";
import { chosenPodman } from "../../tools/engine/podman_programs.ts";
import { testsSharing } from "../support/declare.ts";
import { contents } from "../support/door.ts";
import { startPrivateEngine } from "../support/engine.ts";
import { FULL_STACK, LABEL, Project, waitFor } from "../support/project.ts";

const FILES = {
  ...FULL_STACK,
  "bosn.toml": FULL_STACK["bosn.toml"].replace("family", 'target = "app"\nfamily'),
  "Dockerfile": `FROM $BASE AS tool
RUN cat /proc/sys/kernel/random/uuid >/made
FROM $BASE AS app
COPY --from=tool /made /
COPY . /context
VOLUME /declared
FROM scratch
COPY version /
`,
};

const test = testsSharing(async (held) => {
  const engine = held.use(await startPrivateEngine({ kind: chosenPodman() ?? "podman5" }));
  const project = held.use(await Project.create(FILES, { engine, name: `a $PATH, "it's"` }));
  Object.assign(project.env, { DOCKER_HOST: `unix://${project.root}/absent.sock`, CONTAINER_HOST: engine.host });
  const api = await EngineApi.negotiate({ transport: "unix", path: engine.socketPath }, 60_000, 60_000);
  const objects = new PodmanObjects(api, await readEngineInfo(api));
  await engine.docker(["build", "-"], { stdin: `FROM ${engine.baseImage}\nENV STEP=1\nENV THEIRS=untagged` });
  await project.docker("volume", "create", "data-and-more");
  project.env.BOSN_ENGINE = "podman";
  const untouched = await contents(engine);
  return { engine, project, objects, untouched };
});

test("--engine podman builds the target, runs a command, reaches the door and rebuilds from the cache", async ({ engine, project, objects }) => {
  delete project.env.BOSN_ENGINE;
  const line = "ls -A /context; cat /repo/version; echo warm >/bosn/cache/mark; exit 3";
  const { code, stdout, stderr } = await project.bosn(["--engine", "podman", "run", "sh", "-c", line]);
  assert.deepEqual([code, stdout], [3, "Dockerfile\nbosn.toml\nversion\none\n"], stderr);
  const [image] = await project.owned("image");
  assert.equal((await objects.image(image))?.labels[`${LABEL}.workspace`], project.workspace);
  const piped = ["--engine", "podman", "wrap", "--", "docker", "run", "--rm", "-i", engine.baseImage, "cat"];
  assert.equal(await project.ok(piped, { stdin: "piped" }), "piped");
  project.env.BOSN_ENGINE = "podman";
  // A rebuild uses the cache of every stage, even after a collection.
  const made = await project.sh("cat /made");
  await project.ok(["gc", "--apply"]);
  project.write({ version: "two\n" });
  assert.equal(await project.sh("cat /made /context/version /bosn/cache/mark"), `${made}\ntwo\nwarm`);
});

test("an edit to a mounted file or to a heredoc is never served from the cache", async ({ project }) => {
  const steps = [
    () => "RUN --mount=type=bind,source=input,target=/input cp /input /output",
    () => "RUN --mount=source=input,target=/input cp /input /output",
    ...chosenPodman() === "podman4" ? [] : [(text) => `ARG A=sh\nRUN <<END $A\necho ${text} >/output\nEND`],
  ];
  for (const step of steps) {
    for (const input of ["one", "two"]) {
      const Dockerfile = `FROM $BASE\n${step(input)}\n`;
      project.write({ "bosn.toml": 'dockerfile = "Dockerfile"', Dockerfile, input }, "../edited");
      assert.equal(await project.sh("cat /output", { cwd: "../edited" }), input, Dockerfile);
    }
  }
});

test("a missing volume's name deletes no other, and an image with a child keeps its tag", async ({ engine, project, objects }) => {
  assert.equal(await objects.removeVolume("data"), "removed");
  assert.ok(await objects.volume("data-and-more"));
  await engine.docker(["build", "-t", "parent", "-"], { stdin: `FROM ${engine.baseImage}\nENV PARENT=1` });
  await engine.docker(["build", "-t", "someone/child", "-"], { stdin: "FROM parent\nENV CHILD=1" });
  assert.equal(await objects.removeImage((await objects.image("parent"))!.id), "in-use");
  await objects.removeImage("child");
  await project.docker("rmi", "someone/child", "parent");
});

test("another registry's volume is adopted in place", async ({ project, objects }) => {
  await project.ok(["ensure"]);
  const [volume] = (await project.owned("volume")).filter((name) => name.endsWith("-cache"));
  const labels = { ...(await objects.volume(volume))!.labels, [`${LABEL}.registry`]: crypto.randomUUID() };
  await objects.createVolume("anothers", labels);
  assert.deepEqual((await project.json(["adopt", "--transfer", "volume:anothers"])).transferred, ["anothers"]);
  assert.deepEqual((await objects.volume("anothers"))?.labels, labels);
  await objects.removeVolume("anothers");
});

test("a build's running step ends with a cancel or with the daemon, and a collection then leaves nothing of ours", async ({ engine, project, untouched }) => {
  const mark = `sleep 600; echo ${project.family}`;
  const isRunning = async () => (await project.ok(["-eo", "args"], { program: "ps" })).includes(mark);
  const slow = { "bosn.toml": 'dockerfile = "Dockerfile"', Dockerfile: `FROM $BASE\nENV A=1\nRUN echo go; ${mark}` };
  project.write(slow, "../slow");
  const cancel = async () => await project.ok(["cancel", (await project.json(["jobs"])).at(-1).id]);
  for (const end of [cancel, () => project.killDaemon()]) {
    await project.spawn(["ensure"], { cwd: "../slow" }).prints(/\| go/);
    assert.ok(await isRunning());
    await end();
    await waitFor("the step to end", async () => !await isRunning());
  }

  // Everything of ours goes, build steps included, and nothing of anyone else's.
  await project.ok(["done"], { cwd: "../slow" });
  await project.age(DAY);
  await project.ok(["gc", "--apply", "--free=1TiB"]);
  assert.deepEqual(await contents(engine), untouched);
});
