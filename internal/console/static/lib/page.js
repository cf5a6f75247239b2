// The address holds all of a view's state, as #/TENANT/VIEW/ID?QUERY, so any of them can be bookmarked or reloaded.

import { client, joinPath, search } from "./api.js";

export const address = (parts, query) => `#/${joinPath(parts)}${search(query)}`;

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** A Page is what a view is given: where the user is, what the user may do, and the tenant's API. */
export class Page {
  #life = new AbortController();

  constructor(session, hash) {
    const [, path, query] = hash.match(/^#?\/?([^?]*)\??(.*)$/s);
    const [tenant, view, id] = path.split("/").map(decode);
    this.session = session;
    this.may = session.may;
    this.tenant = tenant || session.tenants[0] || "-";
    this.view = view || (session.tenants.length ? "overview" : "tenants");
    this.id = id;
    this.query = Object.fromEntries(new URLSearchParams(query));
    this.signal = this.#life.signal;
    this.api = client(["tenants", this.tenant], this.signal);
  }

  /** leave ends the page's requests and its polling. */
  leave() {
    this.#life.abort();
  }

  link(path, query) {
    return address([this.tenant, path].flat(), query);
  }

  /** vary links to this page with some parameters changed. */
  vary(changes) {
    return this.link(this.id ? [this.view, this.id] : this.view, { ...this.query, ...changes });
  }

  go(link) {
    if (link === location.hash) this.redraw();
    else location.hash = link;
  }

  redraw() {
    dispatchEvent(new Event("hashchange"));
  }

  /**
   * watch draws what load gives, now and whenever that changes, until the page is left or draw returns false. It asks
   * less often of a master that is slow, and not at all from a hidden tab.
   */
  async watch(interval, load, draw) {
    let last;
    const step = async () => {
      const started = performance.now();
      const data = await load();
      const text = JSON.stringify(data);
      const more = text === last || draw(data) !== false;
      last = text;
      if (more) setTimeout(again, Math.max(interval, 5 * (performance.now() - started)));
    };
    const again = async () => {
      if (this.signal.aborted) return;
      if (document.hidden) return document.addEventListener("visibilitychange", again, { once: true, signal: this.signal });
      const error = await step().catch((error) => error);
      if (this.signal.aborted) return;
      if (error?.status >= 400 && error.status < 500) return this.redraw(); // asking again would not help
      document.body.classList.toggle("stale", Boolean(error));
      if (error) setTimeout(again, 3000);
    };
    await step();
  }
}
