const SECRET_NAME =
  /^(key|auth|sig|pass|pw|pwd|appid|jwt|bearer|session|sessionid)$|(api|access|private|subscription|consumer|app|application|client|auth|license|developer)key|secret|passw|credential|signature|authorization|cookie|token$/;
const POSITION_TOKEN =
  /(pag(e|ing|ination)|next|sync|skip|delta|continu|cursor|resum|start|scroll|after|change).*token$/;
const HARMLESS_HEADER = /^(accept|content-|user-agent$|prefer$|cache-control$|host$|origin$|referer$|if-)|version$/;
/** These change with each try. Were one taken for a secret, a link that holds the same time would be rewritten. */
const CLOCK_HEADER = /(^|-)(time|timestamp|ts|date|nonce|since|until)(-|$)/;

/** A shorter value turns up in ordinary text by chance, so it is hidden only beside its name. */
const MIN_LENGTH = 6;
/** Values that have been rotated out are remembered too, as an API may still echo them. */
const MAX_REMEMBERED = 64;

const PLACEHOLDER = /__redacted\.([a-z\d-]*)(\.raw)?__/g;

/** A name without case or punctuation, so that `api_key`, `apiKey` and `API-Key` are one. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/[^a-z\d]/g, '');
}

export function isSecretName(name: string): boolean {
  const plain = plainName(name);
  return SECRET_NAME.test(plain) && !POSITION_TOKEN.test(plain);
}

/** APIs invent their own headers for credentials, so every header is one unless it is known not to be. */
export function isSecretHeader(name: string): boolean {
  return isSecretName(name) || !(HARMLESS_HEADER.test(name) || CLOCK_HEADER.test(name));
}

function labelOf(name: string): string {
  return name.toLowerCase().replace(/[^a-z\d]+/g, '-');
}

/** What stands for a secret. It names the secret, so that a stored link can be filled in with the current value. */
export function placeholder(name: string): string {
  return `__redacted.${labelOf(name)}__`;
}

/** The name of a secret that a link still lacks. */
export function unfilledSecret(link: string): string | undefined {
  return [...link.matchAll(PLACEHOLDER)][0]?.[1];
}

function escapeRegExp(text: string): string {
  return text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');
}

/** Matches a value as it is, and as URLs, forms, JSON and HTML spell it. */
function anySpelling(value: string): string {
  const anyCase = (hex: string): string => hex.replace(/[a-f]/g, (digit) => `[${digit}${digit.toUpperCase()}]`);
  return value.replace(/[^a-zA-Z\d]/gu, (char) => {
    const code = char.charCodeAt(0).toString(16);
    const spellings = [
      anyCase(Buffer.from(char).toString('hex').replace(/../g, '%(?:25)?$&')),
      `\\\\u${anyCase(code.padStart(4, '0'))}`,
      `&#x${anyCase(code)};`,
      ...(char === ' ' ? ['\\+'] : char === '&' ? ['&amp;'] : []),
      `\\\\?${escapeRegExp(char)}`,
    ];
    return `(?:${spellings.join('|')})`;
  });
}

/** The secrets of one try, by name. */
export class Credentials {
  readonly values: Map<string, string> = new Map();

  add(name: string, value: string): void {
    if (value === '' || value.includes('__redacted.')) return;
    let label = labelOf(name);
    while ((this.values.get(label) ?? value) !== value) label += '-2';
    this.values.set(label, value);
  }

  /** Puts the current secrets back into a link. */
  fill(link: string): string {
    return link.replace(PLACEHOLDER, (match, label: string, raw: string | undefined) => {
      const value = this.values.get(label);
      return value === undefined ? match : raw ? value : encodeURIComponent(value);
    });
  }
}

/** Removes from text every secret that a source has lately sent. */
export class Redactor {
  /** Labels by value, the most recently sent last. */
  readonly #labels = new Map<string, string>();
  #rules: { readonly pattern: RegExp; readonly labels: readonly string[] } | undefined;

  learn({ values }: Credentials): void {
    // Where two names hold one value, the first one labels it.
    for (const [label, value] of [...values].toReversed()) {
      if (this.#labels.get(value) !== label) this.#rules = undefined;
      this.#labels.delete(value);
      this.#labels.set(value, label);
    }
    for (const value of this.#labels.keys()) {
      if (this.#labels.size <= MAX_REMEMBERED + values.size) break;
      this.#labels.delete(value);
    }
  }

  readonly redact = (text: string): string => {
    if (this.#labels.size === 0) return text;
    const { pattern, labels } = (this.#rules ??= this.#compile());
    return text.replace(pattern, (match, ...groups: unknown[]) => {
      const label = labels[groups.findIndex((group) => group !== undefined)];
      if (label === undefined) return match;
      // A link is filled in as it was spelled: in a path, `a/b` is not `a%2Fb`.
      const raw = this.#labels.has(match) && match !== encodeURIComponent(match);
      return raw ? `__redacted.${label}.raw__` : placeholder(label);
    });
  };

  #compile(): { pattern: RegExp; labels: string[] } {
    const secrets = [...this.#labels].toSorted(([a], [b]) => b.length - a.length);
    const patterns = secrets.map(([value, label]) => {
      if (value.length >= MIN_LENGTH) return `(${anySpelling(value)})`;
      const name = label.replace(/[a-z-]/g, (char) => (char === '-' ? '[^a-z]' : `[${char}${char.toUpperCase()}]`));
      return `((?<=\\b${name}=|Bearer )${anySpelling(value)}(?![\\w%.~-]))`;
    });
    // A placeholder matches first and stays, so text can be redacted twice.
    const pattern = new RegExp(['__redacted\\.[a-z\\d.-]*__', ...patterns].join('|'), 'g');
    return { pattern, labels: secrets.map(([, label]) => label) };
  }
}
