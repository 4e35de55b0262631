// People write these names down, so neither list may ever change.
const FIRST =
  `able amber bold brave brisk calm clear cool crisp deft eager early fair fast fine firm fleet fond free fresh
  glad grand green hardy happy jolly keen kind light lively loyal lucky merry mild neat nimble noble plain proud quick
  quiet rapid ready rosy round sharp shy sleek smart snug solid spry steady still stout sunny swift tidy trim true vivid
  warm wise young`.split(/\s+/);
const SECOND =
  `auk bass bream carp clam cod conch coral crab crane dace dory duck eel egret gannet goby goose grebe gull hake
  heron ibis krill limpet ling loon marlin minnow mussel newt orca osprey otter oyster perch petrel pike plover prawn
  puffin ray roach salmon seal shad shark shrimp skate skua smelt snipe sole sprat squid swan teal tern trout tuna
  turtle walrus whale wrasse`.split(/\s+/);

/** Two words for a scope key. Two keys can share a name. */
export function scopeName(key: string): string {
  const pick = (words: readonly string[], at: number): string | undefined =>
    words[parseInt(key.slice(at, at + 2), 16) % words.length];
  return `${pick(FIRST, 3)}-${pick(SECOND, 5)}`;
}
