export interface ScratchDirectory extends AsyncDisposable {
  readonly path: string;
}

// The pipe closes however this process ends. Tests leave read-only directories, hence the second try.
const JANITOR = `read -r _; rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1"; rm -rf "$1"; }`;

/** A directory that is deleted even if this process is killed. Its path is short enough to hold Unix sockets. */
export async function scratchDirectory(): Promise<ScratchDirectory> {
  const path = await Deno.realPath(await Deno.makeTempDir({ dir: "/tmp", prefix: "bosn-" }));
  const janitor = new Deno.Command("/bin/sh", {
    args: ["-c", JANITOR, "janitor", path],
    stdin: "piped",
    stdout: "null",
    detached: true,
  }).spawn();
  janitor.unref();
  return {
    path,
    async [Symbol.asyncDispose](): Promise<void> {
      janitor.ref();
      await janitor.stdin.close();
      await janitor.status;
    },
  };
}
