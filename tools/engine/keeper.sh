#!/bin/bash
# Holds one private engine's namespaces for as long as its stdin is open, then removes every trace of it.
# Stdin is a pipe from the owner, so it closes even if the owner is killed. Each line on it starts the engine,
# by the variables and arguments in DIRECTORY/command, one to a line.
#
# usage: keeper.sh keep DIRECTORY DISK_BYTES [HIDDEN_DIRECTORY...]

role=$1 directory=$2 disk_bytes=$3
shift 3
cgroup=${directory##*/}
shopt -s nullglob

keep() {
  trap clean_up EXIT
  # Outlive a signal meant for the owner's whole process tree, or nobody would clean up.
  trap : HUP INT TERM
  if ((disk_bytes > 0)); then
    # Mounted outside the namespace, so that the host measures the same disk as the engine.
    truncate --size "$disk_bytes" "$directory/disk" &&
      make_filesystem "$directory/disk" &&
      mount -o loop "$directory/disk" "$directory/data" || exit
  fi
  unshare --net --uts --mount --propagation slave --pid --fork --kill-child --mount-proc \
    bash "$0" init "$directory" "$disk_bytes" "$@"
}

make_filesystem() {
  if [[ $ENGINE_FILESYSTEM == xfs ]]; then mkfs.xfs -q "$1"; else mkfs.ext4 -q -m 0 -T default "$1"; fi
}

clean_up() {
  # The owner reads the log of a failed start before it closes the pipe.
  : >"$directory/ended"
  while read -r _; do :; done
  for id in $(podman_containers); do
    for group in /sys/fs/cgroup/{,*/}libpod_parent/libpod-"$id"*; do find "$group" -depth -type d -delete; done
  done
  if mountpoint -q "$directory/data"; then umount --lazy "$directory/data"; fi
  for group in /sys/fs/cgroup/{,*/}"$cgroup"*; do
    find "$group" -depth -type d -delete
  done
  rm -rf --one-file-system "$directory"
}

# Podman's cgroups cannot be given another parent, so they are found by their containers' ids.
podman_containers() {
  for container in "$directory"/data/overlay-containers/*/; do basename "$container"; done
}

# Process 1 of the namespace: when it exits, the kernel kills the engine and all its containers.
init() {
  set -e
  trap thaw EXIT
  ip link set lo up
  if [[ -n $ENGINE_HOSTNAME ]]; then echo "$ENGINE_HOSTNAME" >/proc/sys/kernel/hostname; fi
  # An empty /run hides the system's containerd, and takes the sockets that the engine insists on putting there.
  resolver=$(readlink -m /etc/resolv.conf)
  mount -t tmpfs -o mode=755 tmpfs /run
  if [[ $resolver == /run/* ]]; then install -D -m 644 /dev/null "$resolver"; fi
  if [[ -d /etc/docker ]]; then mount -t tmpfs tmpfs /etc/docker; fi
  if grep -qs userns-remap "$directory/daemon.json"; then
    echo daemon:100000:65536 >"$directory/ids"
    for file in /etc/subuid /etc/subgid; do mount --bind "$directory/ids" "$file"; done
  fi
  for hidden; do mount -t tmpfs tmpfs "$hidden"; done

  if [[ -f $directory/containerd.toml ]]; then
    # A shell starts background jobs with SIGINT ignored, which containers would inherit.
    env --default-signal containerd --config "$directory/containerd.toml" &
    until [[ -S $directory/containerd.sock ]]; do
      kill -0 $!
      sleep 0.02
    done
  else
    # Podman keeps locks, address leases and caches here, whatever it is told.
    for shared in /dev/shm /var/lib; do mount -t tmpfs tmpfs "$shared"; done
    mkdir -p /etc/containers
    mount --bind "$directory/settings" /etc/containers
  fi
  mapfile -t engine <"$directory/command"
  while read -r _; do
    { env --default-signal "${engine[@]}" || true; : >"$directory/stopped"; } &
  done
}

# Under cgroup v1 a paused container cannot be killed.
thaw() {
  for state in /sys/fs/cgroup/freezer/"$cgroup"/*/freezer.state; do echo THAWED >"$state" || true; done
  for id in $(podman_containers); do
    for state in /sys/fs/cgroup/freezer/libpod_parent/libpod-"$id"*/freezer.state; do echo THAWED >"$state" || true; done
  done
}

"$role" "$@" >>"$directory/log" 2>&1
