import { totalBytes } from "../../base/units.ts";

export interface Totals {
  readonly count: number;
  /** Of those that were measured. */
  readonly bytes: number;
  readonly unmeasured: number;
}

export function totalsOf(objects: readonly { readonly bytes: number | null }[]): Totals {
  return {
    count: objects.length,
    bytes: totalBytes(objects),
    unmeasured: objects.filter(({ bytes }) => bytes === null).length,
  };
}
