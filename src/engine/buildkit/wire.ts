// Protobuf by field number. bosn uses a few fields of a dozen messages, too little to carry generated code for.
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { concat } from "../../base/byte_stream.ts";
import { decode } from "../../base/text.ts";

type Value = string | number | boolean | Uint8Array;

/** A nested message is given as its bytes, a repeated field as an array. */
export function message(fields: Readonly<Record<number, Value | readonly Value[]>>): Uint8Array {
  const writer = new BinaryWriter();
  for (const [key, values] of Object.entries(fields)) {
    for (const value of [values].flat()) {
      if (typeof value === "string") writer.tag(Number(key), WireType.LengthDelimited).string(value);
      else if (value instanceof Uint8Array) writer.tag(Number(key), WireType.LengthDelimited).bytes(value);
      else writer.tag(Number(key), WireType.Varint).int64(Number(value));
    }
  }
  return writer.finish();
}

/** The value of a map field. */
export function mapOf(entries: Readonly<Record<string, string | Uint8Array>>): Uint8Array[] {
  return Object.entries(entries).map(([key, value]) => message({ 1: key, 2: value }));
}

/** A decoded message. An absent field reads as protobuf's default. */
export class Fields {
  readonly #numbers = new Map<number, number>();
  readonly #bytes = new Map<number, Uint8Array[]>();

  constructor(encoded: Uint8Array) {
    const reader = new BinaryReader(encoded);
    while (reader.pos < reader.len) {
      const [field, type] = reader.tag();
      if (type === WireType.Varint) this.#numbers.set(field, Number(reader.int64()));
      else if (type === WireType.LengthDelimited) this.#bytes.getOrInsert(field, []).push(reader.bytes());
      else reader.skip(type, field);
    }
  }

  number(field: number): number {
    return this.#numbers.get(field) ?? 0;
  }

  bytes(field: number): Uint8Array {
    return this.#bytes.get(field)?.at(-1) ?? new Uint8Array();
  }

  text(field: number): string {
    return decode(this.bytes(field));
  }

  texts(field: number): string[] {
    return this.#bytes.get(field)?.map(decode) ?? [];
  }

  messages(field: number): Fields[] {
    return this.#bytes.get(field)?.map((encoded) => new Fields(encoded)) ?? [];
  }

  /** A Timestamp, in milliseconds since the epoch. */
  time(field: number): number | undefined {
    const [stamp] = this.messages(field);
    return stamp && stamp.number(1) * 1e3 + stamp.number(2) / 1e6;
  }
}

/** A message as gRPC sends it. */
export function framed(message: Uint8Array): Uint8Array {
  const prefix = new Uint8Array(5);
  new DataView(prefix.buffer).setUint32(1, message.length);
  return concat([prefix, message]);
}

/** The message with each value of one length-delimited field changed, and every other byte as it was. */
export function edited(encoded: Uint8Array, field: number, edit: (value: Uint8Array) => Uint8Array): Uint8Array {
  const reader = new BinaryReader(encoded);
  const writer = new BinaryWriter();
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    writer.tag(number, type);
    if (number === field && type === WireType.LengthDelimited) writer.bytes(edit(reader.bytes()));
    else writer.raw(reader.skip(type, number));
  }
  return writer.finish();
}
