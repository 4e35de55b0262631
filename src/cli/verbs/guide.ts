import type { Call } from "../call.ts";

// Users paste the guide into files that nobody updates, so the guide names no task and no default.
const GUIDE = `## Docker, through bosn

This project runs its containers with bosn, which keeps their caches warm and cleans up after them.

- \`bosn tasks\` lists the tasks. Run one with \`bosn TASK -- ARGS\`, or any command with \`bosn run -- CMD\`.
- Do not build first: bosn rebuilds what has changed. If your call times out during a build, repeat it to rejoin.
- A command's output and exit code are its own. bosn's failures start \`bosn: [CODE]\` and end with a \`next:\` line; follow it. Add \`--json\` before the verb for \`{ok, code, message, next}\`.
- Only mounts and volumes last. Declare tools in \`bosn.toml\` or the Dockerfile; do not install them by hand.
- For anything else, write \`bosn docker ...\` for \`docker ...\`, and \`bosn wrap -- CMD\` for a program that uses Docker.
- In an isolated worktree, the Compose file's TCP ports reach that worktree's own services, from any program that runs in it. A refused connection means that they are down. \`bosn ls\` has an address for the browser.
- Never prune or delete Docker objects to make room. \`bosn status\` shows what is stored, and \`bosn gc --apply\` removes what is due.
- \`bosn done\` deletes this checkout's caches. In a linked worktree it also stops its containers and moves its data to the trash, so run it there only when the worktree is finished with. Leave \`--data\` and \`--pinned\` to the user.
- A data volume that was removed by mistake is in \`bosn trash\`, and \`bosn restore NAME\` brings it back. Leave \`bosn clean\` to the user.
- \`bosn doctor\` finds what is wrong, \`bosn inputs\` explains a rebuild, and \`bosn help VERB\` has the flags.`;

export function main(call: Call): Promise<number> {
  return Promise.resolve(call.report({ guide: GUIDE }, () => GUIDE));
}
