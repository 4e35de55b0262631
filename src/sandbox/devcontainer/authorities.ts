// Finds the certificate authorities to trust when downloading a feature. By itself Deno knows only the public ones, so
// behind a company's own authority `docker pull` would work and a feature would not.
import { join } from "node:path";
import tls from "node:tls";
import { attempt } from "../../base/errors.ts";
import type { Host } from "../../base/platform/host.ts";
import { configDirectory } from "../../engine/client_variables.ts";

/** In PEM: the system's authorities, those that the caller's variables name, and those that Docker has for `server`. */
export function extraAuthorities(server: string, host: Host): string[] {
  const ofDocker = ["/etc/docker", configDirectory(host)].flatMap((root) => {
    const directory = join(root, "certs.d", server);
    const entries = attempt(() => [...Deno.readDirSync(directory)]) ?? [];
    return entries.filter(({ name }) => name.endsWith(".crt")).map(({ name }) => join(directory, name));
  });
  const files = [host.env.NODE_EXTRA_CA_CERTS, host.env.SSL_CERT_FILE, ...ofDocker];
  return [
    ...attempt(() => tls.getCACertificates("system")) ?? [],
    ...files.flatMap((path) => path && attempt(() => Deno.readTextFileSync(path)) || []),
  ];
}
