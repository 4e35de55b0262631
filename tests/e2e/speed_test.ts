// What makes a warm command quick must change nothing else.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { testsSharing, THOROUGH } from "../support/declare.ts";
import { FULL_STACK, isAlive, Project, waitFor } from "../support/project.ts";

/** The PID in the sandbox of the shell that waits for the next command. */
function spareOf(project: Project) {
  return waitFor("a spare", async () => {
    const [sandbox] = await project.owned("container");
    return /^ *(\d+) sh -c umask go-w.BOSN_NEWLINE/m.exec(await project.docker("exec", sandbox, "ps", "-o", "pid,args"))
      ?.[1];
  });
}

Deno.test("a command is the same with and without the spare, for any text and input", async () => {
  await using project = await Project.create({
    "bosn.toml": 'image = "$BASE"\nuser = "nobody"\nenv_passthrough = ["VALUE", "LC_FRESH"]',
    "it's a\ndir/file": "",
  });
  Deno.chmodSync(project.workspace, 0o755);
  const piece = fc.oneof(
    fc.constantFrom(..."'\"\\\n\t $`*;&|#!~\r\x01\x7f\x81\x88é", "$(id)", "$BOSN_NEWLINE", "--", "'\\''"),
    fc.string({ unit: "binary", maxLength: 3 }),
  );
  const text = fc.array(piece, { maxLength: 8 }).map((pieces) => pieces.join("").replaceAll("\0", ""));
  const report =
    `printf '<%s>' "$@"; env | grep -av -e ^BOSN_RUN= -e ^LC_FRESH= | sort; pwd; id; umask; grep ^Sig[IB] /proc/$$/status; ls /proc/self/fd; cat; echo $$ >&2; exit $#`;

  await project.sh("true");
  await fc.assert(
    fc.asyncProperty(
      fc.array(text, { maxLength: 6 }),
      text,
      fc.uint8Array(),
      fc.constantFrom(".", "it's a\ndir"),
      async (args, VALUE, stdin, cwd) => {
        const earlier = await spareOf(project);
        const runWith = (env: object) =>
          project.bosn(["run", "--", "sh", "-c", report, "sh", ...args], { cwd, stdin, env: { VALUE, ...env } });
        // A passed variable that shells treat specially rules the spare out.
        const fresh = await runWith({ LC_FRESH: "1" });
        assert.notEqual(fresh.stderr, `${earlier}\n`);
        const spare = await waitFor("a new spare", async () => {
          const now = await spareOf(project);
          return now !== earlier && now;
        });
        const warm = await runWith({});
        assert.equal(warm.stderr, `${spare}\n`);
        assert.deepEqual([warm.code, warm.stdoutBytes], [fresh.code, fresh.stdoutBytes]);
        assert.ok(
          warm.code === args.length && warm.stdout.startsWith(`<${args.join("><")}>`) &&
            warm.stdout.includes(`VALUE=${VALUE.split("\n")[0]}\n`),
        );
      },
    ),
    { seed: 11, numRuns: THOROUGH ? 12 : 4, endOnFailure: true },
  );

  const spare = await spareOf(project);
  const running = project.spawn(["run", "sh", "-c", "echo $$; exec sleep 600"]);
  await running.prints(new RegExp(`^${spare}\n`));
  running.kill("SIGTERM");
  assert.equal((await running.finished).code, 143);
});

Deno.test("the next command notices every change, and runs once whatever became of the spare", async () => {
  await using project = await Project.create(FULL_STACK);
  let runs = 0;
  const next = (line = "true") => project.sh(`echo ${++runs} >>/repo/runs; ${line}`);
  await next();
  const [sandbox] = await project.owned("container");
  for (const signal of ["KILL", "STOP"]) {
    await project.docker("exec", sandbox, "kill", `-${signal}`, await spareOf(project));
    await next();
  }
  for (const damage of [["restart"], ["rm", "-f"]]) {
    await spareOf(project);
    await project.docker(...damage, sandbox);
    await next();
  }
  project.write({ version: "two\n" });
  assert.equal(await next("cat /version"), "two");
  project.append("bosn.toml", 'workdir = "/tmp"');
  assert.equal(await next("pwd"), "/tmp");
  assert.equal(Deno.readTextFileSync(project.path("runs")), "1\n2\n3\n4\n5\n6\n7\n");

  await spareOf(project);
  assert.deepEqual((await project.json(["status"])).leases, []);
  assert.equal((await project.json(["gc", "--apply", "--container-idle-stop=0.001"])).stopped.length, 1);
  await next();
  await spareOf(project);
  const { pid } = project.endpoint;
  project.policy("idle_retire_seconds = 0.1");
  await waitFor("the daemon to retire", () => !isAlive(pid));
  await waitFor("the spare to end", async () => !/BOSN_NEWLINE/.test(await project.processes()));
});

Deno.test("a command runs with the groups that the command before it gave its user", async () => {
  await using project = await Project.create();
  await project.sh("echo root:x:0:0::/root:/bin/sh >/etc/passwd");
  await spareOf(project);
  const running = project.spawn(["run", "sh", "-c", "echo up; read line; echo extra:x:4321:root >>/etc/group"]);
  await running.prints(/up/);
  await project.sh("true");
  await spareOf(project);
  await running.end();
  assert.match(await project.sh("id -G"), /\b4321\b/);
});

const test = testsSharing(async (held) => {
  const project = held.use(await Project.create());
  const shell = { program: "bash", env: { PATH: project.pathWithBosn() } };
  const bash = async (line: string) => (await project.ok(["-c", line], shell)).trim();
  await bash("head -c 30000000 /dev/urandom >data; bosn run true");
  return { project, bash };
});

test("in a long stream, every byte arrives in order, with stderr and the exit code", async ({ bash }) => {
  const line = "cat data | bosn run -- sh -c 'cat; echo end >&2; exit 3' 2>errors | cmp - data";
  assert.equal(await bash(`${line}; echo \${PIPESTATUS[@]}; cat errors`), "0 3 0\nend");
});

test("in a long stream, a reader that leaves ends the command, and a command that leaves ends the writer", async ({ project, bash }) => {
  assert.equal(await bash("bosn run yes | head -c 30000000 >/dev/null; echo ${PIPESTATUS[@]}"), "141 0");
  assert.equal(await bash("yes | bosn run head -c 30000000 >/dev/null; echo ${PIPESTATUS[@]}"), "141 0");
  assert.doesNotMatch(await project.processes(), /yes$/m);
});
