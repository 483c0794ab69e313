// Requests to the daemon, under the page's own path and with its token.

const TOKEN_KEY = `earmark-token ${location.pathname}`;
export const PATIENCE_MS = 8000;

/** A failure with a known cause, as when the daemon or a proxy answered and said no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value),
  /** @type {(why: string) => Promise<boolean>} Asks the visitor for one, and says whether one was given. */
  ask: async () => false,
};

/** @typedef {Record<string, string | number>} Query */

/**
 * @param {string} path
 * @param {Query} query
 */
function address(path, query) {
  const url = new URL(path, document.baseURI);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
  // A WebSocket cannot carry a header, and a proxy may want `Authorization` for itself.
  const secret = token.get();
  if (secret) url.searchParams.set("token", secret);
  return url;
}

/**
 * If it lacks a token, it is made again with the one that the visitor gives.
 * @param {string} path
 * @param {Query} [query]
 * @param {RequestInit} [options]
 */
export async function request(path, query = {}, options = {}) {
  for (;;) {
    try {
      return await send(path, query, options);
    } catch (error) {
      if (!(lacksToken(error) && (await token.ask(explain(error))))) throw error;
    }
  }
}

/** @param {unknown} error */
export function lacksToken(error) {
  return error instanceof Refusal && error.status === 401;
}

/**
 * @param {string} path
 * @param {Query} query
 * @param {RequestInit} options
 */
async function send(path, query, options) {
  const response = await fetch(address(path, query), { cache: "no-store", ...options });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.detail ?? `HTTP ${response.status} ${response.statusText}`);
}

/**
 * A request that will be made again, and so must not hang.
 * @param {string} path
 */
export function poll(path) {
  const patience = new AbortController();
  setTimeout(() => patience.abort(), PATIENCE_MS);
  return send(path, {}, { signal: patience.signal });
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export function openSocket(path, query = {}) {
  const socket = new WebSocket(address(path, query).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  return socket;
}

/**
 * The objects of an NDJSON body, a batch at a time as they arrive.
 * @param {Response} response
 * @returns {AsyncGenerator<any[]>}
 */
export async function* jsonLines(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; (piece = await reader?.read()) && !piece.done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    yield lines.map((line) => JSON.parse(line));
  }
}

/**
 * A folder, or a file that has changed or gone since it was chosen, would fail a request as a lost daemon does.
 * @param {File} file
 */
export async function readable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
    return file;
  } catch {
    throw new Refusal(0, `${file.name} cannot be read. It is a folder, or has been changed or moved`);
  }
}

/**
 * @param {Blob} content
 * @param {string} name
 */
export function save(content, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? error.message : "the daemon did not answer";
}
