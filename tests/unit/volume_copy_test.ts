// The two-pass copy on real directories: whatever happens between the passes, the copy ends up equal to its source.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { decode } from "../../src/base/text.ts";
import { localShell } from "../../src/engine/shell.ts";
import { VolumeFiles } from "../../src/store/volumes/files.ts";
import { planUpdate } from "../../src/store/volumes/stale_files.ts";

const PATHS = ["a", "b", "d", "d/a", "d/e", "d/e/f", "-odd name", "$(printf 'x\\377')"];
const path = fc.constantFrom(...PATHS).map((name) => `"./${name}"`);
const step = fc.oneof(
  fc.tuple(path, fc.constantFrom("1", "2", "long")).map(([to, text]) => `echo ${text} >${to}`),
  // Same size and time as before, which only the inode's own clock gives away.
  fc.tuple(path, fc.constantFrom("3", "4")).map(([to, text]) =>
    `[ -f ${to} ] && echo ${text} >${to} && touch -d 2020-01-01 ${to}`
  ),
  path.map((to) => `mkdir -p ${to}`),
  path.map((to) => `rm -rf ${to}`),
  path.map((to) => `[ -L ${to} ] || chmod 751 ${to}`),
  fc.tuple(path, path).map(([from, to]) => `mv -T ${from} ${to}`),
  fc.tuple(path, path).map(([from, to]) => `ln -T ${from} ${to}`),
  path.map((to) => `ln -sT nowhere ${to}`),
);
const DESCRIBE = `find . -printf '%p %y %m %T@ %l\\n' | sort; find . -type f -printf '%p %n ' -exec cat {} ';' | sort`;

async function sh(cwd: string, script: string) {
  const { stdout } = await new Deno.Command("sh", { args: ["-c", script], cwd, env: { LC_ALL: "C" } }).output();
  return decode(stdout);
}

Deno.test(
  { name: "a copy that is brought up to date equals its source", ignore: Deno.build.os !== "linux" },
  async () => {
    const steps = fc.array(step, { minLength: 4, maxLength: 12 });
    await fc.assert(
      fc.asyncProperty(steps, steps, async (first, second) => {
        const root = await Deno.makeTempDir();
        await sh(root, "mkdir -p from/_data to/_data");
        const files = new VolumeFiles(localShell, root, { hasGnuTools: true, seesProcesses: true });
        const [from, to] = [{ volume: "from" }, { volume: "to" }];
        await sh(`${root}/from/_data`, `${first.join("\n")}\nsleep 0.02`);
        // The plan allows a second for a coarse clock. Without that, it must still see every later change.
        const startedAt = Date.now() / 1000 + 0.99;
        const before = await files.list(from);
        await files.copy(from, to);
        const copied = await files.list(to);
        await sh(`${root}/from/_data`, second.join("\n"));
        await files.update(
          from,
          to,
          planUpdate({ startedAt, before, copied, now: await files.list(from), busyInodes: new Set() }),
        );
        assert.equal(await sh(`${root}/to/_data`, DESCRIBE), await sh(`${root}/from/_data`, DESCRIBE));
      }),
      { seed: 23, numRuns: 40 },
    );
  },
);

Deno.test("only a changed or busy file is copied again", () => {
  const file = (inode, changedAt = 0) => ({ type: "f", inode, sizeAndTime: "1 0", changedAt });
  const files = new Map([[".", { ...file("1"), type: "d" }], ["./rest", file("2")], ["./mapped", file("3")], [
    "./new",
    file("4", 100),
  ]]);
  const { copy } = planUpdate({ startedAt: 100, before: files, now: files, copied: files, busyInodes: new Set(["3"]) });
  assert.deepEqual(copy, ["./mapped", "./new"]);
});
