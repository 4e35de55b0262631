// Decides what a dev container runs by itself: the ENTRYPOINT and command that Docker would have started it with.
import type { DevContainer } from "../../config/manifest/devcontainer/translate.ts";
import type { MainCommand } from "../../config/manifest/stack.ts";
import type { ImageDetails } from "../../engine/objects.ts";

export interface MainFacts {
  readonly service: DevContainer["service"];
  readonly overrideCommand: boolean | undefined;
  readonly image: Pick<ImageDetails, "entrypoint" | "command" | "workdir">;
  readonly user: string;
  readonly hasVolumes: boolean;
  /** The image is a copy of a sandbox, and so has lost the ENTRYPOINT and CMD of the original. */
  readonly isCopy: boolean;
  /** The sandbox is a session's or one for `--inside`, and so has the same volumes as its worktree's other sandboxes. */
  readonly sharesVolumes: boolean;
}

/** The usual commands that only keep a container alive. */
const IDLE = /^((\/bin\/)?(ba)?sh -c )?(sleep \w+|tail -f \/dev\/null|while sleep \d+; do :; done)$/;

/** Returns the command to run or, if there is one that cannot be run, the words that say so. */
export function chooseMainCommand(facts: MainFacts): { main?: MainCommand; unhonoured?: string } {
  const { service, image, user, overrideCommand = service === undefined } = facts;
  if (overrideCommand || service?.runsInCompose) return {};
  if (facts.isCopy && !service?.entrypoint) return { unhonoured: "the ENTRYPOINT and command in a copy of a sandbox" };
  // As in Docker, an entrypoint of the service's own drops the image's CMD.
  const command = service?.command ?? (service?.entrypoint ? [] : image.command);
  const argv = [...service?.entrypoint ?? image.entrypoint, ...command];
  if (argv.length === 0 || IDLE.test(argv.join(" "))) return {};
  // Two copies of a database on one volume would corrupt it.
  const mayWriteVolumes = facts.hasVolumes && !IDLE.test(command.join(" "));
  if (mayWriteVolumes && facts.sharesVolumes) {
    return { unhonoured: "the ENTRYPOINT and command in a sandbox that shares its volumes" };
  }
  return { main: { argv, user, directory: service?.workdir || image.workdir || "/", mayWriteVolumes } };
}
