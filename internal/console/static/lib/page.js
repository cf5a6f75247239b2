// The address holds all of a view's state, as #/TENANT/VIEW/ID?QUERY, so any of them can be bookmarked or reloaded.

import { client, joinPath, Refusal, search } from "./api.js";
import { h, update } from "./dom.js";

/** @import { Path, Query } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** @typedef {{name: string, tenants: string[], may: Record<string, boolean>}} Session Who is logged in, and what to offer. */

const retryInterval = 3000;

/**
 * @param {Path} path
 * @param {Query} [query]
 */
export const address = (path, query) => `#/${joinPath(path)}${search(query)}`;

/**
 * userOf tells apart users of the same name, as TENANT/NAME. An operator has no tenant.
 * @param {Session} session
 */
export const userOf = ({ name, tenants, may }) => `${may.host ? "" : tenants[0]}/${name}`;

/** @param {string} part */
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

  /** @type {Set<() => Promise<void>>} what refreshes each live part */
  #polls = new Set();

  /** @type {Set<unknown>} the live parts whose last refresh failed */
  #stale = new Set();

  /**
   * @param {Session} session
   * @param {string} hash
   */
  constructor(session, hash) {
    const [, path = "", query = ""] = hash.match(/^#?\/?([^?]*)\??(.*)$/s) ?? [];
    const [tenant, view, id = ""] = path.split("/").map(decode);
    const known = session.tenants.includes(tenant);
    this.session = session;
    this.may = session.may;
    /** The tenant of every link and request. It is always one of the user's. */
    this.tenant = known ? tenant : (session.tenants[0] ?? "-");
    /** The tenant that the address names, if the user has none of that name. */
    this.unknownTenant = known || tenant === "-" ? "" : tenant;
    this.view = view || (session.tenants.length ? "overview" : "tenants");
    this.id = id;
    this.query = Object.fromEntries(new URLSearchParams(query));
    this.signal = this.#life.signal;
    this.api = client(["tenants", this.tenant], this.signal);
  }

  /** leave ends the page's questions and its refreshing. */
  leave() {
    this.#life.abort();
  }

  /**
   * @param {Path} path
   * @param {Query} [query]
   */
  link(path, query) {
    return address([this.tenant, path].flat(), query);
  }

  /**
   * vary links to this page with some parameters changed.
   * @param {Query} changes
   */
  vary(changes) {
    return this.link(this.id ? [this.view, this.id] : this.view, { ...this.query, ...changes });
  }

  /**
   * go follows a link, unless the user has gone elsewhere meanwhile.
   * @param {string} link
   */
  go(link) {
    if (link === location.hash) this.redraw();
    else if (!this.signal.aborted) location.hash = link;
  }

  /** redraw starts the view afresh. */
  redraw() {
    if (!this.signal.aborted) dispatchEvent(new Event("hashchange"));
  }

  /**
   * draft has the values that this user last saved at this entry of the tab's history.
   * @returns {Record<string, string> | null}
   */
  get draft() {
    return JSON.parse(sessionStorage.getItem(this.#draftKey()) ?? "null");
  }

  /**
   * saveDraft keeps a form's values over Back, a reload and a new login, until the user logs out or closes the tab.
   * @param {Record<string, string>} values
   */
  saveDraft(values) {
    if (this.signal.aborted) return;
    if (!history.state) history.replaceState(Math.random(), "");
    sessionStorage.removeItem(this.#draftKey());
    try {
      sessionStorage.setItem(this.#draftKey(), JSON.stringify(values));
    } catch {
      // The storage is full, which must not keep the form from working.
    }
  }

  #draftKey() {
    return `draft ${history.state} ${userOf(this.session)}`;
  }

  /**
   * live returns an element that shows what load gives, and keeps it current by update.
   * @template T
   * @param {number | ((data: T) => number)} interval in milliseconds
   * @param {() => Promise<T>} load
   * @param {(data: T) => Child} draw
   * @param {HTMLElement} place
   */
  async live(interval, load, draw, place = h(".stack")) {
    await this.#poll(interval, load, (data) => update(place, draw(data)));
    return place;
  }

  /** refresh brings every live part up to date now. */
  async refresh() {
    await Promise.all([...this.#polls].map((poll) => poll()));
  }

  /**
   * poll loads and shows until the page is left, and fails only if the first time does. It asks less often of a master that
   * is slow, and not at all from a hidden tab.
   * @template T
   * @param {number | ((data: T) => number)} interval
   * @param {() => Promise<T>} load
   * @param {(data: T) => unknown} show
   */
  async #poll(interval, load, show) {
    let timer = 0;
    let newest = 0;

    const step = async () => {
      clearTimeout(timer);
      const turn = ++newest;
      const started = performance.now();
      const data = await load();
      if (turn !== newest || this.signal.aborted) return;
      show(data);
      const pause = typeof interval === "number" ? interval : interval(data);
      schedule(Math.max(pause, 5 * (performance.now() - started)));
    };

    /** @param {number} pause */
    const schedule = (pause) => {
      clearTimeout(timer);
      timer = setTimeout(() => document.hidden || poll(), pause);
    };

    const poll = async () => {
      if (this.signal.aborted) return;
      try {
        await step();
        this.#stale.delete(poll);
      } catch (error) {
        if (error instanceof Refusal && [400, 403, 404].includes(error.status)) return this.redraw(); // which shows why
        this.#stale.add(poll);
        schedule(retryInterval);
      }
      if (!this.signal.aborted) document.body.classList.toggle("stale", this.#stale.size > 0);
    };

    await step();
    this.#polls.add(poll);
  }
}
