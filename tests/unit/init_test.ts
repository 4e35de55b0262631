import assert from "node:assert/strict";
import * as fc from "fast-check";
import { StackDraft } from "../../src/cli/init/draft.ts";
import { stackFromDockerfile, stackFromImage } from "../../src/cli/init/from_dockerfile.ts";
import { renderManifest } from "../../src/cli/init/render.ts";
import { parseManifest } from "../../src/config/manifest/manifest.ts";

function load(stack: StackDraft, origin = "a test") {
  const text = renderManifest({ origin, stack, omissions: [] });
  return { text, stacks: [...parseManifest("/p/bosn.toml", text, "/p").stacks.values()] };
}

Deno.test("any text stays text, in keys, values and comments", () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom('"\n[task.x]', "\x7f", "\\", "'''", "a.b"));
  fc.assert(fc.property(text, text, text, (name, value, comment) => {
    const [key, held] = [`k${name.replace(/[=\0]/g, "")}`, value.replaceAll("\0", "")];
    const stack = new StackDraft("a.b");
    stack.set(["image"], "x", comment);
    stack.set(["env", key], held);
    stack.omit(comment);
    assert.deepEqual(load(stack, comment).stacks.map(({ env }) => env), [{ [key]: held }]);
  }));
});

Deno.test("each language's downloads are machine-wide, and its build output the checkout's", () => {
  const cases = {
    "Cargo.toml": "cargo:machine target:stack",
    "go.mod": "go-build:machine go-mod:machine",
    "pyproject.toml uv.lock": "pip:machine uv:machine venv:stack",
    "package.json pnpm-lock.yaml": "node_modules:stack npm:machine pnpm:machine",
  };
  for (const [files, want] of Object.entries(cases)) {
    const [{ volumes, env }] = load(stackFromImage("x", { root: ".", files: files.split(" ") })).stacks;
    assert.equal(volumes.map(({ name, scope }) => `${name}:${scope}`).join(" "), want);
    for (const { destination } of volumes) {
      assert.ok(destination.startsWith("/workspace/") || Object.values(env).includes(destination), destination);
    }
  }
});

Deno.test("the stage with the tools is the target", () => {
  const targetOf = (text: string) => {
    const [{ source }] = load(stackFromDockerfile("Dockerfile", text, { root: ".", files: [] })).stacks;
    return source.from === "dockerfile" && source.target;
  };
  assert.equal(targetOf("FROM a"), undefined);
  assert.equal(targetOf("FROM a AS builder\nFROM builder AS dev\nFROM b"), "dev");
  assert.equal(targetOf("FROM a AS compile\nFROM scratch AS bare\nFROM bare"), "compile");
  assert.throws(() => targetOf("FROM scratch"), { code: "init.failed" });
});

Deno.test("a Dockerfile's own variables are expanded in its bases and settings", () => {
  const text = [
    "ARG KIND=tools BARE=scratch",
    "FROM a AS tools-linux",
    "ARG WHO=me",
    'ENV PORTS="81 82" DATA=/srv',
    "USER ${WHO}",
    "EXPOSE $PORTS $OF_THE_IMAGE",
    "VOLUME $DATA/db",
    "FROM $KIND-$TARGETOS AS chosen",
    "FROM $BARE",
  ].join("\n");
  const made = load(stackFromDockerfile("Dockerfile", text, { root: ".", files: ["go.mod"] }));
  for (
    const line of ['target = "chosen"', 'family = "go-me"', '["auto:81", "auto:82"]', '"/srv/db"', "$OF_THE_IMAGE"]
  ) {
    assert.ok(made.text.includes(line), line);
  }
});
