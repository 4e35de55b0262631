// The caller's system and environment as a value, so that code for any system can be tested anywhere.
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
  return { os, env: environmentOn({ os }, Deno.env.toObject()), uid: Deno.uid(), gid: Deno.gid() };
}

/** Windows ignores the case of a name, and spells PATH as `Path`. There each variable is also found in capitals. */
export function environmentOn({ os }: Pick<Host, "os">, env: Environment): Environment {
  if (os !== "windows") return env;
  return { ...Object.fromEntries(Object.entries(env).map(([name, value]) => [name.toUpperCase(), value])), ...env };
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

/** What a person types to end a process that does not respond. */
export function killCommandLine({ os }: Pick<Host, "os">, pid: number): string {
  return os === "windows" ? `taskkill /F /PID ${pid}` : `kill -9 ${pid}`;
}
