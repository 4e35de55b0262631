// A program that the daemon runs on the host for a caller, shown like a step of a build.
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { onAbort, unlessAborted } from "../../base/abort.ts";
import { SECOND } from "../../base/clock.ts";
import { attempt } from "../../base/errors.ts";
import { randomHex } from "../../base/text.ts";
import { waitAtMost } from "../../base/wait_at_most.ts";
import type { Watcher } from "../build/job.ts";
import { startedStep } from "../../engine/build_event.ts";
import type { Environment } from "../../base/platform/host.ts";
import { Tail } from "./step.ts";

export async function runOnHost(
  name: string,
  { argv: [program = "", ...args], cwd, env }: { argv: readonly string[]; cwd: string; env: Environment },
  watcher: Watcher,
  stop: AbortSignal,
): Promise<{ exitCode: number; tail: Tail }> {
  const step = startedStep(randomHex(6), name);
  const tail = new Tail();
  watcher(step);
  const streams = { stdin: "null", stdout: "piped", stderr: "piped" } as const;
  // In a group of its own, so that its children end with it.
  const child = new Deno.Command(program, { args, cwd, env, clearEnv: true, detached: true, ...streams }).spawn();
  using _ = onAbort(stop, () => attempt(() => Deno.kill(-child.pid, "SIGTERM")));
  const read = Promise.all([child.stdout, child.stderr].map(async (stream) => {
    for await (const text of createInterface({ input: Readable.from(stream) })) {
      tail.add(text);
      watcher({ type: "log", step: step.id, text });
    }
  }));
  const { code } = await unlessAborted(child.status, stop);
  // What it left in the background may hold its output open.
  await waitAtMost(read.then(() => {}), SECOND / 4);
  watcher({ ...step, state: code === 0 ? "done" : "failed", endedAt: Date.now() });
  return { exitCode: code, tail };
}
