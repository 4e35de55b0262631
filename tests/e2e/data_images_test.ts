// An image stays for as long as its user may want it and could not get it again.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import type { PrivateEngine } from "../../tools/engine/private_engine.ts";
import { neglect, SQUEEZE } from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { engineForThisFile } from "../support/engine.ts";
import { startImageRegistry } from "../support/image_registry.ts";

const test = composeTests(engineForThisFile());

test(
  "a tagged image stays when its clone is deleted",
  { "../clone/Dockerfile": "FROM $BASE\nRUN echo tool >/tool" },
  async (project) => {
    await door(project, "build -q -t tool:1.0 .", { cwd: "../clone" });
    Deno.removeSync(project.path("../clone"), { recursive: true });
    await neglect(project);
    assert.ok(await project.exists("image", "tool:1.0"));
  },
);

test(
  "of a main checkout's images of one name, those behind five newer ones go under pressure alone",
  {},
  async (project) => {
    for (let version = 1; version <= 7; version++) {
      project.write({ Dockerfile: `FROM $BASE\nRUN echo ${version} >/version` });
      await door(project, `build -q -t app:${version} .`);
    }
    await door(project, "tag app:1 app:stable");
    const tags = async () => (await project.docker("images", "app", "--format={{.Tag}}")).split("\n").sort().join(" ");
    await project.age(30 * DAY);
    await project.ok(["gc", "--apply"]);
    assert.equal(await tags(), "1 2 3 4 5 6 7 stable");
    await project.ok(SQUEEZE);
    assert.equal(await tags(), "1 3 4 5 6 7 stable");
  },
);

test("a pulled image stays if its registry no longer serves it, and a FROM is a use", {}, async (project) => {
  const names: string[] = [];
  {
    await using registry = await startImageRegistry(project.engine as PrivateEngine);
    await project.docker("create", "--name=source", project.engine.baseImage);
    for (const name of ["served", "base", "dropped"]) {
      await project.docker("commit", `--change=ENV NAME=${name}`, "source", "fresh:1");
      await registry.publish(`${name}:1`, "fresh:1");
      await project.docker("rmi", "fresh:1");
      names.push(`${registry.open}/${name}:1`);
    }
    for (const name of names) await door(project, ["pull", name]);
    await project.age(13 * DAY);
    project.write({ Dockerfile: `FROM ${names[1]}\nRUN false` });
    await project.bosn(["docker", "build", "."]);
    await door(project, ["run", "--rm", "--network=none", names[2], "true"]);
    await project.age(2 * DAY);
    assert.deepEqual((await project.json(["gc", "--apply"])).removed.filter((name) => names.includes(name)), [
      names[0],
    ]);
  }
  await neglect(project);
  assert.ok(await project.exists("image", names[2]));
});
