// An executable that believes it was compiled, for machines that cannot compile one. Run as a program, this writes
// one in the directory given and prints its path, for TEST_BOSN.
import { resolve } from "node:path";
import { encode, shellWord } from "../../src/base/text.ts";
import { selfCommand } from "../../src/platform/self.ts";

const CHECKOUT = resolve(import.meta.dirname!, "../..");

export function writeStandIn(directory: string, name = "bosn") {
  const [deno, run, ...rest] = selfCommand({ compiled: false, executable: Deno.execPath(), root: CHECKOUT }, []);
  const argv = [deno, run, `--preload=${CHECKOUT}/tests/support/as_compiled.ts`, ...rest];
  const path = resolve(directory, name);
  Deno.mkdirSync(directory, { recursive: true });
  Deno.writeTextFileSync(path, `#!/bin/bash\nSTAND_IN=$0 exec -a "$0" ${argv.map(shellWord).join(" ")} "$@"\n`, {
    mode: 0o755,
  });
  return path;
}

if (import.meta.main) Deno.stdout.writeSync(encode(`${writeStandIn(Deno.args[0] ?? ".", Deno.args[1])}\n`));
