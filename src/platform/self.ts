/** How this program was started. Everything that differs in a compiled binary is decided from this. */
export interface Installation {
  readonly compiled: boolean;
  readonly executable: string;
  /** The checkout or package, when not compiled. */
  readonly root: string;
}

export function currentInstallation(): Installation {
  const root = (import.meta.dirname ?? "").replace(/[\\/]src[\\/]platform$/, "");
  return { compiled: Deno.build.standalone, executable: Deno.execPath(), root };
}

/** The argv that starts bosn again with `args`. */
export function selfCommand({ compiled, executable, root }: Installation, args: readonly string[]): string[] {
  if (compiled) return [executable, ...args];
  return [
    executable,
    "run",
    "-A",
    "-q",
    "--no-check",
    "--frozen",
    "--config",
    `${root}/deno.json`,
    `${root}/main.ts`,
    ...args,
  ];
}

// Children inherit whatever extra descriptors our caller left open, and a daemon that held one would keep the caller's
// pipe or lock for hours. Only bash can close descriptors above 9.
const CLOSE_ALL = 'for f in /dev/fd/*; do f=${f##*/}; [ "$f" -gt 2 ] && eval "exec $f>&-"; done; exec "$@"';
const CLOSE_LOW = 'exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-; exec "$@"';

export function withoutInheritedFiles(argv: readonly string[], hasBash: boolean): string[] {
  return hasBash ? ["/bin/bash", "-pc", CLOSE_ALL, "bosn", ...argv] : ["/bin/sh", "-c", CLOSE_LOW, "bosn", ...argv];
}
