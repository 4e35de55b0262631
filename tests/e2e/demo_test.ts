import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { MINUTE } from "../../src/base/clock.ts";
import { run } from "../../tools/engine/run.ts";
import { CHECKOUT } from "../../tools/trial.ts";
import { startPrivateEngine, systemDf } from "../support/engine.ts";

Deno.test("the demo does the main job, and leaves a running engine as it found it", async () => {
  // An engine that nothing else uses, so that any difference is the demo's.
  await using engine = await startPrivateEngine({ kind: "containerd" });
  await engine.docker(["volume", "create", "bosn-m-demo-downloads"]);
  await engine.docker(["build", "--tag=bystander", "-"], { stdin: `FROM ${engine.baseImage}\nRUN echo hi >/hi\n` });
  const contents = () => systemDf(engine, "--format={{.Type}} {{.TotalCount}}");
  const before = await contents();

  const client = engine.clientVariables(Deno.makeTempDirSync());
  const pathWithoutDeno = client.PATH.split(":").filter((entry) => !existsSync(`${entry}/deno`));
  const { stdout } = await run(Deno.execPath(), ["run", "-A", "--no-check", "tools/demo.ts"], {
    cwd: CHECKOUT,
    env: { ...client, PATH: [...pathWithoutDeno, "/usr/bin", "/bin"].join(":") },
    timeoutMs: 4 * MINUTE,
  });

  const [, cold = "", warm = "", pageEdited = "", imageEdited = ""] = stdout.split("$ bosn build\n");
  assert.match(cold, /fetching the theme\nrendered index.html\nrendered tides.html\n/);
  assert.match(warm, /^index.html is up to date\ntides.html is up to date\n/);
  assert.match(pageEdited, /^index.html is up to date\nrendered tides.html\n/);
  assert.match(imageEdited, /rendered index.html\nrendered tides.html\n/);
  assert.doesNotMatch(imageEdited, /fetching/);
  // The spent cache waits, since removing it would make the bystander's build cold.
  assert.match(stdout, /now holds .+\nbosn-m-trial-\w+-downloads stays: .+\nspent build cache stays: 32\.\d MiB.+\n\n/);

  assert.equal(await contents(), before);
  const workspace = /Finished with (\S+)\.\n/.exec(stdout)?.[1];
  assert.ok(workspace && !existsSync(dirname(workspace)), stdout);
  assert.ok(!(await run("ps", ["-eo", "args"])).stdout.includes(dirname(workspace)), "its daemon is still running");
});
