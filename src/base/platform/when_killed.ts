import { attempt } from "../errors.ts";

/**
 * Until the result is disposed of, a shell waits beside this process, and runs the script if this process dies. The
 * shell learns of the death when its input ends. Windows has no such shell.
 */
export function whenKilled(script: string, args: readonly string[]): Disposable {
  const options = { cwd: "/", detached: true, stdin: "piped", stdout: "null", stderr: "null" } as const;
  const shell = attempt(() =>
    new Deno.Command("/bin/sh", { ...options, args: ["-c", `read -r _; ${script}`, "bosn", ...args] }).spawn()
  );
  shell?.unref();
  return {
    [Symbol.dispose](): void {
      attempt(() => shell?.kill("SIGKILL"));
      void shell?.status.then(() => shell.stdin.close()).catch(() => {});
    },
  };
}
