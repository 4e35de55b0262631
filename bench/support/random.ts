/** Park and Miller's generator, whose products fit a double exactly. */
export function seededRandom(seed: number): () => number {
  const modulus = 2 ** 31 - 1;
  let state = seed;
  return () => (state = state * 48271 % modulus) / modulus;
}
