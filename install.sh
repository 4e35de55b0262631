#!/bin/sh
# Installs bosn's executable for Linux or macOS, with the links bosn-docker and bosn-compose.
#
#   BOSN_RELEASE_URL  where the executables and SHA256SUMS are; a release's copy of this script knows its own
#   BOSN_INSTALL_DIR  where they go; ~/.local/bin by default
set -eu

published_at=''

fail() {
  printf 'install.sh: %s\n' "$1" >&2
  exit 1
}

has() {
  command -v "$1" >/dev/null 2>&1
}

executable_name() {
  case $(uname -s) in
    Linux) system=linux ;;
    Darwin) system=macos ;;
    *) fail "this script is for Linux and macOS. On Windows, download bosn-windows-x64.exe from $url" ;;
  esac
  case $(uname -m) in
    x86_64 | amd64) processor=x64 ;;
    aarch64 | arm64) processor=arm64 ;;
    *) fail "there is no bosn for the processor $(uname -m)." ;;
  esac
  echo "bosn-$system-$processor"
}

download() {
  if has curl; then
    curl --fail --silent --show-error --location --retry 2 --output "$work/$1" "$url/$1"
  elif has wget; then
    wget -q -O "$work/$1" "$url/$1"
  else
    fail "downloading needs curl or wget."
  fi || fail "cannot download $url/$1"
}

checksum_of() {
  if has sha256sum; then
    sha256sum <"$1"
  elif has shasum; then
    shasum -a 256 <"$1"
  else
    fail "verifying the download needs sha256sum or shasum."
  fi
}

verify() {
  expected=
  while read -r sum file; do
    if [ "$file" = "$1" ]; then expected=$sum; fi
  done <"$work/SHA256SUMS"
  [ -n "$expected" ] || fail "$url/SHA256SUMS does not list $1."
  actual=$(checksum_of "$work/$1")
  [ "${actual%% *}" = "$expected" ] || fail "the checksum of $1 is ${actual%% *}, not $expected. Nothing was installed."
}

main() {
  url=${BOSN_RELEASE_URL:-$published_at}
  url=${url%/}
  [ -n "$url" ] || fail "set BOSN_RELEASE_URL to the address of a release's files."
  directory=${BOSN_INSTALL_DIR:-$HOME/.local/bin}
  name=$(executable_name)
  [ ! -d "$directory/bosn" ] || fail "$directory/bosn is a directory."

  # Beside its destination, so that one rename replaces a bosn that may be running.
  if ! { mkdir -p "$directory" && work=$(mktemp -d "$directory/.bosn-install.XXXXXX"); }; then
    fail "cannot write to $directory. Set BOSN_INSTALL_DIR to another directory."
  fi
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM

  download SHA256SUMS
  download "$name"
  verify "$name"
  chmod 755 "$work/$name"
  version=$("$work/$name" --version </dev/null) ||
    fail "$name does not run here; on Linux it needs glibc, which Alpine lacks. Nothing was installed."

  mv -f "$work/$name" "$directory/bosn"
  ln -sfn bosn "$directory/bosn-docker"
  ln -sfn bosn "$directory/bosn-compose"
  printf 'Installed bosn %s in %s\n' "$version" "$directory"
  case :$PATH: in
    *:"$directory":*) ;;
    *) printf 'Add %s to PATH in your shell'\''s profile.\n' "$directory" ;;
  esac
}

# Last, so that a download of this script that was cut short does nothing.
main
