import assert from "node:assert/strict";
import { writeAll } from "../../src/base/byte_stream.ts";
import { encode } from "../../src/base/text.ts";
import { Project } from "../support/project.ts";

Deno.test("the door refuses a create that it cannot read, in Docker's form, and passes what it does not know", async () => {
  await using project = await Project.create({});
  const holder = project.spawn(["wrap", "--", "sh", "-c", 'echo "$DOCKER_HOST"; cat']);
  const [, path] = await holder.prints(/unix:\/\/(\S+)\n/);
  const send = async (head: string, body = "") => {
    const connection = await Deno.connect({ transport: "unix", path });
    await writeAll(connection, encode(`${head}\r\nHost: docker\r\n\r\n${body}`));
    const [, status, text] = /^HTTP\/1.1 (\d+).*?\r\n\r\n(.*)/s.exec(await new Response(connection.readable).text())!;
    return `${status} ${JSON.parse(text).message ?? "made"}`;
  };
  const CREATE = "POST /volumes/create HTTP/1.1\r\nContent-Type: application/json";
  const create = (body: string) => send(`${CREATE}\r\nContent-Length: ${body.length}`, body);
  const named = (rest: string) => `{"Name":"${project.family}"${rest}`;

  assert.match(await create(named(`,"X":[${"1,".repeat(3e6)}1]}`)), /^413 bosn: .*4 MiB/);
  assert.match(await create(named(`,"X":[${"1,".repeat(1e6)}1]}`)), /^400 bosn: .*100000 values/);
  assert.match(await create(named(`,"X":${"[".repeat(5000)}${"]".repeat(5000)}}`)), /^400 bosn: .*64 levels/);
  assert.match(await create(named("} trailing")), /^400 bosn: .*not a JSON object/);
  assert.match(await send(`${CREATE}\r\nContent-Length: -5`, named("}")), /^400 bosn: Content-Length/);
  assert.match(await send(`${CREATE}${`\r\nX: ${"x".repeat(9000)}`.repeat(500)}`), /^431 bosn: .*1 MiB/);
  assert.equal(await project.exists("volume", project.family), false);

  assert.equal(await send("GET /not/known HTTP/1.1"), "404 page not found");
  assert.equal(await create(named(`,"Labels":{"long":"${'[\\",'.repeat(20_000)}"}}`)), "201 made");
  assert.deepEqual(await project.owned("volume"), [project.family]);
});

Deno.test("an error names an oversized variable, shortens a long name, and spells out a line break", async () => {
  await using project = await Project.create({ "bosn.toml": `image = "$BASE"\nenv.CERT = "${"x".repeat(200_000)}"` });
  assert.match((await project.fails("manifest.invalid", ["run", "true"])).message, /env\.CERT is over 128 KiB/);

  project.write({ "bosn.toml": 'image = "$BASE"' });
  for (const args of [["why"], ["run", "--stack"], ["cancel"], []]) {
    const { stderr } = await project.bosn([...args, "n".repeat(100_000), ...args[0] === "run" ? ["true"] : []]);
    assert.ok(stderr.length > 0 && stderr.length < 1500, `${args}: ${stderr.length} characters`);
  }

  const cwd = "../two\nlines";
  project.write({ "file": "" }, cwd);
  await project.ok(["docker", "volume", "create", project.family], { cwd });
  for (const args of [["run", "true"], ["status"], ["why", project.family], ["done"]]) {
    const { stdout, stderr } = await project.bosn(args, { cwd });
    assert.match(stdout + stderr, /two\\nlines/, args[0]);
    assert.doesNotMatch(stdout + stderr, /two\nlines/, args[0]);
  }
});
