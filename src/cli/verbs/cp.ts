// The sandbox's own `tar` does its half, so that paths, owners and mounts are as a command there sees them.
import { PassThrough } from "node:stream";
import { basename, dirname, join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { packTar, unpackTar } from "modern-tar/fs";
import { attempt, BosnError, messageOf } from "../../base/errors.ts";
import { decode } from "../../base/text.ts";
import type { Stream } from "../../daemon/protocol/channel.ts";
import { STDIN_WINDOW_BYTES } from "../../daemon/protocol/replies.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { ask, connectDaemon } from "../client.ts";

const UNPACK = `
[ -d "$1" ] && exec tar -x -o -f - -C "$1"
unpacked=$1.bosn-$$
mkdir -- "$unpacked" || exit
tar -x -o -f - -C "$unpacked" && mv -- "$unpacked/$2" "$1"
status=$?; rm -rf -- "$unpacked"; exit $status`;

export async function main(call: Call): Promise<number> {
  const [source = "", destination = "", ...rest] = call.positionals;
  if (!destination || rest.length > 0 || source.startsWith(":") === destination.startsWith(":")) {
    throw usageError("cp takes two paths. The one in the sandbox starts with a colon, as in :/tmp/out.", call.verb);
  }
  try {
    if (source.startsWith(":")) await copyOut(call, source.slice(1) || ".", call.absolute(destination));
    else await copyIn(call, call.absolute(source), destination.slice(1) || ".");
  } catch (error) {
    if (error instanceof BosnError) throw error;
    throw new BosnError(
      "copy.failed",
      `Cannot copy ${source}: ${messageOf(error)}`,
      "Check both paths. The image needs `tar`.",
    );
  }
  return call.report({ source, destination }, () => "");
}

async function copyIn(call: Call, source: string, destination: string): Promise<void> {
  const [type, target] = [Deno.statSync(source).isDirectory ? "directory" : "file", basename(source)] as const;
  await runTar(call, ["sh", "-c", UNPACK, "cp", destination, target], { input: packTar([{ type, source, target }]) });
}

async function copyOut(call: Call, source: string, destination: string): Promise<void> {
  const name = posix.basename(source);
  const isInto = attempt(() => Deno.statSync(destination).isDirectory);
  if (!isInto) Deno.statSync(dirname(destination));
  const own = isInto ? name : basename(destination);
  const renamed = (path: string): string => {
    const below = posix.relative(name, path);
    if (below.split("/")[0] === "..") throw new Error("the archive holds other files");
    return join(own, below);
  };
  const output = new PassThrough();
  const unpacking = pipeline(
    output,
    unpackTar(isInto ? destination : dirname(destination), {
      map: (header) => ({
        ...header,
        name: renamed(header.name),
        linkname: header.type === "link" ? renamed(header.linkname ?? "") : header.linkname,
      }),
    }),
  );
  await Promise.all([
    unpacking,
    runTar(call, ["tar", "-c", "-f", "-", "-C", posix.dirname(source), `./${name}`], { output }),
  ]);
}

async function runTar(
  call: Call,
  argv: string[],
  { input, output }: { input?: AsyncIterable<Uint8Array>; output?: PassThrough },
): Promise<void> {
  using connection = await connectDaemon(call);
  const { channel } = connection;
  const failure = Promise.withResolvers<never>();
  let unconsumed = 0;
  let errors = "";
  let roomMade = (): void => {};
  const send = async (): Promise<void> => {
    for await (const chunk of input ?? []) {
      while (unconsumed >= STDIN_WINDOW_BYTES) await new Promise<void>((resolve) => roomMade = resolve);
      unconsumed += chunk.length;
      await channel.sendBytes("stdin", chunk);
    }
    await channel.send({ type: "end-of-input" });
  };
  const running = ask(connection, { verb: "run", ...call.target, argv, bare: true }, {
    started: () => void send().catch(failure.reject),
    consumed: (bytes) => (unconsumed -= bytes, roomMade()),
    async output(stream: Stream, bytes: Uint8Array): Promise<void> {
      if (stream === "stderr") errors += decode(bytes);
      else if (output) await new Promise((written) => output.write(bytes.slice(), written));
    },
  });
  if ((await Promise.race([running, failure.promise])).exitCode !== 0) throw new Error(errors.trim().split("\n")[0]);
  output?.end();
}
