import assert from "node:assert/strict";
import { parseBytes, parseSeconds } from "../../src/base/units.ts";
import { loadManifest, parseManifest } from "../../src/config/manifest/manifest.ts";
import { loadPolicy, resolvePolicy, spaceLimits } from "../../src/config/policy/policy.ts";
import { defaultPolicy } from "../../src/config/policy/policy_keys.ts";

const parse = (text: string) => parseManifest("/w/bosn.toml", text, "/w");
const refusal = (work: () => unknown) => {
  try {
    work();
  } catch ({ code, message, next }) {
    return `${code} ${message} ${next}`;
  }
  assert.fail("it was accepted");
};

const IMAGE = 'image = "x"\n';
const manifests: [text: string, want: RegExp][] = [
  ["", /image or dockerfile is needed/],
  [`\`\`\`toml\n${IMAGE}\`\`\``, /:1:1: .* Markdown/],
  ['# old Mac\rimage = "x"\r', /not CR alone/],
  [`${IMAGE}isolation = "Session"`, /isolation cannot be "Session". Did you mean "session"/],
  ["[stacks.a]", /stacks is not a known key. Did you mean "stack"/],
  ['[stack.a]\nimgae = "x"', /stack.a.imgae is not a known key. Did you mean "image"/],
  [`${IMAGE}[stack.a]\n${IMAGE}`, /image is at the top level beside/],
  [`[[stack.a]]\n${IMAGE}`, /stack.a must be a table/],
  [`[stack."a b"]\n${IMAGE}`, /stack.a b is not allowed/],
  [`${IMAGE}target = "t"`, /target has no effect/],
  [`${IMAGE}default = "yes"`, /default must be true or false/],
  [`${IMAGE}volumes.v.scope = "machin"`, /volumes.v.scope .* Did you mean "machine"/],
  [`${IMAGE}volumes.v = "stack"`, /volumes.v must be a table/],
  [`${IMAGE}volumes.v = { scope = "spec", pinned = true }`, /volumes.v.pinned cannot keep/],
  [`${IMAGE}mounts.m.source = "."`, /mounts.m.destination is missing/],
  [`${IMAGE}mounts.m = { source = ".", dest = "/a" }`, /Did you mean "destination"/],
  [`${IMAGE}mounts.m = { source = ".", destination = "rel" }`, /must be an absolute path/],
  [`${IMAGE}mounts.m = { source = ".", destination = "/a/../bosn/x" }`, /cannot be \/bosn\/x/],
  [`${IMAGE}tmpfs = ["/bosn-daemon/heartbeat"]`, /tmpfs\[0\] cannot be/],
  [`${IMAGE}tmpfs = "/a/"\nvolumes.v.destination = "/a"`, /tmpfs\[0\] is \/a, as is volumes.v.destination/],
  [`${IMAGE}env.A = [1]`, /env.A must be a single value/],
  [`${IMAGE}env."A=B" = 1`, /not allowed/],
  [`${IMAGE}task.t = "make"`, /task.t must be a table/],
  [`${IMAGE}task.t.cmd = " "`, /task.t.cmd is empty/],
  [
    `stack.app.${IMAGE}task.t = { cmd = "x", stack = "ap" }`,
    /task.t.stack names no declared stack. Did you mean "app"/,
  ],
  [`stack.a.${IMAGE}stack.b.${IMAGE}task.t.cmd = "x"`, /task.t.stack is missing/],
  [`${IMAGE}mounts.m = { source = ".", destination = "/a:ro" }`, /destination takes no options .*readonly = true/],
  [`${IMAGE}tmpfs = "/tmp:size=64m,exec"`, /tmpfs\[0\] takes no options/],
  [`${IMAGE}ports = ["auto:1", "auto:2", "80:3", "80:4"]`, /ports\[3\] uses the host's port 80 a second time/],
  [`${IMAGE}${IMAGE}`, /:2:1: .* set above already/],
  [`${IMAGE}packs_keep_last = 5`, /packs_keep_last is not a known key. Policy belongs to the machine/],
  [`[stack.a]\n${IMAGE}isolation = "repo"`, /stack.a.isolation .* above the first \[table\]/],
  [`[task.t]\ncmd = "x"\n${IMAGE}`, /task.t.image .* a stack's key/],
  [
    `[stack.a]\n${IMAGE}env.GO = 1.2\n[stack.b]\n${IMAGE}env.GO = 1.20`,
    /env.GO .* both 1.2 and 1.20. Put each in quotes/,
  ],
  ["image = “x”", /bosn.toml:1:9: .* curly quotes/],
  ['dockerfile = "docker\\Dockerfile"', /single quotes/],
];
for (const [text, want] of manifests) {
  Deno.test(`manifest: refuses ${JSON.stringify(text)}`, () => {
    const said = refusal(() => parse(text));
    assert.match(said, /^manifest.invalid \/w\/bosn.toml:/);
    assert.match(said, want);
  });
}

Deno.test("manifest: a syntax error does not repeat the value, which may be a secret", () => {
  assert.doesNotMatch(refusal(() => parse("env.TOKEN = hunter2")), /hunter2/);
});

Deno.test("manifest: defaults are filled in, and numbers keep their spelling", () => {
  const { stacks, tasks } = parse(`# V = 3.1
dockerfile = "d/F"\nbuild_args = { V = 3.10, N = 9007199254740993 }\nuser = 1000
volumes = { b = {}, a = { pinned = true, destination = "/data/" } }\ntask.t.cmd = "x"`);
  const { source, volumes, mounts, user } = stacks.get("default")!;
  assert.deepEqual(source, {
    from: "dockerfile",
    dockerfile: "d/F",
    dockerfilePath: "/w/d/F",
    contextPath: "/w",
    target: undefined,
    buildArgs: { N: "9007199254740993", V: "3.10" },
  });
  assert.deepEqual(volumes, [{ name: "a", scope: "stack", destination: "/data", pinned: true }, {
    name: "b",
    scope: "spec",
    destination: "/bosn/b",
    pinned: undefined,
  }]);
  assert.deepEqual([mounts.map(({ hostPath, destination }) => [hostPath, destination]), user, tasks.get("t")?.stack], [
    [["/w", "/workspace"]],
    "1000",
    "default",
  ]);
});

Deno.test("files: a byte-order mark and CRLF change nothing; another encoding or a huge file is refused", () => {
  const path = `${Deno.makeTempDirSync()}/bosn.toml`;
  const load = (content: string | Uint8Array) => {
    Deno.writeFileSync(path, typeof content === "string" ? new TextEncoder().encode(content) : content);
    return loadManifest({ path });
  };
  const clean = `${IMAGE}[task.t]\ncmd = """\nline one\nline two é\n"""\n`;
  assert.deepEqual(load(`\ufeff${clean.replaceAll("\n", "\r\n")}`), load(clean));
  assert.match(refusal(() => load(new Uint8Array([0xff, 0xfe, 0x69, 0]))), /not UTF-8/);
  assert.match(refusal(() => load(`#${"x".repeat(256 * 1024)}`)), /limit of 256 KiB/);
  assert.match(refusal(() => loadPolicy(path, [])), /policy.invalid .* limit of 64 KiB/);
});

const policies: [text: string, want: RegExp][] = [
  ["warm_volume_tll = 1", /Did you mean "warm_volume_ttl"/],
  ["[polcy]\nmax_builds = 1", /Did you mean "policy"/],
  ["max_builds = 1\n[policy]", /max_builds is outside/],
  ["warm_volume_ttl = 72h", /not valid TOML at warm_volume_ttl.*needs quotes/],
  ...["0", "-5", "true", "inf", '"3GiB"', '"1h30"', '"1,5h"', '""'].map((
    value,
  ): [string, RegExp] => [`warm_volume_ttl = ${value}`, /warm_volume_ttl cannot be/]),
  ["max_builds = 1.5", /whole number/],
  ["resource_ceiling = 1.000", /cannot be "1.000". Write 1000 if the point marks thousands/],
  ['warm_volume_ttl = "86.400"', /Write 86400 if/],
  ['warm_volume_ttl = "3M"', /"m" for minutes/],
  ["shared_cache_ceiling = 1.5", /a size with its unit/],
  ['build_cache = "own"', /Did you mean "owned"/],
];
for (const [text, want] of policies) {
  Deno.test(`policy: refuses ${JSON.stringify(text)}`, () => {
    const said = refusal(() => resolvePolicy({ path: "/c.toml", text }, [], 2));
    assert.match(said, /^policy.invalid \/c.toml:/);
    assert.match(said, want);
  });
}

Deno.test("policy: units", () => {
  assert.deepEqual(["90", "1.5", "72h", "1h 30m", " 2 Days", "250ms"].map(parseSeconds), [
    90,
    1.5,
    259200,
    5400,
    172800,
    0.25,
  ]);
  assert.deepEqual(["512", "1e3", "20GiB", "1.5 GB", "2g", "1kb"].map(parseBytes), [
    512,
    1000,
    20 * 2 ** 30,
    1.5e9,
    2 ** 31,
    1000,
  ]);
});

Deno.test("policy: the free-space limits follow the disk up to their caps", () => {
  assert.deepEqual(spaceLimits(defaultPolicy(2), 700e6), { floor: 70e6, reserve: 14e6 });
  assert.deepEqual(spaceLimits(defaultPolicy(2), 1e12), { floor: 10 * 2 ** 30, reserve: 2 ** 30 });
});
