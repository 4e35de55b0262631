import assert from "node:assert/strict";
import { autostartOn, launcherText } from "../../src/cli/integrations/autostart.ts";
import { crontabLine, launchdAgent, targetOf } from "../../src/cli/integrations/autostart_text.ts";
import { installPackages } from "../../tools/engine/debian.ts";
import { findPrograms, run } from "../../tools/engine/run.ts";

const ODD = `/a b/"it's" 100%h $HOME \${X} & <é> -- \\`;
const launch = {
  argv: ["/odd/deno", ODD],
  env: { BOSN_CONFIG: ODD },
  target: { programs: [ODD], stateDirectory: ODD },
};
const hostOf = (os) => ({ os, uid: 501, gid: 20, env: { HOME: "/home/me", USERPROFILE: "C:\\Users\\me" } });

Deno.test("each launcher takes the place of Python bosn's, and tells what it needs", () => {
  const pythons = {
    linux: "/home/me/.config/systemd/user/bosn-daemon.service",
    darwin: "/home/me/Library/LaunchAgents/io.github.zackees.bosn.plist",
    windows: "C:\\Users\\me\\AppData\\Roaming\\Microsoft\\Windows\\Start Menu\\Programs\\Startup\\bosn-daemon.cmd",
  };
  for (const [os, path] of Object.entries(pythons)) {
    const { files: [file], replaces } = autostartOn(hostOf(os));
    assert.ok([file.path, ...replaces].includes(path), os);
    assert.deepEqual(targetOf(launcherText(file.content(launch))), launch.target);
  }
  assert.equal(targetOf("ExecStart=/usr/bin/python3 -m bosn __daemon"), undefined);
});

Deno.test("a real parser reads every path back from the launchd agent", async () => {
  await installPackages(() => findPrograms("python3").length > 0 ? [] : ["python3"]);
  const script = "import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))";
  assert.deepEqual(JSON.parse((await run("python3", ["-c", script], { stdin: launchdAgent(launch) })).stdout), {
    Label: "io.github.zackees.bosn",
    ProgramArguments: launch.argv,
    EnvironmentVariables: launch.env,
    ProcessType: "Interactive",
    AbandonProcessGroup: true,
    RunAtLoad: true,
    SoftResourceLimits: { NumberOfFiles: 10240 },
    StartInterval: 300,
  });
});

Deno.test("the Windows launcher hides the window, and keeps percent signs, accents and a closing backslash", () => {
  const argv = ["C:\\José & co\\%TEMP%\\bosn.exe", "D:\\"];
  const bytes = autostartOn(hostOf("windows")).files[0].content({ ...launch, argv });
  assert.deepEqual([...bytes.slice(0, 2)], [0xff, 0xfe]);
  const lines = launcherText(bytes).split("\r\n").map((line) => line.trim());
  assert.ok(lines.includes(String.raw`env("BOSN_LAUNCH") = """C:\José & co\%TEMP%\bosn.exe"" ""D:\\"""`));
  assert.ok(lines.includes('shell.Run "%BOSN_LAUNCH%", 0, True'));
});

Deno.test("the crontab line has no bare percent sign, and gives the shell every path", async () => {
  const line = crontabLine({ ...launch, argv: ["sh", "-c", 'printf "%s\\n" "$0" "$BOSN_CONFIG" >&2', ODD] });
  assert.doesNotMatch(line, /(?<!\\)%/);
  assert.equal((await run("sh", ["-c", line.replace("*/5 * * * * ", "")])).stderr, `${ODD}\n${ODD}\n`);
});
