import { isDeepStrictEqual } from "node:util";
import type { Failure } from "../base/errors.ts";
import { shellWord } from "../base/text.ts";
import { formatBytes, MIB } from "../base/units.ts";
import type { Container, Volume } from "../engine/objects.ts";
import { isOwnedBy } from "../model/labels.ts";
import type { Space } from "../registry/measurement.ts";
import type { Journal } from "./journal.ts";

/** What holds the volume's name now. `stand-in`: a new volume that one of our commands made while the name was free. */
export type Occupant = "nothing" | "source" | "target" | "stand-in" | "stranger";

export function occupantOf(volume: Volume | undefined, { from, to, registry }: Journal): Occupant {
  if (!volume) return "nothing";
  if (isDeepStrictEqual(volume.labels, to)) return "target";
  if (isDeepStrictEqual(volume.labels, from)) return "source";
  return isOwnedBy(registry, volume) ? "stand-in" : "stranger";
}

export type Resumption = "start-again" | "abandon" | "finish" | "replace-source" | "fill" | "refill" | "keep-both";

/** How to resume a relabel. The complete data is in the staging volume while that is sealed, else in the named one. */
export function resumption(sealed: boolean, occupant: Occupant): Resumption {
  if (!sealed) return occupant === "target" ? "finish" : occupant === "source" ? "start-again" : "abandon";
  if (occupant === "source") return "replace-source";
  if (occupant === "target") return "refill";
  return occupant === "stranger" ? "keep-both" : "fill";
}

export function backingObstacle(
  volume: string,
  { driver = "local", options = {} }: Pick<Volume, "driver" | "options">,
): Failure | undefined {
  if (driver === "local" && Object.keys(options).length === 0) return undefined;
  const lost = driver === "local" ? `driver options (${Object.keys(options).join(", ")})` : `driver (${driver})`;
  return {
    code: "adopt.failed",
    message: `Making ${volume} anew would lose its ${lost}.`,
    next: "Leave it as it is, or copy its files into a plain volume yourself.",
  };
}

/** A stopped container counts too, since the engine keeps the volume for it. */
export function useObstacle(volume: string, containers: readonly Container[]): Failure | undefined {
  const users = containers.filter(({ volumes }) => volumes.includes(volume)).map(({ names, id }) => names[0] ?? id);
  if (users.length === 0) return undefined;
  return {
    code: "adopt.in_use",
    message: `${volume} is referenced by ${users.length === 1 ? "the container" : "containers"} ${users.join(", ")}.`,
    next: `When nothing there is needed, run \`docker rm -f ${users.map(shellWord).join(" ")}\`, then try again.`,
  };
}

const SPARE_BYTES = 16 * MIB;

/** Space for one copy is enough, since the source is removed before the second is made. Unknown space passes. */
export function spaceObstacle(volume: string, bytes: number, space: Space | undefined): Failure | undefined {
  const free = Math.min(space?.engine.freeBytes ?? Infinity, space?.host?.freeBytes ?? Infinity);
  const needed = bytes + SPARE_BYTES;
  if (free >= needed) return undefined;
  return {
    code: "adopt.no_space",
    message: `Relabelling ${volume} needs ${formatBytes(needed)} of free space, and there is ${formatBytes(free)}.`,
    next: `Free some, for example with \`bosn gc --apply --free ${
      Math.ceil((needed - free) / MIB)
    }MiB\`, then try again.`,
  };
}
