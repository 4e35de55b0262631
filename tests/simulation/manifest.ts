// A real manifest for the use cases that read one.
import { tmpdir } from "node:os";
import type { Registry } from "../../src/store/registry/registry.ts";
import type { Selector } from "../../src/sandbox/target.ts";
import { keyOf } from "../../src/store/scope/scope.ts";
import { stackOf, type Workspace } from "./world.ts";

const MANIFEST = `${tmpdir()}/bosn-simulation-${crypto.randomUUID()}.toml`;

function manifestText(stack: string, workspace: Workspace) {
  const volumes = stackOf(stack, workspace).volumes.map(({ name, scope, destination, pinned }) => {
    const pin = pinned === undefined ? "" : `, pinned = ${pinned}`;
    return `volumes.${name} = { scope = "${scope}", destination = "${destination}"${pin} }`;
  });
  return [`[stack.${stack}]`, 'image = "unused"', 'family = "all"', ...volumes].join("\n");
}

/** A use case reads the file before it first waits, so it exists only for that moment. Undefined without a sandbox. */
export function withManifest<T>(
  registry: Registry,
  workspace: Workspace,
  stack: string,
  begin: (selector: Selector) => T,
) {
  const scope = keyOf(workspace.path);
  const record = registry.sandboxes.get(scope, stack);
  if (!record) return undefined;
  registry.sandboxes.update(record, { manifest: MANIFEST, borrowedBy: workspace.path });
  Deno.writeTextFileSync(MANIFEST, manifestText(stack, workspace));
  try {
    return begin({ scope, stack } as Selector);
  } finally {
    Deno.removeSync(MANIFEST);
  }
}
