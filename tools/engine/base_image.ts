import { packTar, type TarEntry } from "modern-tar";
import { encode, randomHex } from "../../src/base/text.ts";
import type { Docker } from "./docker_cli.ts";
import { findPrograms, run } from "./run.ts";

const PASSWD = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n";
const GROUP = "root:x:0:\nnobody:x:65534:\n";
const PUBLIC_BUSYBOX = "busybox:latest";

/** Only a static busybox runs in an image that holds nothing else. */
export async function findStaticBusybox(): Promise<string | undefined> {
  if (Deno.build.os !== "linux") return undefined;
  for (const busybox of findPrograms("busybox")) {
    const { stdout } = await run("ldd", [busybox], { check: false });
    if (!stdout.includes(".so")) return busybox;
  }
  return undefined;
}

/** Makes a busybox image under a tag that nothing else has, and returns the tag. */
export async function createBaseImage(docker: Docker): Promise<string> {
  const tag = `bosn-base:${randomHex(6)}`;
  const busybox = await findStaticBusybox();
  if (busybox) await docker(["import", "--change", 'CMD ["sh"]', "-", tag], { stdin: await rootFilesystem(busybox) });
  else await tagPublicBusybox(docker, tag);
  return tag;
}

async function tagPublicBusybox(docker: Docker, tag: string): Promise<void> {
  if ((await docker(["tag", PUBLIC_BUSYBOX, tag], { check: false })).code === 0) return;
  await docker(["pull", PUBLIC_BUSYBOX]);
  await docker(["tag", PUBLIC_BUSYBOX, tag]);
  // The engine did not have this tag before, so it must not keep it.
  await docker(["rmi", PUBLIC_BUSYBOX], { check: false });
}

async function rootFilesystem(busybox: string): Promise<Uint8Array> {
  const applets = (await run(busybox, ["--list"])).stdout.split("\n").filter((name) => name && name !== "busybox");
  const directory = (name: string, mode: number): TarEntry => ({ header: { name, mode, size: 0, type: "directory" } });
  const file = (name: string, mode: number, body: Uint8Array): TarEntry => ({
    header: { name, mode, size: body.length },
    body,
  });
  return await packTar([
    directory("bin/", 0o755),
    directory("etc/", 0o755),
    directory("root/", 0o700),
    directory("tmp/", 0o1777),
    file("etc/passwd", 0o644, encode(PASSWD)),
    file("etc/group", 0o644, encode(GROUP)),
    file("bin/busybox", 0o755, await Deno.readFile(busybox)),
    ...applets.map((name): TarEntry => ({
      header: { name: `bin/${name}`, mode: 0o777, size: 0, type: "symlink", linkname: "busybox" },
    })),
  ]);
}
