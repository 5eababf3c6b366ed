/** One text for one value, in any language: RFC 8785, widened to take whatever a tool returns. */

const MAX_DEPTH = 100;
const MAX_VALUES = 250_000;
const MAX_CHARACTERS = 64_000_000;
export const MAX_STEP_CHARACTERS = 16_000_000;
const MAX_DECIMAL_INTEGER = 2n ** 2048n;
/** So that the most values allowed are, in base64, the most characters allowed. */
const BYTES_PER_VALUE = 48;

type Member = [name: string, value: unknown];
export type Tidy = (members: Member[]) => Member[];

/** Never throws. */
export function canonicalJson(value: unknown): string {
  return new Writer().write(value);
}

/** Canonical JSON with each object tidied, unless it would not show the whole value. */
export function faithfulJson(value: unknown, tidy: Tidy): string | undefined {
  try {
    return new Writer(tidy).write(value);
  } catch {
    return undefined;
  }
}

/** The object or array that `text` spells, or else `text` itself. */
export function parseContainer(text: string): unknown {
  if (text.length > MAX_STEP_CHARACTERS || !/^[ \t\r\n]*[{[]/.test(text)) return text;
  try {
    // A reviver makes parsing several times slower, so only text that may need one gets it.
    return JSON.parse(text, /\d{16}/.test(text) ? keepLongIntegers : undefined);
  } catch {
    return text;
  }
}

/** Two ids above 2^53 must not round to one number. */
function keepLongIntegers(_name: string, value: unknown, context?: { source?: string }): unknown {
  const digits = context?.source ?? "";
  return /^-?\d{16,}$/.test(digits) ? BigInt(digits) : value;
}

/** Counts what it writes, because shared references can make a small value expand without end. */
class Writer {
  readonly #tidy: Tidy | undefined;
  readonly #ancestors: object[] = [];
  #values = 0;
  #characters = 0;

  /** With `tidy` it throws at the first thing that it cannot show, and before it copies anything too large. */
  constructor(tidy?: Tidy) {
    this.#tidy = tidy;
  }

  write(value: unknown): string {
    switch (typeof value) {
      case "string":
        this.#characters += value.length;
        return this.#characters <= (this.#tidy ? MAX_STEP_CHARACTERS : MAX_CHARACTERS)
          ? quote(value)
          : this.#standIn("<cut>");
      case "number":
        return Number.isFinite(value) ? String(value) : `"${value}"`;
      case "bigint":
        return integer(value);
      case "boolean":
        return String(value);
      case "object":
        return value === null ? "null" : this.#nested(value);
      default:
        return "null";
    }
  }

  #nested(value: object): string {
    if (this.#ancestors.includes(value)) return '"<cycle>"';
    if (this.#ancestors.length >= MAX_DEPTH || this.#values > MAX_VALUES) return this.#standIn("<cut>");
    this.#ancestors.push(value);
    try {
      return this.#container(value);
    } catch {
      return this.#standIn("<unreadable>"); // A getter or a proxy may throw anything.
    } finally {
      this.#ancestors.pop();
    }
  }

  #standIn(text: string): string {
    if (this.#tidy) throw new RangeError(text);
    return quote(text);
  }

  #container(value: object): string {
    if (this.#tidy && this.#values + sizeOf(value) > MAX_VALUES) return this.#standIn("<cut>");
    if (Array.isArray(value)) return `[${this.#items(value).join(",")}]`;
    if (value instanceof Set)
      return `[${this.#items([...value])
        .sort()
        .join(",")}]`;
    if (value instanceof Map) {
      const name = (key: unknown) => (typeof key === "string" ? key : this.write(key));
      return this.#object(Object.fromEntries([...value].map(([key, item]) => [name(key), item])));
    }
    const plain = toPlain(value);
    if (this.#tidy && plain === value && hidesItsState(value)) return this.#standIn("<hidden>");
    return plain === value ? this.#object(value as Record<string, unknown>) : this.write(plain);
  }

  #items(items: unknown[]): string[] {
    this.#values += items.length;
    return Array.from(items, (item) => this.write(item));
  }

  #object(fields: Record<string, unknown>): string {
    const names = Object.keys(fields).sort();
    this.#values += names.length;
    if (this.#tidy && this.#values > MAX_VALUES) return this.#standIn("<cut>");
    for (const name of names) this.#characters += name.length;
    const members = names
      .map((name): Member => [name, fields[name]])
      .filter(([, value]) => value !== undefined);
    const kept = this.#tidy?.(members) ?? members;
    return `{${kept.map(([name, value]) => `${quote(name)}:${this.write(value)}`).join(",")}}`;
  }
}

function sizeOf(value: object): number {
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return value.byteLength / BYTES_PER_VALUE;
  if (value instanceof Set || value instanceof Map) return value.size;
  return Array.isArray(value) ? value.length : 0;
}

/** Like a `Response`, a stream, or an instance with only private fields. */
function hidesItsState(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  const isLiteral = prototype === null || Object.getPrototypeOf(prototype) === null;
  return !isLiteral && Object.keys(value).length === 0;
}

/** What an object with hidden state stands for. Anything else is returned as it is. */
function toPlain(value: object): unknown {
  if (ArrayBuffer.isView(value)) {
    return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64");
  }
  if (value instanceof ArrayBuffer) return Buffer.from(value).toString("base64");
  if ("toJSON" in value && typeof value.toJSON === "function") return value.toJSON();
  const describesItself =
    typeof value.toString === "function" && value.toString !== Object.prototype.toString;
  return describesItself && Object.keys(value).length === 0 ? value.toString() : value;
}

function quote(text: string): string {
  return JSON.stringify(text.toWellFormed());
}

function integer(value: bigint): string {
  const size = value < 0n ? -value : value;
  return size < MAX_DECIMAL_INTEGER ? String(value) : `"${value < 0n ? "-" : ""}0x${size.toString(16)}"`;
}
