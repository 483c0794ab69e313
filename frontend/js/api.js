// Requests to the daemon, under the page's own path and with its tokens.

import { TabStorage } from "./tab-storage.js";

/** @type {TabStorage<string[]>} */
const keptTokens = new TabStorage("tokens");
export const PATIENCE_MS = 8000;
/** It answers 401 to anything that is not one of the daemon's tokens, whether or not the daemon requires one. */
export const GUARDED_PATH = "v1/spectrogram";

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

export const tokens = {
  all: () => keptTokens.get() ?? [],
  /** @param {string} token */
  add: (token) => keptTokens.set([...new Set([...tokens.all(), token])]),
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
  if (!url.searchParams.has("token")) for (const token of tokens.all()) url.searchParams.append("token", token);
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
      if (!(lacksToken(error) && (await tokens.ask(explain(error))))) throw error;
    }
  }
}

/** @param {unknown} error */
export function lacksToken(error) {
  return (
    error instanceof Refusal && (error.status === 401 || (error.status === 403 && error.message.includes("tokens.")))
  );
}

/** @param {unknown} error Whether the same request may work a little later. */
export function isTemporary(error) {
  return !(error instanceof Refusal) || error.status >= 500;
}

/** @param {string} token Whether the daemon knows it, whatever its rights are. */
export async function isToken(token) {
  return (await fetch(address(GUARDED_PATH, { token }), { cache: "no-store" })).status !== 401;
}

/**
 * Unlike `request`, it never asks for a token.
 * @param {string} path
 * @param {Query} [query]
 * @param {RequestInit} [options]
 */
export async function send(path, query = {}, options = {}) {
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
