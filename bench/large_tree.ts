// Whether a warm command's cost grows no faster than the number of files that its image copies.
import { comparisonCells, HEADINGS, openArena } from "./support/arena.ts";
import { progress, table } from "./support/report.ts";
import { timeTree, treeCells, type TreeComparison, warmTree } from "./support/tree.ts";

const SMALL = 20_000;
const LARGE = 200_000;
const ROUNDS = 7;

export async function largeTreeBenchmark(): Promise<string> {
  await using arena = await openArena();
  const measure = async (files: number): Promise<TreeComparison> => {
    progress(`writing, building and timing ${files.toLocaleString("en")} files`);
    return await timeTree(arena, await warmTree(arena, files), ROUNDS);
  };
  const [small, large] = [await measure(SMALL), await measure(LARGE)];
  const growth = { bosn: large.bosn, baseline: small.bosn };
  return `large-tree (${arena.versions})\n${
    table([
      HEADINGS.slice(0, -1),
      treeCells(SMALL, small),
      // Only the growth has a goal at this size.
      treeCells(LARGE, large).slice(0, HEADINGS.indexOf("goal")),
      comparisonCells("ten times the files", "bosn on the smaller tree", LARGE / SMALL, growth),
    ])
  }`;
}
