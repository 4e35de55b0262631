export type Environment = Readonly<Record<string, string>>;

/** What differs between machines, passed as a value so that every branch can be tested anywhere. */
export interface Host {
  readonly os: "linux" | "darwin" | "windows";
  readonly env: Environment;
  /** Null on Windows. */
  readonly uid: number | null;
  readonly gid: number | null;
}

export function currentHost(): Host {
  const os = Deno.build.os === "darwin" || Deno.build.os === "windows" ? Deno.build.os : "linux";
  return { os, env: Deno.env.toObject(), uid: Deno.uid(), gid: Deno.gid() };
}

/** Joins without normalising. node:path would add a tenth to the start-up of every command. */
export function below(host: Pick<Host, "os">, ...parts: readonly string[]): string {
  return parts.join(host.os === "windows" ? "\\" : "/");
}

export function homeDirectory({ os, env }: Host): string {
  return (os === "windows" ? env.USERPROFILE : env.HOME) || "/";
}

export function absolute(host: Pick<Host, "os">, cwd: string, path: string): string {
  return (host.os === "windows" ? /^([a-z]:)?[\\/]/i : /^\//).test(path) ? path : below(host, cwd, path);
}
