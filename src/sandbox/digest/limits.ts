// The limits past which a build's inputs are refused.
import { KIB, MIB } from "../../base/units.ts";

export const MOST_DOCKERFILE_BYTES = MIB;
export const MOST_STAGES = 1000;
export const MOST_SOURCES = 10_000;
export const MOST_IGNORE_FILE_BYTES = 256 * KIB;
export const MOST_IGNORE_PATTERNS = 5000;
/** Of an ignore pattern or a source. */
export const LONGEST_PATTERN = 4096;
export const MOST_ENTRIES = 1_000_000;
