import assert from "node:assert/strict";
import { hasCode } from "../../src/base/errors.ts";
import { findCredentials } from "../../src/engine/pull/credentials.ts";

const HUB = "https://index.docker.io/v1/";
const auth = btoa("ada:s3cret:x");
const login = { username: "ada", password: "s3cret:x" };

const helpers = {
  echo: `read -r key; printf '{"Username":"%s","Secret":"%s"}' "$key" "$SECRET"`,
  token: `echo '{"Username":"<token>","Secret":"s3cret"}'`,
  empty: "echo credentials not found in native keychain; exit 1",
  failing: "echo s3cret; exit 2",
  garbled: "echo s3cret",
  stuck: "/bin/sleep 2",
};

async function find(registry: string, config: unknown, helperTimeoutMs?: number) {
  const home = Deno.makeTempDirSync();
  try {
    Deno.mkdirSync(`${home}/.docker`);
    const text = typeof config === "string" ? config : JSON.stringify(config);
    if (config !== undefined) Deno.writeTextFileSync(`${home}/.docker/config.json`, text);
    for (const [name, script] of Object.entries(helpers)) {
      Deno.writeTextFileSync(`${home}/docker-credential-${name}`, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    }
    const host = { os: "linux", uid: 0, gid: 0, env: { HOME: home, PATH: home, SECRET: "s3cret" } } as const;
    return await findCredentials({ registry, host, signal: new AbortController().signal, helperTimeoutMs });
  } finally {
    Deno.removeSync(home, { recursive: true });
  }
}

const found: [name: string, registry: string, config: unknown, want: object | undefined][] = [
  ["no file", "r.test", undefined, undefined],
  ["an empty file", "r.test", "", undefined],
  ["a stored login", "r.test", { auths: { "r.test": { auth } } }, login],
  ["a key that is a URL", "r.test", { auths: { "https://r.test/v2/": { auth } } }, login],
  ["another port's login", "r.test", { auths: { "r.test:5000": { auth } } }, undefined],
  ["Docker Hub's key", "docker.io", { auths: { [HUB]: { auth } } }, { ...login, serveraddress: HUB }],
  ["an identity token", "r.test", { auths: { "r.test": { identitytoken: "t" } } }, { identitytoken: "t" }],
  ["a store, with the caller's environment", "r.test", { credsStore: "echo" }, {
    username: "r.test",
    password: "s3cret",
  }],
  ["a helper before the store", "r.test", { credsStore: "echo", credHelpers: { "r.test": "token" } }, {
    identitytoken: "s3cret",
  }],
  ["a store with no login", "r.test", { credsStore: "empty", auths: { "r.test": {} } }, undefined],
];
for (const [name, registry, config, want] of found) {
  Deno.test(`credentials: ${name}`, async () => {
    assert.deepEqual(await find(registry, config), want && { serveraddress: registry, ...want });
  });
}

const refused: [config: unknown, message: RegExp, timeoutMs?: number][] = [
  ['{"auths": s3cret', /not a valid Docker configuration/],
  [{ auths: { "r.test": { auth: "s3cret!" } } }, /is damaged/],
  [{ credsStore: "absent" }, /is not on PATH/],
  [{ credsStore: "failing" }, /exited with status 2/],
  [{ credsStore: "garbled" }, /not a login/],
  [{ credsStore: "stuck" }, /did not answer in 100 ms/, 100],
];
for (const [config, message, timeoutMs] of refused) {
  Deno.test(`credentials: ${message.source}`, async () => {
    const error = await find("r.test", config, timeoutMs).catch((error) => error);
    assert.ok(hasCode(error, "image.credentials"), error);
    assert.match(error.message, message);
    assert.doesNotMatch(Deno.inspect(error), /s3cret/);
  });
}
