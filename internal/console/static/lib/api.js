// The master's API. The login is a cookie that no script can read.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** search returns "?a=b" for those parameters that have a value. */
export function search(parameters = {}) {
  const text = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export const joinPath = (parts) => [parts].flat().map(encodeURIComponent).join("/");

/** client calls the routes below a prefix, until signal ends. A path is a word, or a list of them. */
export function client(prefix = [], signal = null) {
  async function call(method, path, query, body) {
    const url = `../v1/${joinPath(prefix.concat(path))}${search(query)}`;
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch((error) => {
      throw signal?.aborted ? error : new Refusal(0, "the master does not answer");
    });
    if (response.ok) return response.status === 204 ? null : response.json();
    if (response.status === 401) dispatchEvent(new Event("loggedout"));
    const answer = await response.json().catch(() => ({}));
    throw new Refusal(response.status, answer.error ?? `the master answered with status ${response.status}`);
  }
  return {
    get: (path, query) => call("GET", path, query),
    post: (path, body) => call("POST", path, {}, body),
    delete: (path) => call("DELETE", path),
  };
}
