// While the daemon has paused a container or is moving a volume, its death would leave that container or volume
// unusable until the next bosn command. So a shell waits beside it, and starts a new daemon if this one dies.

import { attempt } from "../base/errors.ts";
import type { Host } from "../platform/host.ts";
import { currentInstallation, selfCommand } from "../platform/self.ts";
import type { StatePaths } from "../platform/state_paths.ts";

/** The shell's input ends when the daemon dies. */
const SCRIPT = 'read -r _; [ -d "$1" ] && shift && exec "$@"';

export function restartIfKilled({ root }: StatePaths, host: Host): Disposable {
  if (host.os === "windows") return { [Symbol.dispose]() {} };
  const start = selfCommand(currentInstallation(), ["--state-dir", root, ":daemon", "start"]);
  const options = { cwd: "/", detached: true, stdin: "piped", stdout: "null", stderr: "null" } as const;
  const shell = attempt(() =>
    new Deno.Command("/bin/sh", { ...options, args: ["-c", SCRIPT, "bosn", root, ...start] }).spawn()
  );
  shell?.unref();
  return {
    [Symbol.dispose](): void {
      attempt(() => shell?.kill("SIGKILL"));
      void shell?.status.then(() => shell.stdin.close()).catch(() => {});
    },
  };
}
