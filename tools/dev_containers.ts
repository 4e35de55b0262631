// Dev containers of the shapes that public projects use. `$BASE` stands for an image with a shell.
import { encode } from "../src/base/text.ts";
import { type FeatureRegistry, IDENTITY_TOKEN } from "./feature_registry.ts";

const logged = (word: string): string => `echo ${word} >>/tmp/order`;
const WITH_USER = `FROM $BASE AS base
RUN echo 'dev:x:1000:1000::/home/dev:/bin/sh' >>/etc/passwd && echo dev:x:1000: >>/etc/group && mkdir -p /home/dev \\
  && echo 'export T_PROFILE=yes' >/home/dev/.profile && chown -R dev /home/dev
`;

function config(json: object): Record<string, string> {
  return { ".devcontainer/devcontainer.json": JSON.stringify(json, null, 2) };
}

function feature(name: string, json: object): Record<string, string> {
  return {
    [`.devcontainer/${name}/devcontainer-feature.json`]: JSON.stringify({ id: name, version: "1.0.0", ...json }),
    [`.devcontainer/${name}/install.sh`]:
      `#!/bin/sh\necho "${name} $FLAVOUR $_REMOTE_USER $_REMOTE_USER_HOME" >>/installed\n`,
  };
}

/** Its ENTRYPOINT notes the user, directory, a variable and its arguments, and then runs those arguments. */
const WITH_ENTRYPOINT = {
  ".devcontainer/Dockerfile": `${WITH_USER}COPY enter /enter\nENTRYPOINT ["sh", "/enter"]\nCMD ["sleep", "600"]\n`,
  ".devcontainer/enter": 'echo "entered $(id -un) $PWD $T_G $*" >>/tmp/entered; exec "$@"\n',
};
const AWAIT_ENTRYPOINT = "for n in 1 2 3 4 5; do [ -s /tmp/entered ] || sleep 1; done; cat /tmp/entered >>/tmp/order";
const ROUTES = logged(`"routes out: $(awk '$2 == "00000000"' /proc/net/route | wc -l)"`);
const SERVER = 'image: "$BASE", command: httpd -f -p 8000 -h /etc, stop_signal: KILL';

function reaches(host: string): string {
  return `if timeout 2 wget -qO /dev/null ${host}:8000/group; then ${logged(`reaches ${host}`)}; else ${
    logged(`no ${host}`)
  }; fi`;
}

function withCompose(json: object, yaml: string): Record<string, string> {
  return {
    ...config({ dockerComposeFile: "compose.yaml", service: "app", ...json }),
    ".devcontainer/compose.yaml": yaml,
  };
}

/** The Dockerfile of `$BASE-labelled`. */
export const LABELLED = `${WITH_USER}LABEL devcontainer.metadata='${
  JSON.stringify([{ remoteUser: "dev", remoteEnv: { T_L: "label" }, postCreateCommand: logged("image") }])
}'\n`;

export const DEV_CONTAINERS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  "comments": {
    ".devcontainer.json": `// A comment\n{ "name": "x", /* another */ "image": "$BASE", "forwardPorts": [3000,],
      "customizations": { "vscode": {} }, "postCreateCommand": "${logged("created")}", }`,
  },
  "lifecycle": config({
    image: "$BASE",
    initializeCommand: "touch initialized",
    onCreateCommand: `ls initialized && ${logged("create")}`,
    updateContentCommand: ["sh", "-c", logged("update")],
    postCreateCommand: { one: logged("post"), two: ["true"] },
    postStartCommand: logged("start"),
    postAttachCommand: logged("attach"),
  }),
  "build": {
    ...config({
      build: { dockerfile: "Dockerfile", context: "..", target: "dev", args: { V: "7" } },
      remoteUser: "dev",
    }),
    ".devcontainer/Dockerfile":
      `${WITH_USER}FROM base AS dev\nARG V\nENV T_V=$V\nCOPY marker /installed\nFROM scratch\n`,
    "marker": "copied\n",
  },
  "variables": config({
    image: "$BASE",
    containerEnv: { T_A: "${localEnv:T_HOST}", T_B: "${localEnv:T_UNSET:usual}", T_C: "${containerWorkspaceFolder}" },
    remoteEnv: { PATH: "${containerEnv:PATH}:/extra", T_D: "${containerEnv:T_A}-${localWorkspaceFolderBasename}" },
  }),
  "workspace": config({
    image: "$BASE",
    workspaceMount: "source=${localWorkspaceFolder},target=/m/src,type=bind,consistency=cached",
    workspaceFolder: "/m/src/.devcontainer",
    containerUser: "nobody",
  }),
  "mounts": config({
    image: "$BASE",
    mounts: [
      "source=history-${devcontainerId},target=/m/history,type=volume",
      "source=${localWorkspaceFolder}/.devcontainer,target=/m/config,type=bind,readonly",
      { source: "cache", target: "/m/cache", type: "volume" },
    ],
  }),
  "run-args": {
    ...config({
      image: "$BASE",
      runArgs: [
        "--init",
        "--cap-add=SYS_PTRACE",
        "--security-opt",
        "seccomp=unconfined",
        "-e",
        "T_E=1",
        "--env-file",
        "${localWorkspaceFolder}/vars",
        "-v",
        "/m/loose",
      ],
    }),
    "vars": "T_F=2\n",
  },
  "features": {
    ...config({
      build: { dockerfile: "Dockerfile" },
      remoteUser: "dev",
      features: { "./a": { flavour: "mint" }, "./b": {} },
      postCreateCommand: logged("own"),
    }),
    ".devcontainer/Dockerfile": WITH_USER,
    ...feature("a", {
      options: { flavour: { type: "string", default: "plain" } },
      containerEnv: { PATH: "/a/bin:${PATH}" },
    }),
    ...feature("b", { options: { flavour: { type: "string", default: "plain" } }, postCreateCommand: logged("b") }),
  },
  "image-label": config({ image: "$BASE-labelled", postCreateCommand: logged("own") }),
  "compose": {
    ...config({
      dockerComposeFile: "compose.yaml",
      service: "app",
      workspaceFolder: "/workspaces/app",
      postCreateCommand: "wget -qO- db:8000/group | head -n 1 >>/tmp/order",
    }),
    ".devcontainer/compose.yaml": `services:
  app: { image: "$BASE", command: sleep 600, volumes: ["..:/workspaces/app:cached"], environment: { T_G: db }, depends_on: [db] }
  db: { image: "$BASE", command: httpd -f -p 8000 -h /etc, stop_signal: KILL }
`,
  },
  "own-command": {
    ...config({ build: { dockerfile: "Dockerfile" }, overrideCommand: false, postCreateCommand: AWAIT_ENTRYPOINT }),
    ...WITH_ENTRYPOINT,
  },
  "compose-command": {
    ...withCompose(
      { remoteUser: "root", postCreateCommand: `${AWAIT_ENTRYPOINT}; ${reaches("app")}; ${ROUTES}` },
      `services:
  app: { build: ., user: dev, working_dir: /etc, environment: { T_G: $$5 }, command: httpd -f -p 8000 }
`,
    ),
    ...WITH_ENTRYPOINT,
  },
  "compose-fenced": withCompose(
    { postCreateCommand: [ROUTES, ...["db", "outer", "nickname"].map(reaches)].join("; ") },
    `services:
  app: { image: "$BASE", command: httpd -f -p 8000 -h /etc, networks: { fence: { aliases: [nickname] }, own: } }
  db: { ${SERVER}, networks: [fence, default] }
  outer: { ${SERVER} }
networks: { fence: { internal: true }, own: { internal: true, name: $FAMILY-own } }
`,
  ),
  "compose-shared-network": withCompose(
    { forwardPorts: [8000], postCreateCommand: `${reaches("127.0.0.1")}; cat /m/job/result >>/tmp/order` },
    `services:
  app:
    image: "$BASE"
    command: sleep 600
    network_mode: service:db
    volumes: [".:/m/job"]
    tmpfs: /m/scratch
    env_file: [{ path: absent, required: false }]
    depends_on: { job: { condition: service_completed_successfully } }
  db: { ${SERVER} }
  job: { image: "$BASE", command: "sh -c 'sleep 2; echo job done >/j/result'", volumes: [".:/j"] }
`,
  ),
};

export interface RemoteCase {
  readonly files: Readonly<Record<string, string>>;
  /** Docker's config.json. */
  readonly dockerConfig?: object;
}

/** Dev containers with a downloaded feature. Each has its own id, so that no download serves two. */
export function remoteFeatureCases(
  { host, olderDigest, archiveUrl }: FeatureRegistry,
): Readonly<Record<string, RemoteCase>> {
  const using = (id: string): Record<string, string> => config({ image: "$BASE", features: { [id]: {} } });
  const open = `${host}/features/remote`;
  const entry = { version: "1.0.0", resolved: `${open}@${olderDigest}`, integrity: olderDigest };
  return {
    "lockfile": {
      files: {
        ...using(`${open}:1`),
        ".devcontainer/devcontainer-lock.json": JSON.stringify({ features: { [`${open}:1`]: entry } }, null, 2),
      },
    },
    "expired-login": {
      files: using(`${open}:2`),
      dockerConfig: { auths: { [host]: { auth: encode("ada:expired").toBase64() } } },
    },
    "missing-helper": { files: using(`${open}:3`), dockerConfig: { credHelpers: { [host]: "missing" } } },
    "identity-token": {
      files: using(`${host}/private/remote:1`),
      dockerConfig: { auths: { [host]: { auth: encode("ada:").toBase64(), identitytoken: IDENTITY_TOKEN } } },
    },
    "archive-behind-own-authority": { files: using(archiveUrl) },
  };
}

/** Prints the user, directory, variables, mounts, and the order of features and lifecycle commands. */
export const DESCRIBE = `id -un; pwd; env | grep -E '^(T_|PATH=|HOME=)' | sort
awk '$2 ~ "^/(m|workspaces)/" { print $2, substr($4, 1, 2) }' /proc/mounts | sort; cat /installed /tmp/order 2>/dev/null; true`;
