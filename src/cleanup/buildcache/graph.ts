// Walks the parent links between records of build cache.
/** `starts` and all that `next` leads to, short of what is in `seen`. It adds what it finds to `seen`. */
export function reach<T>(starts: Iterable<T>, next: (node: T) => Iterable<T>, seen: Set<T> = new Set()): T[] {
  const found: T[] = [];
  const visit = (node: T): void => {
    if (seen.has(node)) return;
    seen.add(node);
    found.push(node);
  };
  for (const start of starts) visit(start);
  for (const node of found) for (const neighbour of next(node)) visit(neighbour);
  return found;
}

/**
 * Each maker made exactly one of its candidates, and no two made the same. Returns the candidates that one of them must
 * have made: those that are in every maximum bipartite matching.
 */
export function certainlyMade<T>(candidatesByMaker: readonly (readonly T[])[]): Set<T> {
  const makerOf = new Map<T, number>();
  const pair = (maker: number, tried: Set<T>): boolean =>
    (candidatesByMaker[maker] ?? []).some((candidate) => {
      if (tried.has(candidate)) return false;
      tried.add(candidate);
      const rival = makerOf.get(candidate);
      if (rival !== undefined && !pair(rival, tried)) return false;
      makerOf.set(candidate, maker);
      return true;
    });
  candidatesByMaker.forEach((_, maker) => pair(maker, new Set()));

  const madeBy = new Map([...makerOf].map(([candidate, maker]) => [maker, candidate]));
  const couldReplace = new Map<T, T[]>();
  for (const [maker, made] of madeBy) {
    for (const candidate of candidatesByMaker[maker] ?? []) couldReplace.getOrInsert(candidate, []).push(made);
  }
  const spare = [...couldReplace.keys()].filter((candidate) => !makerOf.has(candidate));
  const doubtful = new Set(reach(spare, (candidate) => couldReplace.get(candidate) ?? []));
  return new Set(makerOf.keys()).difference(doubtful);
}
