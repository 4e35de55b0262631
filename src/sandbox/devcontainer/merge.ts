// The image's label, the features and devcontainer.json each give a part of the settings. A later part wins.
import { attempt } from "../../base/errors.ts";
import { shellWord } from "../../base/text.ts";
import type { ImageDetails } from "../../engine/objects.ts";
import { parseJsonc, substitute, validated } from "../../config/manifest/devcontainer/jsonc.ts";
import { LABEL, type LabelPart, type Part } from "../../config/manifest/devcontainer/schema.ts";
import { type DevContainer, devContainerStack, withMounts } from "../../config/manifest/devcontainer/translate.ts";
import { interpolate } from "../../config/manifest/dotenv.ts";
import type { Lifecycle, Stack } from "../../config/manifest/stack.ts";
import type { Environment, Host } from "../../base/platform/host.ts";
import { archiveOf, type Feature } from "./features.ts";
import { chooseMainCommand, type MainFacts } from "./main_command.ts";

const PROBE_FLAGS = { none: undefined, loginShell: "-lc", interactiveShell: "-ic", loginInteractiveShell: "-lic" };
/** What the engine gives an image that sets none. */
const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const UNPACKED = "/tmp/dev-container-features";

/** All that is known before the image is. */
export function withFeatures(dev: DevContainer, features: readonly Feature[]): Stack {
  const parts = [...features.map(({ file }) => file), dev.config];
  const mounts = features.flatMap(({ file }) => file.mounts);
  const stack = devContainerStack(withMounts(dev, mounts));
  const all = (key: "capAdd" | "securityOpt"): string[] | undefined => {
    const values = new Set([...stack.options[key] ?? [], ...parts.flatMap((part) => part[key])]);
    return values.size > 0 ? [...values] : undefined;
  };
  const privileged = stack.options.privileged || parts.some((part) => part.privileged) || undefined;
  return {
    ...stack,
    options: { ...stack.options, capAdd: all("capAdd"), securityOpt: all("securityOpt"), privileged },
  };
}

/** Undefined if the label is malformed. */
function partsOfImage({ labels }: ImageDetails, { variables }: DevContainer): LabelPart[] | undefined {
  return attempt(() =>
    validated("", [parseJsonc("", labels["devcontainer.metadata"] || "[]")].flat(), LABEL, variables)
  );
}

/** Trust is asked for before the image is known, so the image itself is granted nothing. */
function unhonouredInLabel(parts: readonly LabelPart[] | undefined): string[] {
  if (!parts) return ["the image's devcontainer.metadata label, which is malformed"];
  return (["mounts", "capAdd", "securityOpt", "privileged", "forwardPorts", "hostRequirements"] as const)
    .filter((key) => parts.some(({ [key]: value }) => Array.isArray(value) ? value.length > 0 : value))
    .map((key) => `${key} in the image's label`);
}

function installLine({ id, options }: Feature, directory: string, env: Environment): string {
  const named = Object.entries(options).map((
    [name, value],
  ) => [name.replace(/\W/g, "_").replace(/^[\d_]+/, "_").toUpperCase(), value]);
  const settings = [...Object.entries(env), ...named].map((pair) => shellWord(pair.join("=")));
  const home = (user: string = ""): string =>
    `"$(grep -E ${shellWord(`^(${user}:|[^:]*:[^:]*:${user}:)`)} /etc/passwd | cut -d: -f6)"`;
  return `: ${shellWord(id)}\ncd ${directory} && chmod +x install.sh && env ${settings.join(" ")} ` +
    `_REMOTE_USER_HOME=${home(env._REMOTE_USER)} _CONTAINER_USER_HOME=${
      home(env._CONTAINER_USER)
    } ./install.sh && rm -rf ${directory}`;
}

/** On Linux a bind keeps the host's owners, so the user gets the caller's ids, unless another has them. */
function takeIdsLine(user: string, { uid, gid }: Host): string {
  return `name=${shellWord(user)}; entry=$(grep "^$name:" /etc/passwd) || exit 0
grep -q "^[^:]*:[^:]*:${uid}:" /etc/passwd && exit 0
group=$(echo "$entry" | cut -d: -f4)
grep -q "^[^:]*:[^:]*:${gid}:" /etc/group || { sed -i "s/^\\([^:]*:[^:]*\\):$group:/\\1:${gid}:/" /etc/group; group=${gid}; }
sed -i "s/^\\($name:[^:]*\\):[^:]*:[^:]*:/\\1:${uid}:$group:/" /etc/passwd
home=$(echo "$entry" | cut -d: -f6)
[ "$home" = / ] || find "$home" -xdev -user "$(echo "$entry" | cut -d: -f3)" -exec chown -h "${uid}:$group" {} + || :`;
}

export interface Surroundings extends Pick<MainFacts, "isCopy" | "sharesVolumes"> {
  readonly host: Host;
  readonly rootless: boolean;
}

export function withImage(
  stack: Stack,
  features: readonly Feature[],
  image: ImageDetails,
  { host, rootless, isCopy, sharesVolumes }: Surroundings,
): Stack {
  const dev = stack.devContainer;
  if (!dev) return stack;
  const label = partsOfImage(image, dev);
  const ofImage = label ?? [];
  const parts: Part[] = [...ofImage, ...features.map(({ file }) => file), dev.config];
  const last = <K extends keyof Part>(key: K): Part[K] | undefined =>
    parts.findLast((part) => part[key] !== undefined)?.[key];
  const containerUser = last("containerUser") ?? (image.user || "root");
  const user = last("remoteUser") ?? containerUser;
  const [userName = "", containerUserName = ""] = [user, containerUser].map((one) => one.replace(/:.*/, ""));

  const imageEnv = Object.fromEntries(
    [`PATH=${DEFAULT_PATH}`, ...image.env].map((entry) => /^([^=]*)=?(.*)$/s.exec(entry)?.slice(1) ?? []),
  );
  const added: Record<string, string> = {};
  const uploads = features.map((feature, index) => ({
    path: `${UNPACKED}/${index}-${feature.hash.slice(0, 16)}`,
    read: () => archiveOf(feature),
  }));
  const imageSetup = features.map((feature, index) => {
    for (const [name, value] of Object.entries(feature.file.containerEnv)) {
      added[name] = interpolate(value, (one) => added[one] ?? imageEnv[one]);
    }
    return installLine(feature, uploads[index]?.path ?? "", {
      ...added,
      _REMOTE_USER: userName,
      _CONTAINER_USER: containerUserName,
    });
  });
  const containerEnv = Object.assign({}, ...ofImage.map((part) => part.containerEnv), added, dev.config.containerEnv);
  const inContainer = (text: string): string =>
    substitute(
      text,
      (kind, name = "", fallback = "") =>
        kind === "containerEnv" ? containerEnv[name] ?? imageEnv[name] ?? fallback : undefined,
    );
  const remote = Object.entries<string | null>(Object.assign({}, ...parts.map((part) => part.remoteEnv)));
  const commands = (...keys: (keyof Part & `${"on" | "update" | "post"}${string}Command`)[]): string[] =>
    keys.flatMap((key) => parts.flatMap((part) => inContainer(part[key]) || []));
  const takesIds = last("updateRemoteUserUID") !== false && host.os === "linux" && host.uid && !rootless &&
    !/^(root|\d+)$/.test(userName);

  const { main, unhonoured: notRun = [] } = chooseMainCommand({
    service: dev.service,
    overrideCommand: last("overrideCommand"),
    image,
    user: containerUser,
    hasVolumes: stack.volumes.length > 0 || image.volumes.length > 0,
    isCopy,
    sharesVolumes,
  });

  const lifecycle: Lifecycle = {
    main,
    onCreate: {
      asRoot: takesIds ? [takeIdsLine(userName, host)] : [],
      asUser: commands("onCreateCommand", "updateContentCommand", "postCreateCommand"),
    },
    onStart: {
      asRoot: parts.flatMap(({ entrypoint }) => entrypoint ? [`${entrypoint} true`] : []),
      asUser: commands("postStartCommand", "postAttachCommand"),
    },
    containerEnv,
    remoteEnv: Object.fromEntries(
      remote.flatMap(([name, value]) => value === null ? [] : [[name, inContainer(value)]]),
    ),
    probe: PROBE_FLAGS[last("userEnvProbe") ?? "loginInteractiveShell"],
    uploads,
  };
  const unlocked = features.flatMap(({ id, missingFrom }) =>
    missingFrom ? `${missingFrom} for ${id} (it is not listed)` : []
  );
  const unhonoured = [...dev.unhonoured, ...unhonouredInLabel(label), ...unlocked].concat(notRun);
  return {
    ...stack,
    user,
    lifecycle,
    imageSetup: [...imageSetup, ...stack.imageSetup],
    devContainer: { ...dev, unhonoured },
  };
}
