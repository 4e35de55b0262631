// Commands that run once in a container, or once each time it starts. The container itself remembers, so they do not run
// again when the daemon restarts.
import { concat } from "../base/byte_stream.ts";
import { sha256 } from "../base/hash.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { decode } from "../base/text.ts";
import type { Watcher } from "./build/job.ts";
import { Exec, runToEnd, scriptArgv } from "../engine/exec.ts";
import type { Container } from "../engine/objects.ts";
import { type ExecContext, runSteps } from "./exec/step.ts";
import type { Lifecycle } from "../config/manifest/stack.ts";
import type { Environment } from "../base/platform/host.ts";

/** /dev is made afresh at each start. */
const MARKERS = {
  "root-create": "/.bosn-prepared",
  "create": "/.bosn-created",
  "root-start": "/dev/.bosn-entered",
  "main": "/dev/.bosn-main",
  "start": "/dev/.bosn-started",
  "after-ready": "/dev/.bosn-after-ready",
  "door": "/.bosn-door",
} as const;
const REMEMBERED = 1000;

const PROBE = `
shell=$(grep "^[^:]*:[^:]*:$(id -u):" /etc/passwd | head -n 1); shell=\${SHELL:-\${shell##*:}}
[ -x "$shell" ] || shell=/bin/sh
exec "$shell" "$1" 'printf "\\0bosn\\0"; cat /proc/self/environ; printf "bosn\\0"' </dev/null 2>/dev/null`;
const PROBE_WITHIN_MS = 10_000;

export class Hooks {
  readonly #done = new Set<string>();
  readonly #probed = new Map<string, Promise<Environment>>();
  readonly #locks = new KeyedLock();

  /** Runs the lines unless they have run, with this same `cause`, since the marker was last cleared. */
  async once(
    marker: keyof typeof MARKERS,
    { id, details }: Container,
    { context, lines, cause }: { context: ExecContext; lines: readonly string[]; cause?: unknown },
    watcher: Watcher,
    stop: AbortSignal,
  ): Promise<void> {
    if (lines.length === 0) return;
    const hash = sha256(JSON.stringify([lines, cause]));
    const key = `${id} ${details?.stoppedAt} ${marker} ${hash}`;
    using _lock = await this.#locks.acquire(`${id} ${marker}`);
    if (this.#done.has(key)) return;
    const asRoot = async (script: string): Promise<boolean> =>
      (await runToEnd(context.api, id, { argv: scriptArgv(script, MARKERS[marker], hash), user: "0" })).exitCode === 0;
    if (!await asRoot('read -r done <"$1" && [ "$done" = "$2" ]')) {
      await runSteps(context, marker === "after-ready" ? "after_ready" : "lifecycle", lines, watcher, stop);
      await asRoot('echo "$2" >"$1"');
      // The hook's commands may have changed the shell's start-up files.
      for (const probed of this.#probed.keys()) if (probed.startsWith(id)) this.#probed.delete(probed);
    }
    for (const done of this.#done) {
      if (done.startsWith(`${id} ${details?.stoppedAt} ${marker} `) || this.#done.size > REMEMBERED) {
        this.#done.delete(done);
      }
    }
    this.#done.add(key);
  }

  /** Tools that a feature installs are often put on PATH only by the shell's start-up files. */
  async environmentOf(
    { containerEnv, remoteEnv, probe }: Lifecycle,
    container: Container,
    { api, user }: Pick<ExecContext, "api" | "user">,
  ): Promise<Environment> {
    const ask = async (): Promise<Environment> => {
      using exec = await Exec.start(api, container.id, {
        argv: scriptArgv(PROBE, probe ?? ""),
        user,
        env: containerEnv,
      });
      const timer = setTimeout(() => exec[Symbol.dispose](), PROBE_WITHIN_MS);
      const chunks: Uint8Array[] = [];
      for (let part = await exec.read(); part; part = await exec.read()) chunks.push(part.bytes.slice());
      clearTimeout(timer);
      const [, listed = ""] = decode(concat(chunks)).split("\0bosn\0");
      const pairs = listed.split("\0").map((one) => /^([^=]+)=(.*)$/s.exec(one)?.slice(1) ?? []);
      return Object.fromEntries(pairs.filter(([name]) => name && !/^(_|PWD|OLDPWD|SHLVL)$/.test(name)));
    };
    const key = `${container.id} ${container.details?.stoppedAt} ${
      sha256(JSON.stringify([user, probe, containerEnv]))
    }`;
    if (this.#probed.size > REMEMBERED) this.#probed.clear();
    const probed = probe && await this.#probed.getOrInsertComputed(key, ask).catch((error) => {
      this.#probed.delete(key);
      throw error;
    });
    return { ...containerEnv, ...probed || {}, ...remoteEnv };
  }
}
