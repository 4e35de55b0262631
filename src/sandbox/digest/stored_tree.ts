// A tree as rows in a cache file, parents first.

import type { CacheFiles } from "./cache_files.ts";
import { type Stamp, TreeNode } from "./file_tree.ts";
import type { InputEntry } from "./types.ts";

type Trusted = readonly [stamp: Stamp, type: InputEntry["type"], mode: number, size: number, content: string];
type Row = readonly [depth: number, name: string, trusted?: Trusted];

function* rowsOf(root: TreeNode): Generator<Row> {
  const open: Iterator<TreeNode>[] = [[root].values()];
  while (open.length > 0) {
    const node: TreeNode | undefined = open.at(-1)?.next().value;
    if (!node) {
      open.pop();
      continue;
    }
    const { name, stamp, entry, current, children } = node;
    const depth = open.length - 1;
    yield stamp && entry && current
      ? [depth, name, [stamp, entry.type, entry.mode, entry.size, entry.content]]
      : [depth, name];
    if (children) open.push(children.values());
  }
}

export function treeKey(rootPath: string): string {
  return `tree ${rootPath}`;
}

export async function saveTree(files: CacheFiles, root: TreeNode): Promise<void> {
  await files.write(treeKey(root.hostPath), rowsOf(root));
}

export async function loadTree(files: CacheFiles, rootPath: string): Promise<TreeNode> {
  const open: { node: TreeNode; children: TreeNode[] }[] = [];
  const whole = await files.read<Row>(treeKey(rootPath), ([depth, name, trusted]) => {
    const parent = open[depth - 1];
    const node = new TreeNode(parent ? name : rootPath, parent?.node);
    if (parent) {
      parent.children.push(node);
      parent.node.children = parent.children;
    }
    open[depth] = { node, children: [] };
    if (!trusted) return;
    const [stamp, type, mode, size, content] = trusted;
    node.stamp = stamp;
    node.type = type;
    node.entry = { path: node.path, type, mode, size, content };
    node.current = true;
  });
  return (whole ? open[0]?.node : undefined) ?? new TreeNode(rootPath);
}
