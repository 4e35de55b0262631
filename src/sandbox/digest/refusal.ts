import { BosnError, type Code } from "../../base/errors.ts";
import { printable } from "../../base/text.ts";

const LONGEST_QUOTE = 120;

/** `where` is a place such as `Dockerfile:12`. */
export function refusal(code: Code, where: string, problem: string, remedy: string): BosnError {
  return new BosnError(code, `${where}: ${problem}`, remedy);
}

export function quoted(text: string): string {
  return `"${printable(text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text)}"`;
}
