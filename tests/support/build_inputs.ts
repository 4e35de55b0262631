import { sha256 } from "../../src/base/hash.ts";
import { encode } from "../../src/base/text.ts";
import type { BuildInputs } from "../../src/sandbox/digest/inputs.ts";

/** A path that ends in "/" is a directory. Parents must be listed. */
export type Tree = Record<string, string | { link: string } | { text: string; mode: number }>;

/** Writes the tree to a new temporary directory and describes it, without the digester. */
export function inputsOf(dockerfile: string, tree: Tree = {}): BuildInputs {
  const contextPath = Deno.makeTempDirSync();
  const entries = Object.keys(tree).sort().map((path) => {
    const [node = "", absolute] = [tree[path], `${contextPath}/${path}`];
    if (path.endsWith("/")) {
      Deno.mkdirSync(absolute);
      return { path: path.slice(0, -1), type: "dir" as const, mode: 0o755, size: 0, content: "" };
    }
    if (typeof node === "object" && "link" in node) {
      Deno.symlinkSync(node.link, absolute);
      return { path, type: "link" as const, mode: 0o777, size: 0, content: node.link };
    }
    const { text, mode } = typeof node === "string" ? { text: node, mode: 0o644 } : node;
    Deno.writeTextFileSync(absolute, text, { mode });
    return { path, type: "file" as const, mode, size: encode(text).length, content: sha256(text) };
  });
  return { contextPath, dockerfile: encode(dockerfile), entries };
}
