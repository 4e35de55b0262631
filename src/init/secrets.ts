// A manifest gets committed. A false alarm costs one `export`, so these rules lean towards suspicion.

const SECRET_WORD = /secret|token|passw|passphrase|credential|private|apikey|accesskey|licen[cs]e|cookie|webhook/;
const SECRET_ENDING =
  /(pass|pwd|keys?|auth|salt|pepper|dsn|jwt|hash|seed|signature|authorization)$|^(pw|pat|pin|psk|sk)$/;
/** Such a variable says where a secret is, or whether one is needed. */
const ABOUT_A_SECRET = /_(file|path|dir)$/i;
/** The last word says what the value is: `seed_hosts` holds hosts, and `AUTH_METHOD` a method. */
const PLAIN_ENDING = /[._-](hosts?|port|method|mechanism|type|algorithm|timeout|ttl|length|enabled|disabled)$/i;
const PLAIN_SWITCH = /^(|true|false|yes|no|on|off|0|1)$/i;
const SWITCH_NAME = /allow|enable|disable|require|random|skip|use_/i;

const SECRET_SHAPES: readonly RegExp[] = [
  // A URL or a DSN with a password or token before the host.
  /:\/\/[^\s/]*@|[^\s:@/]*:[^\s@]+@/,
  /(pass|pwd|secret|token|key|sig|auth|credential)\w{0,12}["']?\s*[=:]\s*\S|(^|\s)--?[\w.-]{0,30}(pass|secret|token|key)/i,
  /-----BEGIN |\b(bearer|basic) \S{8}|\$(2[aby]|apr1|argon2\w*)\$/i,
  /\b(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k[-_]|npm_|hf_|pypi-|AKIA|ASIA|AIza|eyJ)[\w-]{10}/,
  /\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/i,
];

/** No setting is longer, and the shapes above are slow on long text. */
const LONGEST_PLAIN_VALUE = 1000;

function hasRandomRun(value: string): boolean {
  return (value.match(/[a-z\d+]{16,}/gi) ?? []).some((run) =>
    /\d/.test(run) || (run.match(/[a-z][A-Z]/g) ?? []).length >= 4
  );
}

function hasSecretName(name: string): boolean {
  const words = name.replace(/([a-z])([A-Z])/g, "$1_$2").toLowerCase().split(/[^a-z]+/);
  return SECRET_WORD.test(name.toLowerCase()) || words.some((word) => SECRET_ENDING.test(word));
}

export function looksSecret(name: string, value: string): boolean {
  if (value === "" || (SWITCH_NAME.test(name) && PLAIN_SWITCH.test(value))) return false;
  if (value.length > LONGEST_PLAIN_VALUE) return true;
  if (SECRET_SHAPES.some((shape) => shape.test(value)) || hasRandomRun(value)) return true;
  return hasSecretName(name) && !PLAIN_ENDING.test(name) && !(ABOUT_A_SECRET.test(name) && value.startsWith("/"));
}
