// Real shells on a real terminal: keys go in, and what counts is the arguments that bosn is then called with.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { offerFor } from "../../src/cli/completions/candidates.ts";
import { SHELLS as SYNTAXES } from "../../src/cli/completions/shells.ts";
import { readTypedLine } from "../../src/cli/completions/typed_line.ts";
import { parseManifest } from "../../src/config/manifest/manifest.ts";
import { installPackages } from "../../tools/engine/debian.ts";
import { findPrograms } from "../../tools/engine/run.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { BOSN } from "../support/project.ts";
import { Running } from "../support/running.ts";

const HOSTILE = "$(touch run) `touch run`;touch run&'\" \\ !! * {a,b} %s é:x";
const MANIFEST = `
stack.web = { image = "x", default = true }
stack.worker.image = "x"
task."test:unit".cmd = "make"
task."ab c".cmd = "x"
task."ab$d".cmd = "x"
task.gc.cmd = "reserved"
task.up.cmd = "shadows the verb"
task.${JSON.stringify(`odd${HOSTILE}`)}.cmd = ${JSON.stringify(`${HOSTILE}\n\x1b[2J`)}
`;

const offers: [line: string, want: string][] = [
  ["bosn d", "disable down docker done doctor daemon"],
  ["A=1 bosn --json --state-dir st te", "test:unit"],
  ["bosn :u", ":up"],
  ["bosn up --re", "--result --resource-ceiling"],
  ["bosn :up --re", "--rebuild --resource-ceiling"],
  ["bosn g", "gc guide"],
  ["bosn run --task g", "gc"],
  ["bosn run --stack ", "web worker"],
  ["bosn gc --build-cache=o", "--build-cache=owned --build-cache=off"],
  ["bosn --engine ", "docker podman"],
  ["bosn gc --constructor ", ""],
  ["bosn adopt --transfer ", ""],
  ["bosn pack ", "save ls use rm"],
  ["bosn pack save ", ""],
  ["bosn help wh", "why"],
  ["bosn --manifest ", "files"],
  ["bosn run ls --st", "files"],
  ["bosn docker --st", "files"],
  ["bosn test:unit -- --st", "files"],
];
Deno.test("completion offers what the parser would take there", () => {
  const lookups = { manifest: () => parseManifest("/w/bosn.toml", MANIFEST, "/w"), values: () => [] };
  for (const [line, want] of offers) {
    const offer = offerFor(readTypedLine(line), lookups);
    assert.equal(offer === "files" ? offer : offer.map(({ word }) => word).join(" "), want, line);
  }
});

// Bash inserts what several replies share, which can be half of an escape.
Deno.test("a reply to bash continues a lone backslash", () => {
  assert.equal(SYNTAXES.get("bash")!.format({ word: "ab c" }, readTypedLine("bosn ab\\"), "ab\\"), "ab\\ c");
});

const keystrokes: [keys: string, argv: string[]][] = [
  ["stat\t--prom\t", ["status", "--prometheus"]],
  ["test:u\t", ["test:unit"]],
  ["run --stack=wo\t--result not\t", ["run", "--stack=worker", "--result", "notes.txt"]],
  ["--manifest=oth\tshell --stack e\t", ["--manifest=other.toml", "shell", "--stack", "elsewhere"]],
  [":sh\te\t", [":shell"]],
  ["ab\\$\t", ["ab$d"]],
  ["od\t", [`odd${HOSTILE}`]],
  ["'od\t", [`odd${HOSTILE}`]],
  ['"od\t', [`odd${HOSTILE}`]],
];

const SHELLS = {
  bash: ["bash --norc -i", 'eval "$(bosn :completions bash)"'],
  zsh: ["zsh -fi", 'autoload compinit; compinit -uD; eval "$(bosn :completions zsh)"'],
  fish: ["fish --no-config -i", "set fish_autosuggestion_enabled 0; bosn :completions fish | source"],
};

for (const [name, [command, load]] of Object.entries(SHELLS)) {
  const title = `${name} completes verbs, flags, tasks, stacks and files, and runs no task's name`;
  // It is util-linux's `script` that provides the terminal.
  Deno.test(title, { ignore: Deno.build.os !== "linux" }, async () => {
    await installPackages(() => findPrograms(name).length > 0 ? [] : [name]);
    const root = Deno.makeTempDirSync();
    const files = {
      "bosn.toml": MANIFEST,
      "other.toml": 'stack.elsewhere.image = "x"',
      "notes.txt": "",
      "calls": "",
      "bosn": `#!/bin/sh\n[ "$1" = :completions ] && exec "$REAL" "$@"\nprintf '%s\\t' "$@" >>calls; echo >>calls`,
    };
    for (const [file, text] of Object.entries(files)) Deno.writeTextFileSync(`${root}/${file}`, text, { mode: 0o755 });
    const shell = new Running(
      new Deno.Command("script", {
        args: ["-qec", `stty cols 200 rows 50; exec ${command}`, "/dev/null"],
        cwd: root,
        env: {
          PATH: `${root}:${Deno.env.get("PATH")}`,
          REAL: BOSN,
          TERM: "dumb",
          LC_ALL: "C.UTF-8",
          HISTFILE: "/dev/null",
          INPUTRC: "/dev/null",
          XDG_CONFIG_HOME: root,
          XDG_DATA_HOME: root,
        },
        stdin: "piped",
        stdout: "piped",
        stderr: "piped",
      }).spawn(),
    );
    const calls = () => Deno.readTextFileSync(`${root}/calls`).split("\n").slice(0, -1);
    try {
      await shell.type(`${load}; bosn loaded\n`);
      await waitFor(`${name} to load the script`, () => calls().length > 0);
      for (const [index, [keys, argv]] of keystrokes.entries()) {
        await shell.type(`bosn ${keys}\n`);
        const call = await waitFor(`${name} to run ${JSON.stringify(keys)}`, () => calls()[index + 1]);
        assert.deepEqual(call.split("\t").slice(0, -1), argv, shell.stdout);
      }
      assert.ok(!existsSync(`${root}/run`));
    } finally {
      shell.kill("SIGKILL");
      await shell.finished;
      Deno.removeSync(root, { recursive: true });
    }
  });
}
