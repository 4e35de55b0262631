// Whether an executable holds the whole program. Deno cannot tell, since modules are also loaded by computed path.
import { stripTypeScriptTypes } from "node:module";
import { decode } from "../../src/base/text.ts";
import type { Embedded } from "./embedded.ts";

export interface Program {
  readonly entryPoint: string;
  /** The text of each module, by slash-separated path. */
  readonly sources: ReadonlyMap<string, string>;
  /** deno.json's import map. */
  readonly imports: Readonly<Record<string, string>>;
}

const BARE_IMPORT = /(?:^import |^(?:import|export|\})[^"\n]* from |\bimport\()"(?!\.|node:)([^"]+)"/gm;
const COMPUTED_IMPORT = /\bload(?:<[^\n]*?>)?\(\s*"([^"]+\.ts)"/g;

function captures(text: string, pattern: RegExp): string[] {
  return [...text.matchAll(pattern)].map(([, found = ""]) => found);
}

/** Each as `NAME@VERSION`. An import that is no pinned npm package comes back as it was written. */
export function packagesOf({ sources, imports }: Program): string[] {
  const used = [...sources.values()].flatMap((text) => captures(text, BARE_IMPORT)).map((specifier) => {
    const mapped = Object.entries(imports).find(([name]) => `${specifier}/`.startsWith(`${name}/`));
    return mapped?.[1].replace(/^npm:/, "") ?? specifier;
  });
  return [...new Set(used)].sort();
}

/** Empty if nothing is missing. */
export function omissions(program: Program, { entryPoint, files }: Embedded): string[] {
  const modules = [...program.sources].flatMap(([path, text]) => {
    const file = files.get(path);
    if (!file) return [`${path} is not embedded`];
    if (decode(file.bytes) !== text) return [`${path} differs from its source`];
    // A module that is JavaScript already has no second form.
    if (!file.transpiled && stripTypeScriptTypes(text) !== text) {
      return [`${path} is embedded as data, not as a module`];
    }
    return captures(text, COMPUTED_IMPORT).filter((loaded) => !files.has(`src/${loaded}`))
      .map((loaded) => `${path} loads src/${loaded}, which is not embedded`);
  });
  const paths = [...files.keys()];
  const packages = packagesOf(program)
    .filter((name) => !paths.some((path) => path.endsWith(`/${name.replace(/(?!^)@/, "/")}/package.json`)))
    .map((name) => `the package ${name} is not embedded`);
  return [...entryPoint === program.entryPoint ? [] : [`it starts at ${entryPoint}`], ...modules, ...packages];
}
