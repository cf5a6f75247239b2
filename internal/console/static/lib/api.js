// The master's API. The login is a cookie that no script can read.

/** @typedef {string | string[]} Path A word, or a list of them. */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

const requestTimeout = 60_000;

/** A Refusal is an error that the master sent. */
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

/** NoReply means that nothing whole came back from the master, which may still have acted on the request. */
export class NoReply extends Error {}

/**
 * refused reports whether an error is the master's refusal with a status.
 * @param {unknown} error
 * @param {number} status
 */
export const refused = (error, status) => error instanceof Refusal && error.status === status;

/**
 * search returns "?a=b" for those parameters that have a value.
 * @param {Query} parameters
 */
export function search(parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/** @param {Path} path */
export const joinPath = (path) => [path].flat().map(encodeURIComponent).join("/");

/**
 * client calls the routes below a prefix. The signal ends only its questions: a change is always seen through.
 * @param {string[]} prefix
 * @param {AbortSignal} [signal]
 */
export function client(prefix = [], signal) {
  /** @type {(path: Path, query?: Query) => string} */
  const url = (path, query) => `../v1/${joinPath(prefix.concat(path))}${search(query)}`;
  return {
    url,
    /** @type {(path: Path, query?: Query) => Promise<any>} */
    get: (path, query) => call("GET", url(path, query), undefined, signal),
    /** @type {(path: Path, body: unknown, sooner?: AbortSignal) => Promise<any>} query is for a question too long for a URL */
    query: (path, body, sooner = signal) => call("POST", url(path), body, sooner),
    /** @type {(path: Path, body?: unknown) => Promise<any>} */
    post: (path, body) => call("POST", url(path), body),
    /** @type {(path: Path, body?: unknown) => Promise<any>} */
    patch: (path, body) => call("PATCH", url(path), body),
    /** @type {(path: Path, query?: Query) => Promise<any>} */
    delete: (path, query) => call("DELETE", url(path, query)),
  };
}

let expectedUser = "";

/**
 * expectUser has the master refuse this tab's requests once the cookie, which all tabs share, is another user's.
 * @param {string} user TENANT/NAME, with no tenant for an operator; empty for whoever is logged in
 */
export function expectUser(user) {
  expectedUser = user;
}

/**
 * @param {string} method
 * @param {string} url
 * @param {unknown} [body]
 * @param {AbortSignal} [signal] only a question has one
 */
async function call(method, url, body, signal) {
  const timeout = AbortSignal.timeout(requestTimeout);
  const changes = method !== "GET" && !signal;
  let response, answer;
  try {
    response = await fetch(url, {
      method,
      headers: { "Content-Type": "application/json", "X-Expected-User": encodeURIComponent(expectedUser) },
      body: JSON.stringify(body),
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    signal?.throwIfAborted();
    throw noReply(response, changes);
  }
  if (response.ok) return answer;
  if (!answer?.error) throw noReply(response, changes);
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  throw new Refusal(response.status, answer.error);
}

/**
 * @param {Response | undefined} response what came instead of the master's JSON, such as a proxy's error page
 * @param {boolean} changes whether the request was for a change
 */
function noReply(response, changes) {
  const status = response && !response.ok ? ` (HTTP status ${response.status})` : "";
  const doubt = changes ? ", so this may or may not have been done" : "";
  return new NoReply(`the master does not answer${status}${doubt}`);
}
