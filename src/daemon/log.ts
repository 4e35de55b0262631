// The daemon's log file, which is kept small.
import { messageLines, printable } from "../base/text.ts";
import { MIB } from "../base/units.ts";

export const LOG_LIMIT_BYTES = MIB;
const LONGEST_ENTRY = 4000;

export type Log = (text: string) => void;

/** Keeps this file and one older, so at most twice the limit. A log that cannot be written stops nothing. */
export function logTo(path: string): Log {
  return (text) => {
    try {
      const entry = `${new Date().toISOString()} ${printable(messageLines(text).slice(0, LONGEST_ENTRY))}\n`;
      Deno.writeTextFileSync(path, entry, { append: true, mode: 0o600 });
      if (Deno.statSync(path).size > LOG_LIMIT_BYTES) Deno.renameSync(path, `${path}.1`);
    } catch {
      // There is nowhere left to report it.
    }
  };
}
