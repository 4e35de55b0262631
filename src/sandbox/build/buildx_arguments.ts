import { BosnError } from "../../base/errors.ts";
import type { BuildSource } from "../../config/manifest/stack.ts";
import { exists } from "../../base/platform/files.ts";
import type { Environment } from "../../base/platform/host.ts";

/**
 * Returns the arguments for a build that needs buildx. Undefined for a build that bosn can run itself. A secret is only
 * named here; buildx reads its value.
 */
export function buildxArguments(source: BuildSource, env: Environment): string[] | undefined {
  const { secrets = [], ssh = [], contexts = [], cacheFrom = [] } = source;
  const secretFlags = secrets.map((secret) => {
    if ("env" in secret ? env[secret.env] : exists(secret.file)) {
      // The value of the flag is a line of CSV.
      return `--secret=id=${secret.id},${
        "env" in secret ? `env=${secret.env}` : `"src=${secret.file.replaceAll('"', '""')}"`
      }`;
    }
    const cause = "env" in secret ? `the variable ${secret.env} is not set` : `${secret.file} does not exist`;
    throw new BosnError(
      "secret.missing",
      `The build needs the secret "${secret.id}", and ${cause}.`,
      "Provide it, and try again.",
    );
  });
  const flags = [
    ...secretFlags,
    ...ssh.map((one) => `--ssh=${one}`),
    ...contexts.map(({ name, source, path }) => `--build-context=${name}=${path ?? source}`),
    ...cacheFrom.map((one) => `--cache-from=${one}`),
  ];
  return flags.length > 0 ? [...flags, `--file=${source.dockerfilePath}`, source.contextPath] : undefined;
}
