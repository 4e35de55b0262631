// In an isolated worktree, every name means that worktree's object.
import { engineForThisFile } from "../support/engine.ts";
import { tell } from "../support/story.ts";

const ISOLATE = '[compose]\nisolation = "always"\n';
const SLEEPER = 'image: "$BASE", command: sleep 600, stop_signal: KILL';

function shop(keys: string, rest = "", manifest = "") {
  return {
    "compose.yaml": `name: shop\nservices:\n  db: { ${SLEEPER}, ${keys} }\n${rest}`,
    "bosn.toml": ISOLATE + manifest,
  };
}

const WITH_DATA = shop("volumes: [data:/data]", "volumes: { data: }");
const BOTH_UP = "(cd $MAIN; docker compose up -d; write main in_db); docker compose up -d; write a in_db";
const worktrees = ["a"];

const LIBRARY = {
  "compose.yaml": "name: shop\nservices:\n  lib: { build: lib, image: shop-lib:dev }\n  app: { build: app }\n",
  "lib/Dockerfile": "FROM $BASE\nCOPY rows /data/rows\n",
  "lib/rows": "main\n",
  "app/Dockerfile": "FROM shop-lib:dev\nCOPY --from=shop-lib:dev /data/rows /copied\n",
  "bosn.toml": ISOLATE,
};
const BUILD = "docker compose build -q lib; docker compose build -q app";

const ENV_FILES = {
  "compose.yaml": `include: [part/compose.yaml]
services:
  db: { ${SLEEPER}, network_mode: none, environment: [TOP], env_file: [{ path: secrets/db.env }] }`,
  "part/compose.yaml": `services:\n  part: { ${SLEEPER}, network_mode: none, env_file: part.env }`,
  ".env": "TOP=top\nexport COMPOSE_PROJECT_NAME=shop\r\nLAST=last",
  "secrets/db.env": "SECRET=secret",
  "part/part.env": "PART=part",
  "unread.env": "UNREAD=1",
  ".gitignore": "*.env\n",
  "bosn.toml": ISOLATE,
};

tell(engineForThisFile(), {
  "the names that Compose makes from a fixed project name are the worktree's": {
    files: WITH_DATA,
    worktrees,
    steps: [
      BOTH_UP,
      `seen="$(show docker exec shop-db-1) $(show docker run --rm -v shop_data:/data $BASE)"
      seen+=" $(docker run --rm --network shop_default $BASE nslookup -type=a shop-db-1. | tee >(cat >&2) | grep -c $(in_db hostname -i))"
      seen+=" $(show docker exec $(docker ps -qf label=com.docker.compose.project=shop))"
      seen+=" $(show docker exec $(docker ps -qf volume=shop_data))"
      docker compose down; docker volume rm shop_data; docker compose up -d
      echo $seen $(show in_db) $(cd $MAIN; show in_db)`,
    ],
    expected: "a a 1 a a empty main",
  },
  "before its first `up`, a worktree's script cannot remove the main checkout's objects": {
    files: WITH_DATA,
    worktrees,
    steps: [
      `(cd $MAIN; docker compose up -d; write main in_db)
      docker rm -f shop-db-1 /shop-db-1 $(docker ps -aqf name=shop-db); docker volume rm -f shop_data $(docker volume ls -qf name=shop_)
      cd $MAIN; show in_db`,
    ],
    expected: "main",
  },
  "a name filter finds only the checkout's own container": {
    files: shop("container_name: store-db, volumes: [/data], network_mode: none"),
    worktrees,
    steps: [
      BOTH_UP,
      `seen="$(cd $MAIN; docker ps --format '{{.Names}}' -f name=store-db) $(show docker exec $(docker ps -qf name=store))"
      docker rm -f $(docker ps -qf 'name=^store-db$')
      echo $seen $(docker compose ps -q | wc -l) $(cd $MAIN; show in_db)`,
    ],
    expected: "store-db a 0 main",
  },
  "FROM, COPY --from, an image mount and a commit mean the worktree's image": {
    files: LIBRARY,
    worktrees,
    steps: [
      `(cd $MAIN; ${BUILD}); echo a >lib/rows; ${BUILD}
      seen=$(docker run --rm shop-app cat /data/rows /copied)
      seen+=" $(docker run --rm --mount type=image,source=shop-lib:dev,target=/lib2 $BASE cat /lib2/data/rows 2>/dev/null)"
      seen+=" $(docker run --rm $(docker images -q shop-lib) cat /data/rows)"
      DOCKER_BUILDKIT=0 said docker build app || seen+=" $(grep -o compose.shared $ROOT/said)"
      docker commit $(docker create $BASE true) shop-lib:dev
      cd $MAIN; echo $seen $(docker run --rm shop-app cat /copied) $(show docker run --rm shop-lib:dev)`,
    ],
    expected: "a a a a compose.shared main main",
  },
  "two checkouts cannot have one service name on an external network, unless it is listed as shared": {
    files: shop("networks: [outer]", "networks: { outer: { external: true, name: proxy } }"),
    worktrees,
    steps: [
      `docker network create proxy; (cd $MAIN; docker compose up -d)
      said docker compose up -d || seen="$(grep -o compose.shared $ROOT/said) $(docker compose ps -q | wc -l)"
      echo 'shared = ["outer"]' >>bosn.toml; docker compose up -d
      echo $seen $(docker compose ps -q | wc -l)`,
    ],
    expected: "compose.shared 0 1",
  },
  "a second server cannot start on the files that another checkout's has, as the port would have prevented": {
    files: shop('ports: ["18098:80"], volumes: [data:/data]', "volumes: { data: { external: true, name: rows } }"),
    worktrees,
    steps: [
      `docker volume create rows; (cd $MAIN; docker compose up -d)
      said docker compose up -d || seen="$(grep -o 'compose.shared.*writes to rows' $ROOT/said | wc -l) $(docker compose ps -q | wc -l)"
      echo 'shared = ["data"]' >>bosn.toml; docker compose up -d
      echo $seen $(docker compose ps -q | wc -l)`,
    ],
    expected: "1 0 1",
  },
  "an IDE in the worktree cannot reach the main checkout through a name that the copied .env gives": {
    files: {
      ...WITH_DATA,
      "compose.yaml": WITH_DATA["compose.yaml"].replace("shop", "${APP}"),
      ".env": "APP=shop",
      ".gitignore": ".env",
    },
    worktrees,
    steps: [
      `${BOTH_UP}; seen=$(show plain compose exec -T db); plain compose down -v; cd $MAIN; echo $seen $(show in_db)`,
    ],
    expected: "a main",
  },
  "a project that -p names is refused while it is another checkout's, unless it is listed as shared": {
    files: WITH_DATA,
    worktrees,
    steps: [
      BOTH_UP,
      `said docker compose -p shop exec -T db true && exit 1
      said docker compose -p shop down -v || seen=$(grep -o compose.shared $ROOT/said | head -1)
      echo 'shared = ["shop"]' >>bosn.toml
      echo $seen $(show docker compose -p shop run --rm -T db) $(show in_db)`,
    ],
    expected: "compose.shared main a",
  },
  "a reverse proxy's labels that name a moved network or a shared router are named": {
    files: shop(
      "labels: { traefik.docker.network: edge, traefik.http.routers.web.rule: Host(`web.test`) }",
      "networks: { default: { name: edge } }",
    ),
    worktrees,
    steps: ["COMPOSE_PROGRESS=plain said docker compose up -d; grep -o 'the label [a-z.]*' $ROOT/said | sort | xargs"],
    expected: "the label traefik.docker.network the label traefik.http.routers.web",
  },
  "a changed label on a volume with a fixed name does not recreate the service at every `up`": {
    files: shop("volumes: [data:/data], network_mode: none", "volumes: { data: { name: rows, labels: { v: one } } }"),
    worktrees,
    steps: [
      `docker compose up -d; write a in_db; sed -i s/v:\\ one/v:\\ two/ compose.yaml
      said docker compose up -d </dev/null; before=$(docker compose ps -q); said docker compose up -d </dev/null
      echo $(docker compose ps -q | grep -c $before) $(show in_db)`,
    ],
    expected: "1 a",
  },
  "a stack's built Compose service with a fixed port starts in every checkout": {
    files: {
      "compose.yaml": 'services:\n  db: { build: ., command: sleep 600, stop_signal: KILL, ports: ["18099:80"] }',
      "Dockerfile": "FROM $BASE\nRUN touch /built\n",
      "bosn.toml":
        'image = "$BASE"\ncompose_file = "compose.yaml"\n[task.test]\ncmd = "ping -c 1 db >/dev/null && echo passed"\n',
    },
    worktrees: ["a", "b"],
    steps: [
      `seen="$(cd $MAIN; bosn test) $(bosn test)"
      bosn down; cd $MAIN; bosn down; plain compose up -d --force-recreate; cd ../b; echo $seen $(bosn test)`,
    ],
    expected: "passed passed passed",
  },
  "a worktree gets the ignored env files that Compose reads, without the project's name": {
    files: ENV_FILES,
    worktrees,
    steps: [
      `chmod 600 $MAIN/secrets/db.env; (cd $MAIN; docker compose up -d); said docker compose up -d
      grep -q 'copied .* from the main checkout, without its COMPOSE_PROJECT_NAME' $ROOT/said
      plain compose config | grep -x 'name: a'
      echo $(docker exec shop-db-1 sh -c 'echo $TOP $SECRET') $(docker compose exec -T part sh -c 'echo $PART') $(cat .env) \\
        $(stat -c %a secrets/db.env) $(ls unread.env 2>/dev/null) $(docker inspect -f '{{.Name}}' shop-db-1)`,
    ],
    expected: "top secret part TOP=top LAST=last 600 /a-db-1",
  },
  ".worktreeinclude copies the files that it lists and git ignores": {
    files: {
      ...WITH_DATA,
      ".worktreeinclude": "*.key\nconfig/\n",
      ".gitignore": "*.key\n*.log\n",
      "config/a.key": "",
      "b.key": "",
      "c.log": "",
    },
    worktrees,
    steps: ["touch $MAIN/config/untracked; docker compose config -q; git status --short --ignored -uall | xargs"],
    expected: "!! b.key !! config/a.key",
  },
});
