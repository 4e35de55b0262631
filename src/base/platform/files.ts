// Small file operations that treat a missing file as an ordinary result.
/** The result of a file operation, or undefined if the path does not exist. Any other failure is thrown. */
export function ifExists<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch (error) {
    if (error instanceof Deno.errors.NotFound || error instanceof Deno.errors.NotADirectory) return undefined;
    // The functions of node:fs throw plain errors.
    if (error instanceof Error && "code" in error && ["ENOENT", "ENOTDIR"].includes(`${error.code}`)) return undefined;
    throw error;
  }
}

export function canList(directory: string): Promise<boolean> {
  return Array.fromAsync(Deno.readDir(directory)).then(() => true, () => false);
}

export function exists(path: string): boolean {
  return ifExists(() => Deno.statSync(path)) !== undefined;
}

/** Readers see the old content or the new, never a part. */
export function replaceFile(path: string, text: string, mode: number = 0o600): void {
  // Two processes may write the same file at once.
  const partial = `${path}.${Deno.pid}.new`;
  try {
    Deno.writeTextFileSync(partial, text, { mode });
    Deno.renameSync(partial, path);
  } catch (error) {
    ifExists(() => Deno.removeSync(partial));
    throw error;
  }
}

/** Empty if the directory does not exist. */
export function namesIn(directory: string): string[] {
  return ifExists(() => [...Deno.readDirSync(directory)].map(({ name }) => name)) ?? [];
}
