// The undo that `done` prints brings back containers of every shape.
import { engineForThisFile } from "../support/engine.ts";
import { A_MONTH_PASSES, ANONYMOUS, tell } from "../support/story.ts";

const worktrees = ["tree"];
const DONE_AND_UNDO = "said bosn done; undo";

tell(engineForThisFile(), {
  "undo: a read-only service with a tmpfs": {
    files: {
      "compose.yaml": ANONYMOUS["compose.yaml"].replace("network_mode", "read_only: true, tmpfs: [/s], network_mode"),
    },
    worktrees,
    steps: [`docker compose up -d; write row in_db; ${DONE_AND_UNDO}; docker compose up -d; show in_db`],
    expected: "row",
  },
  "undo: a container whose image was built in the worktree": {
    files: { Dockerfile: "FROM $BASE\nRUN echo 1 >/version" },
    worktrees,
    steps: [`docker build -q -t dev .; docker run -d --name db --network none -v /data --stop-signal KILL dev sleep 600
      write row docker exec db; ${DONE_AND_UNDO}; docker start db; show docker exec db`],
    expected: "row",
  },
  "undo: containers that are linked or share a network": {
    worktrees,
    steps: [`docker run -d --name mdb $IDLE; docker run -d --name aweb --link mdb:db $IDLE
      docker run -d --name side --network container:mdb $IDLE
      ${DONE_AND_UNDO}; docker start mdb aweb side
      [ "$(docker exec side hostname)" = "$(docker exec mdb hostname)" ]; docker exec aweb grep -c ' mdb' /etc/hosts`],
    expected: "1",
  },
  "undo: a container's files keep their names, owners and modes": {
    files: {
      "make.sh": `mkdir -p /w/$(printf 'd%.0s' $(seq 120)); cd /w; echo a >a; ln a b; ln -s a s; mkfifo f
        echo x >$(printf 'caf\\351'); echo y >$(printf 'caf\\350'); chown 3000000:70 a; chmod 4750 a
        chown 70:70 /srv/app; chmod 700 /srv/app; rm /bin/vi`,
      "look.sh": `(find /w /srv -exec stat -c '%n %F %a %u:%g' {} +; cat /w/caf*) | sort`,
    },
    worktrees,
    steps: [`docker run -d --name box --network none -v /srv/app/data $IDLE; docker exec -i box sh <make.sh
      docker exec -i box sh <look.sh >../before; said bosn done; undo >../undone; docker start box
      docker exec -i box sh <look.sh | diff -a ../before -; grep -o '1 file of its image' ../undone`],
    expected: "1 file of its image",
  },
  "undo: a moved worktree gets back a service that shares another's network": {
    files: {
      "compose.yaml": `services:
  store: { image: "$BASE", command: sleep 600, stop_signal: KILL, network_mode: none }
  db: { image: "$BASE", command: sleep 600, stop_signal: KILL, volumes: [/data], network_mode: "service:store" }`,
    },
    worktrees,
    steps: [
      "docker compose up -d; write row in_db; cd ..; mkdir far; mv tree far/",
      A_MONTH_PASSES,
      "cd $ROOT/far/tree; docker compose up -d; show in_db",
    ],
    expected: "row",
  },
});
