// The engine's descriptions of its objects, validated into ours.
import * as v from "valibot";
import type { Container, Image, ImageDetails, Network, Volume } from "./objects.ts";
import { familiarName } from "./pull/reference.ts";

/** The API versions from which an inspection can list an image's manifests, and can be of one platform. */
export const MANIFESTS_MINOR = 48;
export const PLATFORM_MINOR = 49;

const labels = v.nullish(v.record(v.string(), v.string()), {});
export const strings = v.nullish(v.array(v.string()), []);
const optionalText = v.nullish(v.string(), "");
/** Docker's own default. */
export const DEFAULT_STOP_SECONDS = 10;

const volumeMounts = v.pipe(
  v.nullish(v.array(v.object({ Type: v.string(), Name: optionalText, Destination: optionalText })), []),
  v.transform((all) => {
    const mounts = all.filter(({ Type }) => Type === "volume").map((one) => ({
      volume: one.Name,
      path: one.Destination,
    }));
    return { mounts, volumes: mounts.map(({ volume }) => volume) };
  }),
);
const containerState = v.pipe(
  v.string(),
  v.transform((state): Container["state"] => {
    if (state === "running" || state === "restarting" || state === "stopping") return "running";
    if (state === "paused") return "paused";
    return state === "removing" || state === "dead" ? "broken" : "stopped";
  }),
);
// Podman spells out Docker Hub's names, and leaves the prefix off some ids.
const tags = v.pipe(strings, v.transform((all) => all.filter((tag) => tag !== "<none>:<none>").map(familiarName)));
export const imageId = v.pipe(v.string(), v.transform((id) => id.replace(/^(?=[0-9a-f]{64}$)/, "sha256:")));
const parentId = v.nullish(imageId, "");
const networkNames = v.pipe(v.nullish(v.record(v.string(), v.unknown()), {}), v.transform((all) => Object.keys(all)));
const unslashed = (name: string): string => name.replace(/^\//, "");

export const listedContainer = v.pipe(
  v.object({
    Id: v.string(),
    Names: strings,
    Labels: labels,
    ImageID: v.string(),
    State: containerState,
    Mounts: volumeMounts,
    NetworkSettings: v.nullish(v.object({ Networks: networkNames }), {}),
    Ports: v.nullish(v.array(v.object({ PrivatePort: v.number(), PublicPort: v.optional(v.number()) })), []),
  }),
  v.transform((c): Container => ({
    kind: "container",
    id: c.Id,
    names: c.Names.map(unslashed),
    labels: c.Labels,
    imageId: c.ImageID,
    state: c.State,
    ...c.Mounts,
    networks: c.NetworkSettings.Networks,
    ports: c.Ports.flatMap(({ PrivatePort, PublicPort }) =>
      PublicPort ? [{ host: PublicPort, container: PrivatePort }] : []
    ),
  })),
);

export const inspectedContainer = v.pipe(
  v.object({
    Id: v.string(),
    Name: v.string(),
    Image: v.string(),
    Created: optionalText,
    Config: v.object({
      Labels: labels,
      Tty: v.nullish(v.boolean(), false),
      AttachStdout: v.nullish(v.boolean(), false),
      StopTimeout: v.nullish(v.number(), DEFAULT_STOP_SECONDS),
    }),
    HostConfig: v.nullish(
      v.object({
        AutoRemove: v.nullish(v.boolean(), false),
        RestartPolicy: v.nullish(v.object({ Name: optionalText }), {}),
      }),
      {},
    ),
    State: v.object({ Status: containerState, StartedAt: optionalText, FinishedAt: optionalText }),
    NetworkSettings: v.nullish(
      v.object({
        Networks: networkNames,
        Ports: v.nullish(v.record(v.string(), v.nullish(v.array(v.object({ HostPort: v.string() })), [])), {}),
      }),
      {},
    ),
    Mounts: volumeMounts,
  }),
  v.transform((c): Container => ({
    kind: "container",
    id: c.Id,
    names: [unslashed(c.Name)],
    labels: c.Config.Labels,
    imageId: c.Image,
    state: c.State.Status,
    details: {
      createdAt: Date.parse(c.Created) || 0,
      startedAt: c.State.StartedAt,
      stoppedAt: Date.parse(c.State.FinishedAt) || 0,
      hasRestartPolicy: !["", "no"].includes(c.HostConfig.RestartPolicy.Name),
      removesItself: c.HostConfig.AutoRemove,
      isBatch: c.Config.AttachStdout && !c.Config.Tty,
      stopTimeoutSeconds: c.Config.StopTimeout,
    },
    ...c.Mounts,
    networks: c.NetworkSettings.Networks,
    ports: Object.entries(c.NetworkSettings.Ports).flatMap(([port, bindings]) =>
      bindings.map(({ HostPort }) => ({ host: Number(HostPort), container: parseInt(port) }))
    ),
  })),
);

export const volume = v.pipe(
  v.object({
    Name: v.string(),
    Labels: labels,
    CreatedAt: optionalText,
    Driver: optionalText,
    Options: labels,
    Mountpoint: optionalText,
  }),
  v.transform(({ Name, Labels, CreatedAt, Driver, Options, Mountpoint }): Volume => ({
    kind: "volume",
    id: Name,
    names: [Name],
    labels: Labels,
    createdAt: CreatedAt,
    driver: Driver,
    mountpoint: Mountpoint,
    options: Options,
  })),
);

export const network = v.pipe(
  v.object({ Id: v.string(), Name: v.string(), Labels: labels }),
  v.transform(({ Id, Name, Labels }): Network => ({ kind: "network", id: Id, names: [Name], labels: Labels })),
);

export const listedImage = v.pipe(
  v.object({ Id: v.string(), ParentId: parentId, RepoTags: tags, Labels: labels }),
  v.transform(({ Id, ParentId, RepoTags, Labels }): Image => ({
    kind: "image",
    id: Id,
    parentId: ParentId,
    names: RepoTags,
    labels: Labels,
  })),
);

export const inspectedImage = v.pipe(
  v.object({
    Id: v.string(),
    RepoTags: tags,
    RepoDigests: strings,
    Parent: parentId,
    Os: optionalText,
    Architecture: optionalText,
    Config: v.nullish(
      v.object({
        Labels: labels,
        Env: strings,
        Entrypoint: strings,
        Cmd: strings,
        OnBuild: strings,
        WorkingDir: optionalText,
        User: optionalText,
        Volumes: v.nullish(v.record(v.string(), v.unknown()), {}),
      }),
      {},
    ),
  }),
  v.transform(({ Id, Parent, RepoTags, RepoDigests, Os, Architecture, Config }): ImageDetails => ({
    kind: "image",
    id: Id,
    names: RepoTags,
    parentId: Parent,
    digests: RepoDigests,
    labels: Config.Labels,
    platform: `${Os}/${Architecture}`,
    env: Config.Env,
    entrypoint: Config.Entrypoint,
    command: Config.Cmd,
    onBuild: Config.OnBuild,
    workdir: Config.WorkingDir,
    user: Config.User,
    volumes: Object.keys(Config.Volumes),
  })),
);

/** The platforms in an image's index, whether or not they were pulled. */
export const listedPlatforms = v.pipe(
  v.object({
    Manifests: v.nullish(
      v.array(
        v.object({
          ImageData: v.nullish(v.object({ Platform: v.object({ os: v.string(), architecture: v.string() }) })),
        }),
      ),
      [],
    ),
  }),
  v.transform(({ Manifests }) =>
    Manifests.flatMap(({ ImageData: data }) => data ? [`${data.Platform.os}/${data.Platform.architecture}`] : [])
  ),
);
