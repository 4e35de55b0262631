import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { sha256 } from "../../src/base/hash.ts";
import { findPrograms, run } from "../../tools/engine/run.ts";
import { CHECKOUT } from "../support/project.ts";

const NAMES = ["linux-x64", "linux-arm64", "macos-x64", "macos-arm64"].map((system) => `bosn-${system}`);
const BASICS = ["mkdir", "mktemp", "rm", "chmod", "mv", "ln"];

/** A release on a local server, and a machine with only the named tools. Each executable prints its own name. */
function release(tools = ["curl", "sha256sum"]) {
  const files = new Map(NAMES.map((name) => [name, `#!/bin/sh\necho ${name}\n`]));
  const publish = () => files.set("SHA256SUMS", NAMES.map((name) => `${sha256(files.get(name)!)}  ${name}\n`).join(""));
  publish();
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, ({ url }) => {
    const [, place, name] = new URL(url).pathname.split("/");
    if (place === "latest") return Response.redirect(new URL(`/v1/${name}`, url));
    return new Response(files.get(name) ?? "Not found", { status: files.has(name) ? 200 : 404 });
  });
  const home = Deno.makeTempDirSync({ prefix: "a home " });
  for (const name of [...BASICS, ...tools]) Deno.symlinkSync(findPrograms(name)[0], `${home}/${name}`);
  const uname = '#!/bin/sh\n[ "$1" = -s ] && echo "${MACHINE% *}" || echo "${MACHINE#* }"\n';
  Deno.writeTextFileSync(`${home}/uname`, uname, { mode: 0o755 });
  const url = `http://127.0.0.1:${server.addr.port}/latest`;
  const bin = `${home}/.local/bin`;
  return {
    files,
    publish,
    url,
    bin,
    /** Piped to the shell, as people run it. */
    install(change = {}, stdin = Deno.readTextFileSync(`${CHECKOUT}/install.sh`)) {
      const env = { HOME: home, PATH: home, MACHINE: "Linux x86_64", BOSN_RELEASE_URL: url, ...change };
      return run("env", ["-i", ...Object.entries(env).map((pair) => pair.join("=")), "/bin/sh"], {
        stdin,
        check: false,
      });
    },
    installed: () => existsSync(bin) ? [...Deno.readDirSync(bin)].map(({ name }) => name).sort() : [],
    [Symbol.asyncDispose]: () => server.shutdown(),
  };
}

Deno.test("install.sh picks the machine's executable, and installs it under three names", async () => {
  await using site = release();
  const machines = ["Linux x86_64", "Linux aarch64", "Darwin x86_64", "Darwin arm64"];
  for (const [index, MACHINE] of machines.entries()) {
    const { code, stdout, stderr } = await site.install({ MACHINE });
    assert.deepEqual([code, stderr], [0, ""]);
    assert.match(stdout, /Add .* to PATH/);
    assert.equal((await run(`${site.bin}/bosn-docker`, [])).stdout, `${NAMES[index]}\n`);
  }
  assert.deepEqual(site.installed(), ["bosn", "bosn-compose", "bosn-docker"]);
});

Deno.test("install.sh makes do with wget and shasum", {
  ignore: ["wget", "shasum"].some((name) => findPrograms(name).length === 0),
}, async () => {
  await using site = release(["wget", "shasum"]);
  assert.match((await site.install()).stdout, /^Installed bosn bosn-linux-x64/);
});

Deno.test("install.sh leaves the installed bosn alone when anything is wrong", async () => {
  await using site = release();
  const [name] = NAMES;
  const refuses = async (reason: RegExp, change = {}) => {
    const { code, stderr } = await site.install(change);
    assert.equal(code, 1);
    assert.match(stderr, reason);
    assert.deepEqual(site.installed(), ["bosn", "bosn-compose", "bosn-docker"]);
    assert.equal((await run(`${site.bin}/bosn`, [])).stdout, `${name}\n`);
  };
  await site.install();
  await refuses(/set BOSN_RELEASE_URL/, { BOSN_RELEASE_URL: "" });
  await refuses(/no bosn for the processor riscv64/, { MACHINE: "Linux riscv64" });
  await refuses(/bosn-windows-x64\.exe/, { MACHINE: "MINGW64_NT x86_64" });
  await refuses(/cannot write to/, { BOSN_INSTALL_DIR: `${site.bin}/bosn/below` });

  site.files.set(name, '#!/bin/sh\n: >"$HOME/.local/bin/ran"\n');
  await refuses(/checksum of bosn-linux-x64 is/);
  site.files.set(name, "#!/bin/sh\nexit 1\n");
  site.publish();
  await refuses(/does not run here/);
  site.files.delete(name);
  await refuses(/cannot download/);
  site.files.set(name, "").set("SHA256SUMS", "");
  await refuses(/does not list/);
});

Deno.test("install.sh installs nothing that it cannot verify", async () => {
  await using site = release(["curl"]);
  assert.match((await site.install()).stderr, /needs sha256sum or shasum/);
  assert.deepEqual(site.installed(), []);
});

Deno.test("a release's copy of install.sh knows its address", async () => {
  await using site = release();
  const workflow = Deno.readTextFileSync(`${CHECKOUT}/.github/workflows/release.yml`);
  const fillIn = /^\s*(sed .* install\.sh) >/m.exec(workflow)![1];
  const { stdout: script } = await run("sh", ["-c", fillIn], { cwd: CHECKOUT, env: { RELEASE_URL: site.url } });
  assert.equal((await site.install({ BOSN_RELEASE_URL: "" }, script)).code, 0);
});
