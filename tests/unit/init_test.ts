import assert from "node:assert/strict";
import * as fc from "fast-check";
import * as v from "valibot";
import { inWrittenOrder } from "../../src/init/compose_config.ts";
import { COMPOSE_MODEL } from "../../src/init/compose_model.ts";
import { portMappings } from "../../src/init/compose_ports.ts";
import { StackDraft } from "../../src/init/draft.ts";
import { stacksFromCompose } from "../../src/init/from_compose.ts";
import { stackFromDockerfile, stackFromImage } from "../../src/init/from_dockerfile.ts";
import { renderManifest } from "../../src/init/render.ts";
import { looksSecret } from "../../src/init/secrets.ts";
import { readTemplate } from "../../src/init/template.ts";
import { parseManifest } from "../../src/manifest/manifest.ts";

function load(stacks: readonly StackDraft[], origin = "a test") {
  const text = renderManifest({ origin, stacks, omissions: [] });
  return { text, stacks: [...parseManifest("/p/bosn.toml", text, "/p").stacks.values()] };
}

function fromCompose(services: object, volumes = {}, rest = {}) {
  const proposal = stacksFromCompose(v.parse(COMPOSE_MODEL, { services, volumes, ...rest }), {
    composeDirectory: "/p",
    manifestDirectory: "/p",
    home: "/home/u",
    exists: (path) => !path.includes("absent"),
    namesIn: (path) => path === "/p/web" ? ["package.json"] : [],
    textOf: () => "",
    variablesIn: () => ["FROM_FILE"],
  });
  return { omissions: proposal.omissions, ...load(proposal.stacks) };
}

Deno.test("credentials are known by name or by shape", () => {
  const secret = [
    "POSTGRES_PASSWORD=dev",
    "PGPASSWORD=1",
    "DB_PWD=x",
    "smtpPass=x",
    "NEO4J_AUTH=a/b",
    "STRIPE_KEY=x",
    "URL=postgres://app:hunter@db/app",
    "DB=app:hunter@tcp(db)/app",
    "CONNECTION=Server=db;Password=x",
    "FLAGS=--requirepass x",
    `BLOB=${"9f".repeat(16)}`,
    `ANY=ghp_${"a".repeat(20)}`,
    "KEY_FILE=not a path",
    "WALLET_SEED=x",
    "AUTH_HOST=app:hunter@db",
  ];
  const plain = [
    "NODE_ENV=production",
    "URL=http://db:5432/app",
    "POSTGRES_PASSWORD_FILE=/run/secrets/db-password",
    "MYSQL_ALLOW_EMPTY_PASSWORD=yes",
    "JAVA_OPTS=-Xmx256m -Xms256m",
    "AUTHOR=me",
    "cluster.seed_hosts=one,two",
    "POSTGRES_HOST_AUTH_METHOD=trust",
    "TOKEN_TTL=60",
    "TOKEN=",
  ];
  for (const line of [...secret, ...plain]) {
    const [name, ...value] = line.split("=");
    assert.equal(looksSecret(name, value.join("=")), secret.includes(line), line);
  }
});

Deno.test("a template is read as if no variable were set", () => {
  const cases: [string, string | undefined, string[]][] = [
    ["a$$b$", "a$b$", []],
    ["$A", undefined, ["A"]],
    ["${A:?needed}", undefined, ["A"]],
    ["x${A:-1}y${B-2}", "x1y2", ["A", "B"]],
    ["${A:-${B:-{c}}}d", "{c}d", ["A", "B"]],
    ["${A:-$B}", undefined, ["A", "B"]],
    ["${A:+on}", "", ["A"]],
    ["$${A}", "${A}", []],
  ];
  for (const [template, text, variables] of cases) assert.deepEqual(readTemplate(template), { text, variables });
});

Deno.test("ports", () => {
  const cases = {
    "3000": ["auto:3000"],
    "8080:80/tcp": ["8080:80"],
    "[::1]:81:80": ["81:80"],
    "127.0.0.1::80": ["auto:80"],
    "0:80": ["auto:80"],
    "70-71:80-81": ["70:80", "71:81"],
    "${PORT}:80": ["auto:80"],
    "${PORT:-81}:80": ["81:80"],
    "53:53/udp": [],
    "1-9999": [],
  };
  for (const [written, want] of Object.entries(cases)) assert.deepEqual(portMappings(written), want, written);
});

Deno.test("any text stays text, in keys, values and comments", () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom('"\n[task.x]', "\x7f", "\\", "'''", "a.b"));
  fc.assert(fc.property(text, text, text, (name, value, comment) => {
    const [key, held] = [`k${name.replace(/[=\0]/g, "")}`, value.replaceAll("\0", "")];
    const stack = new StackDraft("a.b");
    stack.set(["image"], "x", comment);
    stack.set(["env", key], held);
    stack.omit(comment);
    assert.deepEqual(load([stack], comment).stacks.map(({ env }) => env), [{ [key]: held }]);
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
    const [{ volumes, env }] = load([stackFromImage("x", { root: ".", files: files.split(" ") })]).stacks;
    assert.equal(volumes.map(({ name, scope }) => `${name}:${scope}`).join(" "), want);
    for (const { destination } of volumes) {
      assert.ok(destination.startsWith("/workspace/") || Object.values(env).includes(destination), destination);
    }
  }
});

Deno.test("the stage with the tools is the target", () => {
  const targetOf = (text: string) => {
    const [{ source }] = load([stackFromDockerfile("Dockerfile", text, { root: ".", files: [] })]).stacks;
    return source.from === "dockerfile" && source.target;
  };
  assert.equal(targetOf("FROM a"), undefined);
  assert.equal(targetOf("FROM a AS builder\nFROM builder AS dev\nFROM b"), "dev");
  assert.equal(targetOf("FROM a AS compile\nFROM scratch AS bare\nFROM bare"), "compile");
  assert.throws(() => targetOf("FROM scratch"), { code: "init.failed" });
});

Deno.test("what a manifest would refuse is listed, and the rest is kept", () => {
  const { text, omissions, stacks: [web, db] } = fromCompose({
    "d b": { image: "pg:${VERSION}", user: "${UID}:${GID}", volumes: [{ source: "data", target: "/data" }] },
    "inline": { build: { dockerfile_inline: "FROM x" } },
    "remote": { build: { context: "https://hunter@example.com/a.git" } },
    "web": {
      build: { context: "/p/web", args: { NPM_TOKEN: "hunter", MODE: "dev" } },
      platform: "linux",
      command: "serve -phunter",
      environment: { "a.password": "hunter", "N": 3, "INDIRECT": "${DB_PASSWORD:-hunter}" },
      env_file: "web.env",
      tmpfs: "/app",
      volumes: [
        "${PWD}/web:/app",
        { type: "bind", source: "/p/absent", target: "/a" },
        { type: "volume", source: "theirs", target: "/b" },
        { type: "volume", target: "/bosn/x" },
        { type: "volume", target: "/app/node_modules" },
      ],
    },
  }, { theirs: { external: true }, data: null });
  assert.doesNotMatch(text, /hunter/);
  assert.match(omissions.join("\n"), /service inline.*\n.*service remote/);
  for (const word of ["NPM_TOKEN", "platform", "command", "a.password", "absent", "theirs", "/bosn/x", "VERSION"]) {
    assert.match(text, new RegExp(`^# - .*${word}`, "m"));
  }
  assert.deepEqual([web.default, web.family, web.envPassthrough], [true, "node", ["FROM_FILE", "INDIRECT"]]);
  assert.deepEqual(web.volumes.map(({ destination }) => destination), ["/app/node_modules", "/bosn/npm"]);
  assert.deepEqual([db.name, db.user, db.volumes[0].pinned], ["d-b", "host", true]);
  assert.deepEqual(db.source, { from: "image", reference: "pg" });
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
  const made = load([stackFromDockerfile("Dockerfile", text, { root: ".", files: ["go.mod"] })]);
  for (
    const line of ['target = "chosen"', 'family = "go-me"', '["auto:81", "auto:82"]', '"/srv/db"', "$OF_THE_IMAGE"]
  ) {
    assert.ok(made.text.includes(line), line);
  }
});

Deno.test("a service whose image another one builds is built too", () => {
  const { stacks } = fromCompose({
    app: { image: "ours", build: { context: "/p/web" } },
    worker: { image: "ours:latest" },
    older: { image: "ours:1" },
  });
  const sources = Object.fromEntries(stacks.map(({ name, source }) => [name, source]));
  assert.deepEqual(sources.worker, sources.app);
  assert.deepEqual(sources.older, { from: "image", reference: "ours:1" });
});

Deno.test("secrets and configs in files are mounted where Compose puts them", () => {
  const db = {
    image: "pg",
    secrets: ["one", { source: "one", target: "renamed" }, "exported"],
    configs: ["conf", { source: "conf", target: "/etc/conf" }, "inline"],
    volumes: ["${WHERE}/data:/data"],
  };
  const { text, stacks: [{ mounts }] } = fromCompose({ db }, {}, {
    secrets: { one: { file: "/p/one.txt" }, exported: { environment: "E" } },
    configs: { conf: { file: "a.conf" }, inline: { content: "hunter" } },
  });
  assert.deepEqual(mounts.map(({ source, destination, readonly }) => `${source} ${destination} ${readonly}`).sort(), [
    "a.conf /conf true",
    "a.conf /etc/conf true",
    "one.txt /run/secrets/one true",
    "one.txt /run/secrets/renamed true",
  ]);
  assert.doesNotMatch(text, /hunter/);
  assert.match(text, /depends on WHERE\n.*exported of secrets.*\n.*inline of configs/);
});

Deno.test("services keep the order of their file", () => {
  const text = "x-a:\n  db: 1\nservices: # all\n  web:\n    depends_on:\n      db: {}\n  'mail':\n  db:\n";
  const ordered = inWrittenOrder({ added: 0, db: 0, mail: 0, web: 0 }, text);
  assert.deepEqual(Object.keys(ordered), ["web", "mail", "db", "added"]);
});

Deno.test("a host port that is published twice, and a path with options, still give a manifest that loads", () => {
  const web = { image: "web", ports: ["127.0.0.1:80:81", "127.0.0.2:80:82"], tmpfs: ["/tmp:size=1m"] };
  const { text, stacks: [{ tmpfs }] } = fromCompose({ web });
  assert.match(text, /ports = \["80:81", "auto:82"\]/);
  assert.deepEqual(tmpfs, ["/tmp"]);
});
