// A volume's driver options may hold a password, so the trash keeps only those that are known to hold none.
type Options = Readonly<Record<string, string>>;

const HARMLESS_OPTIONS = ["type", "device", "size"];
const HARMLESS_MOUNT_OPTIONS = (
  "addr vers nfsvers port proto mountport mountproto timeo retrans rsize wsize actimeo sec uid gid mode size nr_inodes " +
  "file_mode dir_mode iocharset cache lowerdir upperdir workdir username user domain"
).split(" ");

/** Returns the options that may be stored, and the names of those that were left out. */
export function withoutSecrets(options: Options): { options: Options; withheld: string[] } {
  const kept: Record<string, string> = {};
  const withheld: string[] = [];
  for (const [name, value] of Object.entries(options)) {
    if (name === "o") {
      const parts = value.split(",");
      // A password may have commas in it, so nothing after the first unknown value can be trusted.
      const at = parts.findIndex((part) =>
        part.includes("=") && !HARMLESS_MOUNT_OPTIONS.includes(part.replace(/=.*/s, ""))
      );
      kept.o = parts.slice(0, at < 0 ? undefined : at).join(",");
      if (at >= 0) withheld.push(parts[at]?.replace(/=.*/s, "") ?? name);
    } else if (HARMLESS_OPTIONS.includes(name) && !/:[^/]*@/.test(value)) kept[name] = value;
    else withheld.push(name);
  }
  return { options: kept, withheld };
}
