// Says why the router refused a connection, and what would let it through.
import { formatDuration } from "../../base/units.ts";
import type { Refused } from "../../door/router/files.ts";
import { shortPath } from "../output.ts";

const USE_PRIVATE_PORT = "bosn cannot tell its checkout, so give it the port that `bosn port` prints.";

const CAUSES: Readonly<Record<Refused["reason"], (checkout: string) => string>> = {
  "other-user": () => `the caller was another user's process. ${USE_PRIVATE_PORT}`,
  "deleted-directory": () => "the caller's directory has been deleted. Start it again from a checkout.",
  "orphan-worktree": () => "the caller's worktree has lost its repository. Run `git worktree repair`.",
  "vm-proxy": () => `the caller was a container in Docker's virtual machine. ${USE_PRIVATE_PORT}`,
  "unknown-container": () => "the caller was a build, or a container that was not started through bosn.",
  "ambiguous": () => "two containers of the caller's checkout have this port. Stop one.",
  "down": (checkout) => `the service was down in ${checkout}.`,
  "focus-down": (checkout) =>
    `the caller was in no checkout, and the service was down in ${checkout}. \`bosn focus\` chooses another.`,
  "taken": () => "another program had the port, and got the callers of every checkout. Stop that program.",
};

export function refusalSentence({ port, at, reason, checkout }: Refused, now: number, home: string): string {
  const cause = CAUSES[reason](checkout === undefined ? "the main checkout" : shortPath(checkout, home));
  return `Port ${port}, ${formatDuration(Math.max(0, now - at))} ago: ${cause}`;
}
