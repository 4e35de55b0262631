/**
 * Imports a module when it is first needed, given its path below src/. Deno reads every module that a literal
 * `import()` can reach before it runs anything, which would double the start-up of every command. A compiled binary
 * must therefore be told to include src/.
 */
export function load<Module>(path: string): Promise<Module> {
  return import(new URL(`../../${path}`, import.meta.url).href);
}
