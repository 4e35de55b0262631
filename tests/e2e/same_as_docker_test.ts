// In each story plain Docker ends with the same data, so bosn must too.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { composeFile, composeProject, loseDatabase } from "../support/database.ts";
import { dockerOnly, engineForThisFile } from "../support/engine.ts";
import { startImageRegistry } from "../support/image_registry.ts";
import { A_MONTH_PASSES, script, tell } from "../support/story.ts";

const engine = engineForThisFile();
const worktrees = ["tree"];
const COMPOSE = composeFile();
const VERSIONED = { Dockerfile: "FROM $BASE\nCOPY v /v", v: "one\n" };
const RUN = "docker run --rm --pull never --network none";
const FILL = "docker compose up -d; write row in_db";
const READ = "show docker compose run --rm -T db";

tell(engine, {
  "a VOLUME line of a dev container's image is data": {
    files: {
      ".devcontainer/devcontainer.json": '{ "build": { "dockerfile": "Dockerfile" } }',
      ".devcontainer/Dockerfile": "FROM $BASE\nVOLUME /data",
    },
    steps: ["write row bosn run --", A_MONTH_PASSES, "show bosn run --"],
    expected: "row",
  },
  "a tag of the main checkout's outlasts a worktree that built it again": {
    files: VERSIONED,
    worktrees,
    steps: [`(cd $MAIN; docker build -q -t tool:1.0 .); echo two >v; docker build -q -t tool:1.0 .
      echo three >v; docker build -q -t tool:1.0 .; bosn done; ${RUN} tool:1.0 cat /v`],
    expected: "three",
  },
  "a tag outlasts a `wrap --done` that built it again": {
    files: VERSIONED,
    steps: [
      `docker build -q -t tool:2.0 .; echo wrapped >v; bosn wrap --done -- docker build -q -t tool:2.0 .; ${RUN} tool:2.0 cat /v`,
    ],
    expected: "wrapped",
  },
  "an `image:` that spells out Compose's own name is data": {
    files: {
      ...VERSIONED,
      v: "spelled\n",
      "compose.yaml": "name: shop\nservices: { web: { build: ., image: shop-web } }",
    },
    steps: ["docker compose build", A_MONTH_PASSES, `${RUN} shop-web cat /v`],
    expected: "spelled",
  },
  "an image whose tag `docker tag` took is data": {
    files: { ...VERSIONED, v: "untagged\n" },
    steps: ["docker build -q -t rel:1 . >../id; docker tag $BASE rel:1", A_MONTH_PASSES, `${RUN} $(cat ../id) cat /v`],
    expected: "untagged",
  },
  "a worktree's service is data once its user has renamed it": {
    files: { "compose.yaml": COMPOSE.replace(", volumes: [data:/data]", "") },
    worktrees,
    steps: [
      "docker compose up -d; in_db mkdir /data; write row in_db; docker compose stop; docker rename tree-db-1 keep-me",
      A_MONTH_PASSES,
      "docker start keep-me; show docker exec keep-me",
    ],
    expected: "row",
  },
  "two folders of one name keep the volumes that they had before bosn": {
    files: {
      "a/docker/compose.yaml": COMPOSE,
      "b/docker/compose.yaml": COMPOSE.replaceAll(" data:", " other:").replace("[data:", "[other:").replace(
        "db:",
        "pg:",
      ),
    },
    steps: [`cd b/docker; write row plain compose run --rm -T pg; (cd ../../a/docker; plain compose create)
      show docker compose run --rm -T pg`],
    expected: "row",
  },
  "a worktree that used a project before bosn does not take its name from the main checkout": {
    files: { "backend/compose.yaml": COMPOSE },
    worktrees,
    steps: [`cd backend; plain compose up -d; write row plain compose exec -T db; cd $MAIN/backend; ${READ}`],
    expected: "row",
  },
  "a project whose files were moved out of its folder finds its data": {
    files: { "../dl/store/compose.yaml": COMPOSE },
    steps: [
      `cd ../dl/store; ${FILL}; docker compose down; cd ../..; mkdir -p src/store; mv dl/store/* src/store; cd src/store; ${READ}`,
    ],
    expected: "row",
  },
  "a fresh clone in the place of one that was renamed finds the data": {
    files: { "../blog/compose.yaml": COMPOSE },
    steps: [`cd ../blog; git init -q; git add .; git commit -qm first; ${FILL}; docker compose stop
      cd ..; mv blog blog.old; git clone -q blog.old blog; cd blog; ${READ}`],
    expected: "row",
  },
  "a link with another name is another project": {
    files: { "../real/wiki/compose.yaml": COMPOSE },
    steps: [`cd ..; ln -s real/wiki alias; (cd alias; write alias plain compose run --rm -T db)
      (cd real/wiki; ${FILL}); cd alias; ${READ}`],
    expected: "alias",
  },
  "a worktree that was moved by copying keeps its data": {
    worktrees,
    steps: [`${FILL}; docker compose stop; cd ..; mkdir far; cp -a tree far/; rm -rf tree; cd far/tree; ${READ}`],
    expected: "row",
  },
  "a worktree that became a repository of its own keeps its data": {
    worktrees,
    steps: [`${FILL}; rm .git; git init -q`, A_MONTH_PASSES, READ],
    expected: "row",
  },
  "a project that -p names for all checkouts runs on when its worktree is removed": {
    worktrees,
    steps: [`docker compose -p common up -d; cd $MAIN; write row plain compose -p common exec -T db
      git worktree remove ../tree; bosn gc --apply; show plain compose -p common exec -T db`],
    expected: "row",
  },
  "a worktree's volume that an unknown container had outlasts the worktree": {
    worktrees,
    steps: [`docker volume create pgdata; cd $MAIN; plain run -d --name ide --network none -v pgdata:/data $IDLE
      write row plain exec ide; bosn gc --apply; plain rm -f ide; git worktree remove ../tree; bosn gc --apply
      show ${RUN} -v pgdata:/data $BASE`],
    expected: "row",
  },
  "a volume of two worktrees outlasts bosn's database and its maker": {
    worktrees: ["tree", "other"],
    steps: [
      `write row ${RUN} -v devdb:/data $BASE; cd ../other; show ${RUN} -v devdb:/data $BASE`,
      loseDatabase,
      "cd $MAIN; bosn gc; git worktree remove ../tree",
      A_MONTH_PASSES,
      `cd ../other; show ${RUN} -v devdb:/data $BASE`,
    ],
    expected: "row",
  },
});

Deno.test(
  dockerOnly("its registry is Docker's", "a pulled image stays once its tag names another version", async () => {
    await using project = await composeProject(await engine(), {});
    await using registry = await startImageRegistry(project.engine);
    await project.docker("create", "--name=source", project.engine.baseImage);
    const publish = async (version: string) => {
      await project.docker("commit", `--change=ENV VERSION=${version}`, "source", "fresh:1");
      await registry.publish("pg:latest", "fresh:1");
      await project.docker("rmi", "fresh:1");
    };
    const run = `docker run -q --rm --network none ${registry.open}/pg sh -c 'echo $VERSION'`;
    await publish("16");
    await script(project, run);
    await publish("17");
    await project.age(15 * DAY);
    assert.equal(await script(project, `bosn gc --apply; ${run}`), "16");
  }),
);
