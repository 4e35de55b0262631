// A workspace in a temporary directory, for the digest's tests and benchmark.

import { type Clock, systemClock } from "../src/base/clock.ts";
import { Digester, type ImageFacts, type InputsOptions, type StackInputs } from "../src/sandbox/digest/inputs.ts";
import { imageStack } from "../src/config/manifest/manifest.ts";
import type { BuildSource, Stack } from "../src/config/manifest/stack.ts";

/** Contents by path. A path that ends in a slash is a directory, and contents of `-> target` make a link. */
export type Files = Readonly<Record<string, string>>;

export interface Settings extends Partial<Pick<BuildSource, "target" | "buildArgs">> {
  readonly stack?: Partial<Stack>;
  /** By reference. Any other image is unknown. */
  readonly images?: Readonly<Record<string, Partial<ImageFacts>>>;
  readonly options?: Partial<InputsOptions>;
}

export class Fixture implements Disposable {
  readonly root: string = Deno.realPathSync(Deno.makeTempDirSync({ prefix: "bosn-digest-" }));
  readonly context: string = `${this.root}/context`;
  readonly caches: string = `${this.root}/caches`;
  digester: Digester = this.restart();

  constructor(files: Files = {}) {
    Deno.mkdirSync(this.context);
    this.write(files);
  }

  /** As a new process would start. */
  restart(readOnly: boolean = false, clock: Clock = systemClock): Digester {
    return this.digester = new Digester({
      directory: this.caches,
      exclude: [`${this.context}/state`],
      readOnly,
      clock,
    });
  }

  write(files: Files): void {
    for (const [path, contents] of Object.entries(files)) {
      const full = `${this.context}/${path}`;
      Deno.mkdirSync(full.slice(0, full.lastIndexOf("/")), { recursive: true });
      if (contents.startsWith("-> ")) Deno.symlinkSync(contents.slice(3), full);
      else if (!path.endsWith("/")) Deno.writeTextFileSync(full, contents);
    }
  }

  inputs({ target, buildArgs = {}, stack, images = {}, options }: Settings = {}): Promise<StackInputs> {
    const paths = { dockerfile: "Dockerfile", dockerfilePath: `${this.context}/Dockerfile`, contextPath: this.context };
    const source: BuildSource = { from: "dockerfile", ...paths, target, buildArgs };
    const empty = { ...imageStack("unused", this.context), mounts: [] };
    return this.digester.inputs({ ...empty, name: "dev", source, ...stack }, {
      enginePlatform: "linux/amd64",
      imageFacts: ({ reference }) =>
        Promise.resolve(images[reference] && { id: "sha256:1", env: [], onBuild: [], ...images[reference] }),
      ...options,
    });
  }

  async digest(settings?: Settings): Promise<string> {
    return (await this.inputs(settings)).contentDigest;
  }

  /** The paths of the entries, with a slash after each directory. */
  async paths(settings?: Settings): Promise<string[]> {
    const { build } = await this.inputs(settings);
    return (build?.entries ?? []).map(({ path, type }) => type === "dir" ? `${path}/` : path);
  }

  [Symbol.dispose](): void {
    Deno.removeSync(this.root, { recursive: true });
  }
}
