import assert from "node:assert/strict";
import * as fc from "fast-check";
import { planNames } from "../../src/door/isolation/own_names.ts";
import { candidatePorts, overlap, parsePort } from "../../src/door/isolation/ports.ts";
import { freeSubnet, parseNetstat, parseRoutes } from "../../src/door/isolation/subnets.ts";
import { withTags } from "../../src/door/isolation/solve.ts";
import { mapOf, message } from "../../src/engine/buildkit/wire.ts";
import { findProject } from "../../src/compose/files.ts";
import { parseDotenv } from "../../src/config/manifest/dotenv.ts";

Deno.test("a worktree gets its own of each name that is not made up, external, shared or its own already", () => {
  const moves = planNames({
    services: {
      web: { image: "web", container_name: "front", build: { tags: ["docker.io/me/web:1"] } },
      db: { image: "postgres" },
      tool: { image: "tool", build: { tags: [] } },
    },
    volumes: {
      a: { name: "p_a" },
      b: { name: "rows" },
      c: { name: "c", external: true },
      d: { name: "p_d" },
      e: { name: "mine" },
      f: { name: "p_f" },
    },
    networks: { default: { name: "net" } },
  }, {
    project: "p",
    mainProject: "m",
    suffix: "s",
    shared: ["d", "tool"],
    isAlreadyOwn: (_, name) => name === "mine",
    isWritten: (name) => name === "p_f",
  });
  assert.deepEqual(moves.map(({ original, moved }) => `${original} ${moved}`), [
    "rows rows-s",
    "p_d m_d",
    "p_f p_f-s",
    "net net-s",
    "front front-s",
    "web:latest web:latest-s",
    "me/web:1 me/web:1-s",
  ]);
});

Deno.test("a project's name is read whatever ends the file's lines", () => {
  const directory = Deno.makeTempDirSync();
  for (const ending of ["\n", "\r\n", "\r"]) {
    Deno.writeTextFileSync(`${directory}/compose.yaml`, ["name: shop", "services: {}", ""].join(ending));
    assert.equal(findProject(directory, {}, [])?.name, "shop");
  }
});

Deno.test("a moved port is never the original, and one that is remembered comes first", () => {
  const port = fc.integer({ min: 1, max: 65535 });
  fc.assert(
    fc.property(port, port, fc.stringMatching(/^[0-9a-f]{8}$/), (original, remembered, suffix) => {
      const tried = [...candidatePorts(original, suffix, remembered).take(50)];
      assert.ok(!tried.includes(original) && tried.slice(1).every((one) => one >= 20_000 && one < 32_000));
      assert.ok(remembered === original || tried[0] === remembered);
    }),
    { seed: 1 },
  );
  const pairs = [["80", "127.0.0.1:80/tcp", true], ["80", "80/udp", false], ["127.0.0.2:80", "127.0.0.1:80", false], [
    ":::80",
    "::1:80",
    true,
  ]];
  for (const [a, b, clash] of pairs) assert.equal(overlap(parsePort(a), parsePort(b)), clash, `${a} ${b}`);
});

Deno.test("the routes of macOS are read with their trailing zeros", () => {
  const table =
    "Destination Gateway Flags\ndefault 10.0.0.1 UGScg\n10.8/14 utun3 USc\n172.27 utun3 USc\n1.2.3.4 link#4 UH\n";
  assert.deepEqual(parseNetstat(table), ["10.8.0.0/14", "172.27.0.0/16", "1.2.3.4/32"]);
});

Deno.test("a subnet avoids routes and networks, and stays in the pools that were chosen", () => {
  const routes = parseRoutes(
    "Iface\tDestination\neth0\t00000000\t0100A8C0\t3\t0\t0\t0\t00000000\ntun0\t00001BAC\t0\t1\t0\t0\t0\t0000FFFF\n",
  );
  assert.deepEqual(routes, ["0.0.0.0/0", "172.27.0.0/16"]);
  assert.equal(freeSubnet([...routes, "128.0.0.0/1", "172.26.0.1/24", "fd00::/64"], []), "172.26.1.0/24");
  assert.equal(freeSubnet(["172.16.0.0/12"], []), "10.213.0.0/24");
  assert.equal(freeSubnet(["10.9.0.0/24"], ["10.9.0.0/23"]), "10.9.1.0/24");
  assert.equal(freeSubnet(["10.9.0.0/16"], ["10.9.0.0/23"]), undefined);
});

Deno.test("a Solve changes in its tags alone, and not if it pushes", () => {
  const solve = (name: string, more = {}) =>
    message({ 1: "ref", 4: mapOf({ name, ...more }), 11: 7, 13: message({ 1: "moby", 2: mapOf({ name, ...more }) }) });
  const rename = (tag: string) => tag === "a" ? "a:own" : tag;
  assert.deepEqual(withTags(solve("a,b"), rename), solve("a:own,b"));
  assert.deepEqual(withTags(solve("a", { push: "true" }), rename), solve("a", { push: "true" }));
});

Deno.test("an environment file is read as Compose reads it", () => {
  const read = (text: string) => Object.fromEntries(parseDotenv(text, (name) => ({ OUTER: "o", EMPTY: "" })[name]));
  const cases = [
    ["\uFEFFA=1\r\n\r\n# note\r\nexport B = two words # note", { A: "1", B: "two words" }],
    ["A='$OUTER \\'x\\' #'\nB=\"$OUTER\\n\\$x\" # note\nC: a#b", { A: "$OUTER 'x' #", B: "o\n$x", C: "a#b" }],
    ["OUTER\nUNSET\nA=\nB='two\nlines'", { OUTER: "o", A: "", B: "two\nlines" }],
    ["A=1\nB=${A}$$${NO:-${EMPTY:-d}}${EMPTY-e}${A:+p}${NO+q}", { A: "1", B: "1$dp" }],
  ];
  for (const [text, want] of cases) assert.deepEqual(read(text), want);
  assert.throws(() => read('A=1\nB="secret'), { message: "line 2 is not NAME=VALUE, or has a quote left open" });
  assert.throws(() => read("A=${NO:?}"), /NO is required/);
});
