import assert from "node:assert/strict";
import { BosnError, type Code } from "../../src/base/errors.ts";
import { type Files, Fixture, type Settings } from "../../tools/digest_fixture.ts";

const TREE: Files = { a: "a", b: "b", "d/e": "e", "d/f.md": "f" };
const EVERYTHING = "Dockerfile a b d/ d/e d/f.md";
const COMMIT = "0123456789".repeat(4);
const scratch = (...lines: string[]) => ["FROM scratch", ...lines].join("\n");

const closures: [name: string, dockerfile: string, want: string, more?: Settings & { files?: Files }][] = [
  ["a file brings its parents", scratch("COPY d/e /"), "d/ d/e"],
  ["a directory brings its contents", scratch("COPY d /"), "d/ d/e d/f.md"],
  ["an empty directory counts", scratch("COPY g /"), "g/ g/h/", { files: { "g/h/": "" } }],
  ["entries are in path order", scratch("COPY d* /"), "d/ d-1/ d-1/x d.txt d/e d/f.md d0", {
    files: { "d.txt": "", "d-1/x": "", d0: "" },
  }],
  ["a source cannot climb out", scratch("COPY ../../a /./b /x/"), "a b"],
  ["globs match by segment", scratch("COPY */*.md [a] /x/"), "a d/ d/f.md"],
  ["a glob may match nothing", scratch("COPY a z* /x/"), "a"],
  ["JSON form allows spaces", scratch('COPY ["s p", "/x"]'), "s p", { files: { "s p": "" } }],
  ["flags are not sources", scratch('COPY --chown="a b" --link a /'), "a"],
  ["case, BOM and CRLF", "\ufefffrom scratch\r\ncopy a \\\r\n  # b\r\n\r\n d/e /x/\r\n", "a d/ d/e"],
  ["the escape directive", "# escape=`\nFROM scratch\nWORKDIR c:\\\nCOPY a `\n b /x/", "a b"],
  ["a late directive is a comment", "\n# escape=`\nFROM scratch\nCOPY a \\\n b /x/", "a b"],
  ["a mount is a bind by default", scratch("RUN --mount=source=a,target=/v true"), "a"],
  ["a mount without a source takes all", scratch("RUN --mount=target=/v true"), EVERYTHING],
  ["a mount may quote fields", scratch(`RUN --mount='type=bind,"src=x,y",dst=/v' true`), "x,y", {
    files: { "x,y": "" },
  }],
  ["other mounts take nothing", scratch("RUN --mount=type=cache,target=/v --mount=type=secret,id=a true"), ""],
  ["a heredoc is not a source", scratch("COPY <<A a <<-'B' /x/", "COPY b /", "A", "\tCOPY d /", "\tB"), "a"],
  ["a heredoc after a space", scratch("RUN cat << END", "COPY b /", "END", "COPY a /"), "a"],
  ["quotes and shifts open no heredoc", scratch('RUN echo "<<EOF" $((1 << 2)) <<<x', "COPY a /", "RUN EOF"), "a"],
  ["stages outside the target", "FROM scratch AS one\nCOPY a /\nFROM scratch\nCOPY gone /", "a", { target: "ONE" }],
  [
    "stages by name, number and mount",
    scratch("COPY a /", "FROM scratch AS m", "COPY b /", "FROM scratch", "COPY d /") +
    "\nFROM scratch\nCOPY --from=0 d /\nRUN --mount=from=M,target=/m true",
    "a b",
  ],
  ["an argument's default", scratch("ARG F=a", "COPY $F /"), "a"],
  ["a build argument", scratch("ARG F=a", "COPY $F /"), "b", { buildArgs: { F: "b" } }],
  ["an undeclared build argument", scratch("COPY ${F:-a} /"), "a", { buildArgs: { F: "b" } }],
  ["ENV in its old form", scratch("ENV F d/e", "COPY $F /"), "d/ d/e"],
  ["platform arguments", scratch("ARG TARGETARCH", "COPY $TARGETARCH /"), "arm64", {
    files: { arm64: "" },
    stack: { platform: "linux/arm64" },
  }],
  ["an image's ENV", "FROM base\nCOPY $F /", "b", { images: { base: { env: ["F=b"] } } }],
  ["an unknown image's ENV widens", "FROM base\nENV G=$F\nCOPY ${G:-a} /", EVERYTHING],
  ["an unknown image alone does not", "FROM base\nENV F=a PATH=/x:$PATH\nCOPY $F /", "a"],
  ["an image's ONBUILD", "FROM base", "a", { images: { base: { onBuild: ["COPY a /"] } } }],
  ["a stage's ONBUILD", "FROM scratch AS p\nONBUILD COPY a /\nFROM p\nONBUILD COPY b /", "a"],
  ["a foreign frontend may read anything", "# syntax=example/other\nkey: value", EVERYTHING],
  ["the usual frontend does not", `# syntax=mirror:5000/docker/dockerfile:1\n${scratch("COPY a /")}`, "a"],
  [
    "pinned remotes",
    scratch(`ADD git@host:r.git#${COMMIT}:dir /`, "ADD --checksum=sha256:1 https://host/f a /x/"),
    "a",
  ],
  ["--parents takes **", scratch("COPY --parents **/*.md /"), "d/ d/f.md"],
  ["--exclude", scratch("COPY --exclude=*.md d /"), "d/ d/e"],
  ["--exclude binds one source", scratch("COPY --exclude=*.md d /", "COPY --exclude=e d /"), "d/ d/e d/f.md"],
  ["a linked source brings its target", scratch("COPY l /"), "d/ d/e l m", { files: { l: "-> m/e", m: "-> /d" } }],
  ["a link in a directory does not", scratch("COPY g /"), "g/ g/l", { files: { "g/l": "-> ../a" } }],
  ["links back up do not multiply", scratch(`COPY ${"l*/".repeat(50)}a /`), "a l1 l2", {
    files: { l1: "-> .", l2: "-> ." },
  }],
  ["a ! line reaches into an ignored directory", scratch("COPY . /"), "d/ d/e", {
    files: { ".dockerignore": "*\n!d/e\n!g/none", "g/x": "" },
  }],
  ["the Dockerfile's own ignore file comes first", scratch("COPY d /"), "d/ d/e", {
    files: { ".dockerignore": "d/e", "Dockerfile.dockerignore": "**/*.md" },
  }],
  ["the state directory is never included", scratch("COPY . /"), EVERYTHING, { files: { "state/x": "" } }],
];
for (const [name, Dockerfile, want, more] of closures) {
  Deno.test(`closure: ${name}`, async () => {
    using fixture = new Fixture({ ...TREE, Dockerfile, ...more?.files });
    assert.equal((await fixture.paths(more)).join(" "), want);
  });
}

const refusals: [dockerfile: string, code: Code, message: RegExp, files?: Files][] = [
  ["# only a comment", "dockerfile.invalid", /no FROM/],
  ["COPY a /", "dockerfile.invalid", /Dockerfile:1: COPY comes before/],
  ["FROM a b", "dockerfile.invalid", /:1: FROM is malformed/],
  ["FROM base:$TAG", "dockerfile.invalid", /:1: "base:\$TAG" does not expand/],
  ["# escape=x\nFROM scratch", "dockerfile.invalid", /:1: "x" cannot be the escape/],
  ["F\0R\0O\0M\0", "dockerfile.invalid", /NUL/],
  ["#".repeat(2 ** 20 + 1), "dockerfile.invalid", /larger than 1 MiB/],
  ["FROM scratch\n".repeat(1001), "dockerfile.invalid", /:1001: more than 1000 stages/],
  [scratch("", "CPY a /"), "dockerfile.invalid", /:3: unknown instruction "CPY"/],
  [scratch("COPY a"), "dockerfile.invalid", /:2: COPY needs/],
  [scratch("RUN <<EOF", "true"), "dockerfile.invalid", /:2: the heredoc "EOF" never ends/],
  [scratch("COPY --from=0 a /"), "dockerfile.invalid", /:2: stage "0" depends on itself/],
  [scratch("COPY --from=3 a /"), "dockerfile.invalid", /no stage 3/],
  [scratch("ADD https://host/r.git#main /"), "dockerfile.unpinned", /:2: ADD of a git/],
  [scratch(`ADD git://host/r#${COMMIT.slice(0, 12)} /`), "dockerfile.unpinned", /:2: ADD of a git/],
  [scratch("ARG U=https://host/f", "ADD $U /"), "dockerfile.unpinned", /:3: ADD of a URL/],
  ["FROM unseen\nARG V\nADD https://host/${V#v}/f /", "dockerfile.unpinned", /:3: ADD of a URL/],
  [scratch("COPY gone /"), "context.missing_source", /:2: "gone" is not in the build context/],
  [scratch("COPY l /"), "context.missing_source", /"l" is not in/, { l: "-> l" }],
  [scratch("COPY l /"), "context.missing_source", /"l" is not in/, { l: "-> /etc/passwd" }],
  [scratch("COPY d/e /"), "context.missing_source", /left out by the ignore file/, { ".dockerignore": "d" }],
  [scratch("COPY d /"), "context.missing_source", /left out/, { ".dockerignore": "d\n!d/none" }],
  [scratch("COPY a /"), "dockerignore.invalid", /\.dockerignore:2: "\[x" is not/, { ".dockerignore": "b\n[x" }],
  [scratch("COPY a /"), "dockerignore.invalid", /CR alone/, { ".dockerignore": "a\rb\r" }],
  [scratch("COPY a /"), "dockerignore.invalid", /more than 5000/, { ".dockerignore": "x\n".repeat(5001) }],
];
for (const [Dockerfile, code, message, files] of refusals) {
  Deno.test(`refused: ${JSON.stringify(Dockerfile.slice(0, 50))} with ${message}`, async () => {
    using fixture = new Fixture({ ...TREE, Dockerfile, ...files });
    await assert.rejects(fixture.inputs(), { code, message });
  });
}

Deno.test("an address is no source in the context, even if its variables are unknown", async () => {
  const Dockerfile = "FROM unseen\nADD --checksum=sha256:0 https://host/$V/f /\nADD https://host/r.git#${COMMIT} /";
  using fixture = new Fixture({ ...TREE, Dockerfile });
  assert.deepEqual(await fixture.paths(), []);
});

Deno.test("a missing Dockerfile and a missing target are named", async () => {
  using fixture = new Fixture();
  await assert.rejects(fixture.inputs(), { code: "dockerfile.missing" });
  fixture.write({ Dockerfile: "FROM scratch AS one" });
  await assert.rejects(fixture.inputs({ target: "two" }), { code: "dockerfile.invalid", next: /one/ });
});

Deno.test("each reachable image is asked for once, in build order", async () => {
  using fixture = new Fixture({
    Dockerfile: "# syntax=docker/dockerfile:1\nARG V=1\nFROM unreached\nFROM --platform=$BUILDPLATFORM go:$V AS go\n" +
      "FROM base\nCOPY --from=go / /\nCOPY --from=tool / /\nRUN --mount=from=base,target=/b true",
  });
  const asked: unknown[] = [];
  const imageFacts = (image: unknown) => Promise.resolve(void asked.push(image));
  const { images } = await fixture.inputs({ buildArgs: { V: "2" }, options: { imageFacts } });
  assert.deepEqual(images, [
    { reference: "docker/dockerfile:1" },
    { reference: "base" },
    { reference: "go:2", platform: "linux/amd64" },
    { reference: "tool" },
  ]);
  assert.deepEqual(asked, images);
});

Deno.test("a failure to get an image propagates", async () => {
  using fixture = new Fixture({ Dockerfile: "FROM base" });
  const imageFacts = () => Promise.reject(new BosnError("image.not_found", "gone", ""));
  await assert.rejects(fixture.inputs({ options: { imageFacts } }), { code: "image.not_found" });
});

Deno.test("a FIFO is left out, and a name that is not UTF-8 is refused unless ignored", {
  ignore: Deno.build.os !== "linux",
}, async () => {
  using fixture = new Fixture({ Dockerfile: scratch("COPY d /"), "d/e": "" });
  const shell = (script: string) => new Deno.Command("sh", { args: ["-c", script], cwd: fixture.context }).output();
  await shell("mkfifo d/pipe");
  assert.deepEqual(await fixture.paths(), ["d/", "d/e"]);
  await shell("mkdir d/bad && touch d/bad/$(printf '\\377')");
  await assert.rejects(fixture.inputs(), { code: "context.unreadable", message: /not UTF-8/ });
  fixture.write({ ".dockerignore": "d/bad" });
  assert.deepEqual(await fixture.paths(), ["d/", "d/e"]);
});
