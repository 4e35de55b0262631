// Podman lets a build's running step go on when the client hangs up, and has no call to cancel it. So the steps run in
// the PID namespace of a container that lives only while we hold its stdin: when it ends, the kernel kills them.
import * as v from "valibot";
import { type EngineApi, EngineRefusal, type OpenReply } from "../api.ts";
import { DELETE } from "../deleter.ts";

export interface BuildCanceller extends AsyncDisposable {
  /** The path of the PID namespace, as the engine sees it. */
  readonly namespace: string;
}

// Waiting reaps the orphans that steps leave.
const HOLD = "exec 3<&0; read -r _ <&3 & wait $!";

/** Uses the first of the images that has a shell. Undefined if none has. */
export async function startCanceller(
  api: EngineApi,
  name: string,
  imageIds: readonly string[],
): Promise<BuildCanceller | undefined> {
  for (const imageId of imageIds) {
    try {
      return await startOn(api, name, imageId);
    } catch (error) {
      if (!(error instanceof EngineRefusal)) throw error;
    }
  }
  return undefined;
}

async function startOn(api: EngineApi, name: string, imageId: string): Promise<BuildCanceller> {
  const { Id } = await api.json({
    method: "POST",
    path: "/libpod/containers/create",
    json: {
      name,
      image: imageId,
      entrypoint: ["sh", "-c", HOLD],
      user: "0",
      work_dir: "/",
      stdin: true,
      remove: true,
      netns: { nsmode: "none" },
      image_volume_mode: "ignore",
      healthconfig: { Test: ["NONE"] },
      log_configuration: { driver: "none" },
    },
  }, v.object({ Id: v.string() }));
  const path = `/containers/${Id}`;
  let input: OpenReply | undefined;
  const release = async (): Promise<void> => {
    input?.[Symbol.dispose]();
    // The container removes itself anyway. Waiting here ensures that the build's steps have ended when the build does.
    await api.call({ method: DELETE, path: `/libpod${path}`, query: { force: "true", timeout: "0" } }).catch(
      () => {},
    );
  };
  try {
    input = await api.open({
      method: "POST",
      path: `${path}/attach`,
      query: { stream: "true", stdin: "true", stdout: "true" },
      headers: { Connection: "Upgrade", Upgrade: "tcp" },
    });
    await api.call({ method: "POST", path: `${path}/start` });
    const state = v.object({ State: v.object({ Pid: v.number() }) });
    const { State } = await api.json({ method: "GET", path: `${path}/json` }, state);
    if (State.Pid === 0) throw new EngineRefusal(409, "the container is not running", { method: "GET", path });
    return { namespace: `/proc/${State.Pid}/ns/pid`, [Symbol.asyncDispose]: release };
  } catch (error) {
    await release();
    throw error;
  }
}
