// What bosn does with the files of volumes, as shell scripts that run where those files are.
import { Buffer } from "node:buffer";
import { decode } from "../../base/text.ts";
import { KIB } from "../../base/units.ts";
import type { ScriptOptions, Shell } from "../../engine/shell.ts";
import type { CopyUpdate, FileList } from "./stale_files.ts";
import { vaultName } from "./vaults.ts";

/** The root of a volume, or a directory below that root. */
export interface Place {
  readonly volume: string;
  readonly directory?: string;
}

export interface ShellAbilities {
  /** GNU's `cp`, `tar` and `find`, which keep extended attributes, ACLs and holes. */
  readonly hasGnuTools: boolean;
  /** The shell sees the processes of all containers. */
  readonly seesProcesses: boolean;
}

/** The inodes of files that can change without their size or times changing. */
export interface BusyFiles {
  readonly mapped: ReadonlySet<string>;
  readonly openForWriting: ReadonlySet<string>;
}

const EXACT_TAR = "tar --format=posix --xattrs --xattrs-include='*' --acls --numeric-owner";

/** Prints `gnu` or `basic`, or fails if the shell lacks a program that the scripts below need. */
export const CHECK_TOOLS = `
for tool in cp mv rm rmdir mkdir tar find stat du head; do command -v $tool >/dev/null; done
for tool in cp tar find xargs grep; do
  $tool --version 2>/dev/null | grep -q GNU || { echo basic; exit; }
done
echo gnu`;

/** `mv` would silently copy between filesystems, so those are compared first. */
const MOVE = `
[ "$(stat -c %d "$1")" = "$(stat -c %d "\${2%/*}")" ] || { echo "it is on another filesystem" >&2; exit 1; }
[ ! -e "$2" ] || rmdir "$2"
mv "$1" "$2" || { mkdir "$2"; exit 1; }`;

/** The engine cannot remove a vault that lacks its directory. So it gets an empty one, and a mark that it is spent. */
const MARK_SPENT = '[ -d "$1" ] || [ ! -d "${1%/*}" ] || { : >"${1%/*}/spent"; mkdir "$1"; }';

/** Busybox's `cp` leaves the owner and mode of an existing directory as they are. */
const BASIC_COPY = `
mkdir -p "$2"; cp -a "$1/." "$2/"
chown "$(stat -c %u:%g "$1")" "$2"; chmod "$(stat -c %a "$1")" "$2"`;

/** Each record of its input is a letter, for the step that the path belongs to, and the path. */
const UPDATE = `
list=$(mktemp); trap 'rm -f "$list"' EXIT; cat >"$list"
paths() { grep -az "^$1" "$list" | cut -z -c2-; }
cd "$2"; paths r | xargs -0r rm -rf --; paths m | xargs -0r mkdir -p --
cd "$1"; paths c | xargs -0r cp -a --reflink=auto --parents -t "$2" --
paths d | ${EXACT_TAR} --no-recursion --null -T - -cf - | ${EXACT_TAR} -C "$2" -xpf -`;

/** Fails if a container's processes cannot be found or read. A process that ends meanwhile is no failure. */
const BUSY_FILES = `
for container; do
  groups=$(grep -ls "$container" /proc/[0-9]*/cgroup) || [ -n "$groups" ]
  for group in $groups; do
    process=\${group%/cgroup}
    maps="$maps $process/maps" descriptors="$descriptors $process/fd"
  done
  head -c 1 "$process/maps" >/dev/null || [ ! -d "$process" ]
done
grep -hsE '^[^ ]+ ...s ' $maps | cut -d' ' -f5 | sed 's/^/m/'
find $descriptors -type l -perm -200 -exec stat -L -c w%i {} + 2>/dev/null || true`;

/** One `du` for each file would be slow, so the files are sized together. A link is never followed. */
const LIST = `
cd "$1"
for entry in ./* ./.[!.]* ./..?*; do
  [ -d "$entry" ] && [ ! -L "$entry" ] || continue
  printf 'd %d %s\\0' "$(du -skx "$entry" 2>/dev/null | head -n 1 | cut -f1)" "\${entry#./}"
done
find . -mindepth 1 -maxdepth 1 ! -type d -exec stat -c '%b %n' {} + 2>/dev/null |
  while read -r blocks entry; do
    case $blocks in *[!0-9]* | "") continue ;; esac
    printf 'f %d %s\\0' $((blocks / 2)) "\${entry#./}"
  done`;

export interface FolderEntry {
  readonly name: string;
  readonly isFolder: boolean;
  readonly bytes: number;
}

/** File names need not be UTF-8, so each byte is one character here. */
const BYTES_AS_TEXT = "latin1";

export class VolumeFiles implements AsyncDisposable {
  /** `root` is where the shell sees the engine's directory of volumes. */
  constructor(
    private readonly shell: Shell,
    private readonly root: string,
    readonly abilities: ShellAbilities,
    private readonly close: () => Promise<void> = () => Promise.resolve(),
  ) {}

  /** `missing` if the volume does not exist, or its files have been moved out. */
  async contentOf(volume: string): Promise<"missing" | "empty" | "files"> {
    const script = '[ -d "$1" ] && [ ! -e "${1%/*}/spent" ] || { echo missing; exit; }\n' +
      'find "$1" -mindepth 1 -maxdepth 1 | head -n 1';
    const first = await this.#run(script, [this.#pathOf({ volume })]);
    return first === "missing\n" ? "missing" : first === "" ? "empty" : "files";
  }

  /** Renames the directory that has the files. `to` must have none. `from` cannot be mounted until it gets files again. */
  async move(from: string, to: string): Promise<void> {
    const script = from.startsWith(vaultName("")) ? `${MOVE}\n${MARK_SPENT}` : MOVE;
    await this.#run(script, [this.#pathOf({ volume: from }), this.#pathOf({ volume: to })]);
  }

  /** Makes a vault removable whose move was cut short just after its files had left. */
  async markIfSpent(vault: string): Promise<void> {
    await this.#run(MARK_SPENT, [this.#pathOf({ volume: vault })]);
  }

  /** Deletes all of the volume's files. */
  async clear(volume: string): Promise<void> {
    await this.#run('find "$1" -mindepth 1 -maxdepth 1 -exec rm -rf {} +', [this.#pathOf({ volume })]);
  }

  /** The room that the files take on the disk. */
  async sizeOf(place: Place): Promise<number> {
    // A file that vanishes during the walk makes `du` fail, though its sum is good.
    const kibibytes = parseInt(await this.#run('du -skx "$1" 2>/dev/null || [ -d "$1" ]', [this.#pathOf(place)]));
    return kibibytes * KIB;
  }

  /** What one directory holds, with the room that each entry takes. */
  async sizesIn(place: Place): Promise<FolderEntry[]> {
    const output = await this.#run(LIST, [this.#pathOf(place)]);
    return [...decode(Buffer.from(output, BYTES_AS_TEXT)).matchAll(/([df]) (\d+) ([^\0]+)\0/g)]
      .map(([, type, kibibytes, name = ""]) => ({ name, isFolder: type === "d", bytes: Number(kibibytes) * KIB }));
  }

  /** Whether copies into the volume share their blocks with the originals, and so take no room at first. */
  async hasReflinks(volume: string): Promise<boolean> {
    const script = `cd "$1"; trap 'rm -f .bosn-a .bosn-b' EXIT; echo >.bosn-a; cp --reflink=always .bosn-a .bosn-b`;
    return this.abilities.hasGnuTools &&
      await this.#run(script, [this.#pathOf({ volume })]).then(() => true, () => false);
  }

  async copy(from: Place, to: Place, signal?: AbortSignal): Promise<void> {
    const script = this.abilities.hasGnuTools ? 'mkdir -p "$2"; exec cp -a --reflink=auto "$1/." "$2/"' : BASIC_COPY;
    await this.#run(script, [this.#pathOf(from), this.#pathOf(to)], { signal });
  }

  /** The time by the clock that stamps the files, in seconds. */
  async now(): Promise<number> {
    return Number(await this.#run("date +%s", []));
  }

  /** Needs GNU's tools. With `isChanging`, files that vanish during the walk are no failure. */
  async list(place: Place, isChanging: boolean = false): Promise<FileList> {
    const script = `cd "$1"; find . -printf '%y %i %s %T@ %C@ %p\\0'${isChanging ? " 2>/dev/null || true" : ""}`;
    const records = (await this.#run(script, [this.#pathOf(place)])).matchAll(
      /(.) (\d+) (\d+) (\S+) (\S+) ([^\0]*)\0/g,
    );
    return new Map(records.map(([, type = "", inode = "", size, modified, changed, path = ""]) => [
      path,
      { type, inode, sizeAndTime: `${size} ${modified}`, changedAt: Number(changed) },
    ]));
  }

  /** One line for each file, which starts with the file's inode and changes when the file does. */
  async describe(place: Place): Promise<string[]> {
    const script = `cd "$1"; find . -exec stat -c '%i %s %z %n' {} + 2>/dev/null || true`;
    return (await this.#run(script, [this.#pathOf(place)])).split("\n");
  }

  /** Undefined if the processes of these containers cannot be read. */
  async busyFiles(containerIds: readonly string[]): Promise<BusyFiles | undefined> {
    if (containerIds.length > 0 && !this.abilities.seesProcesses) return undefined;
    const output = containerIds.length === 0 ? "" : await this.#run(BUSY_FILES, containerIds).catch(() => undefined);
    if (output === undefined) return undefined;
    const inodes = (mark: string): Set<string> =>
      new Set(output.split("\n").filter((line) => line.startsWith(mark)).map((line) => line.slice(1)));
    return { mapped: inodes("m"), openForWriting: inodes("w") };
  }

  /** Brings a copy up to date. Needs GNU's tools. */
  async update(from: Place, to: Place, { remove, create, copy, restamp }: CopyUpdate): Promise<void> {
    const records = Object.entries({ r: remove, m: create, c: copy, d: restamp })
      .flatMap(([step, paths]) => paths.map((path) => `${step}${path}\0`));
    const input = [Buffer.from(records.join(""), BYTES_AS_TEXT)];
    await this.#run(UPDATE, [this.#pathOf(from), this.#pathOf(to)], { input });
  }

  /** A tar of the volume, with the volume's root as `./`. */
  pack(volume: string, signal?: AbortSignal): AsyncIterable<Uint8Array> {
    const tar = this.abilities.hasGnuTools ? `${EXACT_TAR} --sparse --blocking-factor=128` : "tar";
    return this.shell(`cd "$1"; exec ${tar} -cf - .`, [this.#pathOf({ volume })], { signal });
  }

  /** The reverse of `pack`. It returns once the files are on the disk, since their archive is deleted next. */
  async unpack(tar: AsyncIterable<Uint8Array>, volume: string): Promise<void> {
    const program = this.abilities.hasGnuTools ? EXACT_TAR : "tar --numeric-owner";
    const script = `cd "$1"; ${program} -xpf -; cat >/dev/null; sync -f . 2>/dev/null || sync`;
    await this.#run(script, [this.#pathOf({ volume })], { input: tar });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #pathOf({ volume, directory }: Place): string {
    return `${this.root}/${volume}/_data${directory === undefined ? "" : `/${directory}`}`;
  }

  async #run(script: string, args: readonly string[], options?: ScriptOptions): Promise<string> {
    let output = "";
    for await (const chunk of this.shell(script, args, options)) output += Buffer.from(chunk).toString(BYTES_AS_TEXT);
    return output;
  }
}
