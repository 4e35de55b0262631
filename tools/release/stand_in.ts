// The nearest thing to the compiled executable, for machines that cannot get its runtime. The files that `deno compile`
// embeds are written out, and run with no cache and no network, and with macOS's limit of 256 open files.

import { dirname, resolve } from "node:path";
import { MINUTE } from "../../src/base/clock.ts";
import { encode, shellWord } from "../../src/base/text.ts";
import { OPEN_FILES_WANTED, selfCommand } from "../../src/base/platform/self.ts";
import { run } from "../engine/run.ts";
import { COMPILE_FLAGS } from "./compile_flags.ts";
import { readEmbedded } from "./embedded.ts";

const CHECKOUT = resolve(import.meta.dirname ?? ".", "../..");
const USUAL_FILE_LIMIT = 256;

/** Makes the program believe that it was compiled. Unlike the compiled runtime, Deno raises its limit on open files. */
const PRELOAD =
  `const [executable, limit] = [Deno.realPathSync(Deno.env.get("STAND_IN")), Deno.env.get("STAND_IN_FILES")];
for (const name of ["STAND_IN", "STAND_IN_FILES"]) Deno.env.delete(name);
Object.assign(Deno, { build: { ...Deno.build, standalone: true }, execPath: () => executable });
new Deno.Command("/usr/bin/prlimit", { args: ["--pid=" + Deno.pid, "--nofile=" + limit + ":"] }).outputSync();
`;

/** Writes the program's files into the directory. Returns the text of a script that stands in for the executable. */
export async function unpackStandIn(directory: string): Promise<string> {
  const output = `${directory}/compiled`;
  await run(Deno.execPath(), [...COMPILE_FLAGS, `--output=${output}`, "main.ts"], {
    cwd: CHECKOUT,
    env: { DENORT_BIN: Deno.execPath() },
    timeoutMs: 10 * MINUTE,
  });
  const write = (path: string, bytes: Uint8Array): void => {
    Deno.mkdirSync(dirname(`${directory}/${path}`), { recursive: true });
    Deno.writeFileSync(`${directory}/${path}`, bytes);
  };
  for (const [path, { code }] of readEmbedded(await Deno.readFile(output)).files) {
    write(path.replace(/^\.deno_compile_node_modules\/[^/]+\/((?:@[^/]+\/)?[^/]+)\/[^/]+/, "node_modules/$1"), code);
  }
  await Deno.remove(output);
  write("npm/nested.json", Deno.readFileSync(`${CHECKOUT}/npm/nested.json`));
  write("preload.js", encode(PRELOAD));
  const [deno = "", verb = "", ...rest] = selfCommand(
    { compiled: false, executable: Deno.execPath(), root: directory },
    [],
  );
  const argv = [deno, verb, "--cached-only", "--no-code-cache", `--preload=${directory}/preload.js`, ...rest];
  return `#!/bin/bash
STAND_IN_FILES=$(ulimit -Sn); [ "$STAND_IN_FILES" = ${OPEN_FILES_WANTED} ] || STAND_IN_FILES=${USUAL_FILE_LIMIT}
export STAND_IN_FILES STAND_IN=$0 DENO_DIR=${shellWord(`${directory}/cache`)}
exec -a "$0" ${argv.map(shellWord).join(" ")} "$@"
`;
}
