// Reads free space inside a container, for an engine whose disk this process cannot read.
import { within } from "../../base/abort.ts";
import { SECOND } from "../../base/clock.ts";
import { decode, encode, shellWord } from "../../base/text.ts";
import type { EngineApi } from "../../engine/api.ts";
import { Exec, scriptArgv } from "../../engine/exec.ts";
import { spaceOf } from "../../base/platform/disk_space.ts";
import type { DiskSpace } from "../../store/registry/measurement.ts";

export const STAT = ["stat", "-f", "-c", "%S %b %a %c %d", "/"] as const;
const LOOP = `while read -r _; do ${STAT.map(shellWord).join(" ")} || exit; done`;
/** Longer than this, and its container has been paused. */
const ANSWER_WITHIN_MS = 2 * SECOND;

export function parseStat(output: string): DiskSpace | undefined {
  const [bsize = 0, blocks = 0, bavail = 0, files = 0, ffree = 0] =
    /^(\d+) (\d+) (\d+) (\d+) (\d+)\r?$/m.exec(output)?.slice(1).map(Number) ?? [];
  return blocks > 0 ? spaceOf({ bsize, blocks, bavail, files, ffree }) : undefined;
}

/** A shell that stays open, since starting one takes as long as a fast writer needs for 100 MB. */
export class SpaceShell implements Disposable {
  private constructor(readonly containerId: string, private readonly exec: Exec) {}

  static async open(api: EngineApi, containerId: string): Promise<SpaceShell> {
    return new SpaceShell(containerId, await Exec.start(api, containerId, { argv: scriptArgv(LOOP), user: "0" }));
  }

  /** Undefined if the shell has ended or does not answer. */
  async read(): Promise<DiskSpace | undefined> {
    await this.exec.write(encode("\n"));
    const answer = await within(ANSWER_WITHIN_MS, this.exec.read(), () => new Error("no answer")).catch(() => null);
    return answer ? parseStat(decode(answer.bytes)) : undefined;
  }

  /** Whether it ended because the image has no `sh` or no `stat`. */
  async lacksTools(): Promise<boolean> {
    return [126, 127].includes(await this.exec.exitCode(AbortSignal.timeout(SECOND / 4)).catch(() => 0) ?? 0);
  }

  [Symbol.dispose](): void {
    this.exec[Symbol.dispose]();
  }
}
