// The policy's `keep` patterns.
import { COMPOSE_PROJECT, type Labelled } from "./labels.ts";

function globOf(pattern: string): RegExp {
  return new RegExp(`^${pattern.split("*").map((part) => RegExp.escape(part)).join(".*")}$`, "s");
}

/** The names that people call an object by. An image also goes by its name without the tag, and with Docker Hub's prefix. */
function namesOf({ kind, names, labels }: Labelled): string[] {
  const own = kind !== "image" ? names : names.flatMap((tag) => [tag, tag.replace(/:[^/]*$/, "")])
    .flatMap((name) => [name, `docker.io/${name}`, `docker.io/library/${name}`]);
  // Each rebuild leaves an untagged image with the project's label, and nobody wants to keep those.
  return [...own, ...names.length > 0 && labels[COMPOSE_PROJECT] ? [labels[COMPOSE_PROJECT]] : []];
}

/** A pattern is a name, or `label:KEY` or `label:KEY=VALUE`. In each, `*` stands for any text. */
export function keepMatcher(patterns: readonly string[]): (object: Labelled) => boolean {
  const tests = patterns.map((pattern) => {
    const label = /^label:(.*)/s.exec(pattern)?.[1];
    const glob = globOf(label === undefined ? pattern : label.includes("=") ? label : `${label}=*`);
    return (object: Labelled): boolean =>
      (label === undefined ? namesOf(object) : Object.entries(object.labels).map((pair) => pair.join("=")))
        .some((text) => glob.test(text));
  });
  return (object) => tests.some((test) => test(object));
}
