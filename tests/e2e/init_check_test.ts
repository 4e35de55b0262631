import assert from "node:assert/strict";
import { dockerOnly } from "../support/engine.ts";
import { Project } from "../support/project.ts";

Deno.test(
  dockerOnly(
    "Compose is not tested there",
    "init chooses the stage that has the tools, and says what will not run",
    async () => {
      await using project = await Project.create({
        "Dockerfile":
          "FROM $BASE AS test\nFROM $BASE AS app_dev\nADD https://example.com/v1.tgz /\nFROM $BASE AS app_prod\nFROM scratch\n",
      });
      project.write({ "compose.yaml": "services: {}", "compose.override.yaml": "" });
      const written = async (...flags: string[]) => {
        await project.ok(["init", "--output=new.toml", ...flags]);
        const text = Deno.readTextFileSync(project.path("new.toml"));
        Deno.removeSync(project.path("new.toml"));
        return text;
      };
      assert.match(await written(), /target = "app_dev"[^]*allow_unpinned = true/);
      const fromCompose = await written("--compose=compose.yaml");
      assert.match(fromCompose, /target = "app_dev"[^]*compose_file = \["compose.yaml", "compose.override.yaml"\]/);
      project.append("Dockerfile", "FROM $BASE AS dev\nCOPY absent /\n");
      assert.match(await written(), /it will not run yet: .*"absent" is not in the build context/);
    },
  ),
);
