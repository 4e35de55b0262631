// `bosn scan -i` in a real terminal, which tmux provides.
import assert from "node:assert/strict";
import { systemClock } from "../../src/base/clock.ts";
import { shellWord } from "../../src/base/text.ts";
import { installPackages } from "../../tools/engine/debian.ts";
import { findPrograms } from "../../tools/engine/run.ts";
import { trashed } from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { engineForThisFile } from "../support/engine.ts";
import { BOSN, type Project } from "../support/project.ts";
import { NAMED, script } from "../support/story.ts";

const test = composeTests(engineForThisFile());

/** The shell prints the terminal's settings before and after the program, so a test can compare them. */
async function openBrowser(project: Project) {
  await installPackages(() => findPrograms("tmux").length > 0 ? [] : ["tmux"]);
  const tmux = (...args: string[]) => project.ok(["-u", "-S", `${project.root}/tmux`, ...args], { program: "tmux" });
  const program = `sh -c 'echo $$ >../pid; exec "$0" scan -i' ${shellWord(BOSN)}`;
  const line = `before=$(stty -g); ${program}; code=$?; [ $before = $(stty -g) ] && echo "restored, $code"; sleep 600`;
  await tmux("-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", line);
  return {
    tmux,
    /** Presses the keys, and returns the screen once it matches. */
    async press(keys: string[], expected: RegExp) {
      if (keys.length > 0) await tmux("send-keys", ...keys);
      for (const deadline = Date.now() + 60_000;; await systemClock.sleep(50)) {
        const screen = await tmux("capture-pane", "-p");
        if (expected.test(screen)) return screen;
        assert.ok(Date.now() < deadline, `${expected} never showed:\n${screen}`);
      }
    },
    [Symbol.asyncDispose]: async () => void await tmux("kill-server"),
  };
}

test("scan -i opens a volume's folders, says why it stays, and removes what is marked", NAMED, async (project) => {
  await script(
    project,
    `plain compose up -d
    plain compose exec -T db sh -c 'mkdir -p "/data/big one/inner"; dd if=/dev/urandom of="/data/big one/inner/f" bs=1M count=30'
    plain run --rm -v stale:/data $BASE dd if=/dev/urandom of=/data/f bs=1M count=20`,
  );
  await using browser = await openBrowser(project);
  await browser.press([], /^> +30\S* MiB +█{10} +\S+app\d+ +project, running\n +20\S* MiB .* stale +volume/m);
  await browser.press(["Enter"], /^> .* app\d+_data +volume/m);
  await browser.press(["w"], /_data stays: the container app\d+-db-1 refers to it/);
  await browser.press(["Right"], /^> +30\S* MiB +█{10} +big one\/$/m);
  await browser.press(["Enter"], /^> .* inner\/$/m);
  await browser.press(["Space"], /Only a whole volume can be removed/);
  await browser.press(["Left", "Left", "Left", "Space", "Down", "Space"], /Marked: 2 rows/);
  const plan = await browser.press(["q"], /Remove it\? \[y\/N\]/);
  assert.match(plan, /Would remove 20\S* MiB:\n.* stale +1 volume\nSkipped \S+: it runs/);
  assert.ok(await project.exists("volume", "stale"));
  await browser.press(["y", "Enter"], /To undo: bosn restore stale\nrestored, 0/);
  assert.deepEqual(await trashed(project), ["stale"]);
});

test("scan -i gives the terminal back, and removes nothing, however else it ends", {}, async (project) => {
  await script(project, "plain run --rm -v kept:/data $BASE dd if=/dev/urandom of=/data/f bs=1M count=40");
  const endings = {
    "130": (browser) => browser.tmux("send-keys", "C-c"),
    "143": () => Deno.kill(Number(Deno.readTextFileSync(`${project.root}/pid`)), "SIGTERM"),
    "0": async (browser) => {
      await browser.press(["q"], /Remove it\?/);
      await browser.press(["Enter"], /Nothing was removed/);
    },
  };
  for (const [code, end] of Object.entries(endings)) {
    await using browser = await openBrowser(project);
    await browser.press([], /^> .* kept /m);
    await browser.press(["Space"], /Marked: 1 row/);
    await end(browser);
    await browser.press([], new RegExp(`restored, ${code}`));
    assert.equal((await browser.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}")).trim(), "0 1 1");
  }
  assert.ok(await project.exists("volume", "kept"));
  await project.fails("parse.invalid", ["scan", "-i"]);
});
