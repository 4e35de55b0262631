// The values that go into a build's digest.
export interface ImageRef {
  readonly reference: string;
  readonly platform?: string;
}

export interface ImageFacts {
  readonly id: string;
  /** `NAME=value`, as the engine lists them. */
  readonly env: readonly string[];
  readonly onBuild: readonly string[];
  /** Variables the image sets whose values are left out of `env`. Only remembered facts have any. */
  readonly withheld?: readonly string[];
}

export type ImageLookup = (image: ImageRef) => Promise<ImageFacts | undefined>;

export interface InputEntry {
  /** Slash-separated, relative to the context. */
  readonly path: string;
  readonly type: "file" | "dir" | "link";
  /** Permission bits, with setuid, setgid and sticky. */
  readonly mode: number;
  /** Zero unless a file. */
  readonly size: number;
  /** A file's SHA-256 in hex, a link's target, or "" for a directory. */
  readonly content: string;
}

export interface BuildInputs {
  readonly contextPath: string;
  /** The exact bytes that were hashed. */
  readonly dockerfile: Uint8Array;
  /** Everything the engine must be sent, sorted by path, which puts parents before children. */
  readonly entries: readonly InputEntry[];
  /** How many of the Dockerfile's lines come before the stage after the target. Undefined if there is none. */
  readonly linesToTarget?: number;
  /** The external images that the target reaches, as far as the engine has told. */
  readonly baseImageIds?: readonly string[];
}

export interface UsedImage extends ImageRef {
  /** With only the variables that named a source. Absent when the engine could not be asked. */
  readonly facts?: ImageFacts;
}

/** The inputs other than files. Values that may be secrets appear only as hashes. */
export interface Fingerprints {
  /** By manifest key, such as `env.TOKEN`. */
  readonly manifest: Readonly<Record<string, string>>;
  readonly buildArgs: Readonly<Record<string, string>>;
  readonly dockerfile?: { readonly name: string; readonly hash: string };
  readonly images: readonly UsedImage[];
}

export interface StackInputs {
  readonly contentDigest: string;
  /** The external images that the target reaches, in build order. */
  readonly images: readonly ImageRef[];
  readonly build?: BuildInputs;
  readonly fingerprints: Fingerprints;
}

/** The inputs of a stack's last build. */
export interface Remembered {
  readonly contentDigest: string;
  readonly generation: string;
  readonly fingerprints: Fingerprints;
  readonly entries: readonly InputEntry[];
  /** Answers from the last build's facts, for when the engine is not asked. */
  readonly imageFacts: ImageLookup;
}

export function imageKey({ reference, platform }: ImageRef): string {
  return platform === undefined ? reference : `${reference} (${platform})`;
}
