import { fill, h, keep, update } from "../lib/dom.js";
import { count, when } from "../lib/format.js";
import { countsOf, nameOf, verdictOf } from "../lib/highstate.js";
import { endings, jobTable } from "../lib/outcome.js";
import { action, card, empty, facts, fingerprint, heading, input, later, status, table } from "../lib/widgets.js";
import { explanation } from "./explain.js";
import { trustedGrains } from "./trusted.js";

/** @import { Highstate } from "../lib/highstate.js" */
/** @import { Job } from "../lib/outcome.js" */
/** @import { Page } from "../lib/page.js" */
/** @import { Tone } from "../lib/widgets.js" */

/** @typedef {{key: string, text: string}} Entry */
/**
 * @typedef {object} Profile A list is null if the user may not see it.
 * @property {string} id
 * @property {string} [address]
 * @property {string} [system]
 * @property {string} [version]
 * @property {string} fingerprint
 * @property {string} accepted
 * @property {boolean} may_run
 * @property {boolean} may_explain
 * @property {boolean} may_pillar
 * @property {Entry[] | null} claimed
 * @property {Entry[] | null} trusted
 * @property {Entry[] | null} false
 */
/**
 * @typedef {object} Story
 * @property {{code: string, summary: string, next?: string}} verdict
 * @property {string} [last_seen]
 * @property {string} [denied_fingerprint]
 * @property {Highstate} [highstate] if the user may see it
 */

const refreshInterval = 5000;
const recentJobs = 8;
const shownFailures = 5;

/**
 * standings name the verdicts. Any other is Lost.
 * @type {Record<string, [tone: Tone, label: string]>}
 */
const standings = {
  connected: ["good", "Connected"],
  reconnecting: ["warn", "Keeps reconnecting"],
  not_responding: ["bad", "Not responding"],
  key_changed: ["bad", "Key changed"],
  refused: ["bad", "Refused"],
  not_subscribed: ["warn", "Connecting"],
  unproven: ["warn", "Connecting"],
};

/** @param {Page} page */
export default async function minion(page) {
  /** @type {() => Promise<[Profile, Story]>} */
  const load = () => Promise.all([page.api.get(["minions", page.id]), page.api.get(["minions", page.id, "story"])]);
  const claims = claimsCard();
  return page.live(refreshInterval, load, ([m, story]) => {
    const runHere = page.link("run", { tgt: m.id.replace(/[*?[]/g, "[$&]"), tgt_type: "glob" });
    claims.show(m.claimed ?? []);
    return [
      heading(m.id, drawStanding(story), m.may_run && h("a.button.primary", { id: "run-here", href: runHere }, "Run a job")),
      story.verdict.next && drawVerdict(page, m, story),
      Boolean(m.false?.length) && drawFalseClaims(m),
      story.highstate && drawHighstate(page, story.highstate),
      page.may.jobs && keep("jobs", () => jobsCard(page)),
      h(".pair",
        h(".stack",
          drawIdentity(m),
          m.trusted && keep("trusted", () => trustedGrains(page, m.id)),
          m.may_explain && keep("explain", () => explanation(page, m.id)),
          m.may_pillar && keep("pillar", () => pillarCard(page))),
        m.claimed && keep("claimed", () => claims.element)),
    ];
  });
}

/** @param {Story} story */
const drawStanding = ({ verdict, last_seen }) => h("span", { id: "standing" },
  status(...standings[verdict.code] ?? ["bad", "Lost"]), last_seen && [" · last seen ", when(last_seen)]);

/**
 * drawVerdict shows what is in quotes in the next step as a command.
 * @param {Page} page
 * @param {Profile} m
 * @param {Story} story
 */
function drawVerdict(page, m, { verdict: { code, summary, next = "" }, denied_fingerprint: denied }) {
  const step = next.split('"').map((part, i) => (i % 2 ? h("code", part) : part));
  const toKeys = denied && h("a", { id: "denied-key", href: page.link("keys", { state: "denied", find: m.id }) }, "See the denied key");
  const works = code === "connected" || code === "reconnecting";
  return h("", { id: "verdict" }, card(works ? "Needs attention" : "Why it does not answer", toKeys, facts([
    ["Verdict", summary],
    ["Next step", h("p", step)],
    denied && ["Accepted key", fingerprint(m.fingerprint)],
    denied && ["Denied key", fingerprint(denied)],
  ])));
}

/**
 * @param {Page} page
 * @param {Highstate} run
 */
function drawHighstate(page, run) {
  const { time, jid, failures = [] } = run;
  const hidden = run.failed - shownFailures;
  return h("", { id: "highstate" }, card("Last highstate",
    jid ? h("a", { id: "highstate-job", href: page.link(["jobs", jid]) }, "See its job") : time && "Its job is not kept",
    h("p.padded.summary", verdictOf(run), time ? [when(time), h("span", countsOf(run))] : h("span", "It has reported none.")),
    failures.slice(0, shownFailures).map((failure) => h("article.failure", h("header", nameOf(failure)), h("pre", failure.message || "(no message)"))),
    hidden > 0 && h("article.failure", h("p", `${count(hidden, "more failure")} not shown`))));
}

/** @param {Page} page */
function jobsCard(page) {
  /** @type {(query: {fun?: string, limit: number}) => Promise<Job[]>} */
  const find = async (query) => (await page.api.get("reports", { minion: page.id, ...query })).jobs;
  const load = () => Promise.all([find({ limit: recentJobs }), find({ fun: "state.*", limit: 1 })]);
  const list = page.live(refreshInterval, load, ([jobs, [stateRun]]) => [
    stateRun && !jobs.some(({ jid }) => jid === stateRun.jid) && drawStateRun(page, stateRun),
    jobs.length ? jobTable(page, jobs) : empty("No jobs", "None of the jobs that you can see was for this minion."),
  ], h("", { id: "recent" }));
  return card("Recent jobs", h("a", { id: "all-jobs", href: page.link("jobs", { minion: page.id }) }, "All its jobs"), later(list, (drawn) => drawn));
}

/**
 * @param {Page} page
 * @param {Job} job
 */
const drawStateRun = (page, job) => h("p.padded.summary", h("span", "Last state run"),
  h("a.mono.clip", { href: page.link(["jobs", job.jid]) }, `${job.fun} ${job.args}`), when(job.started), job.ending && status(...endings[job.ending]));

/** @param {{text: string}} entry */
const text = (entry) => h("pre.bare", entry.text);

/** @param {Entry[]} entries */
const pairs = (entries) => facts(entries.map((entry) => [entry.key, text(entry)]));

/** @param {Profile} m */
const drawIdentity = (m) => card("Identity", null, facts([
  m.address && ["Address", h("span.mono", m.address)],
  m.system && ["System", m.system],
  m.version && ["Version", m.version],
  ["Accepted", when(m.accepted)],
  ["Fingerprint", fingerprint(m.fingerprint)],
]));

/** @param {Profile} m */
const drawFalseClaims = (m) => card(status("warn", "False claims"), "The master ignores these, for targets, pillar and files alike.", table([
  ["Grain", (grain) => grain.key, ".lead"],
  ["The minion claims", text],
  ["The master trusts", ({ key }) => text(m.trusted?.find((grain) => grain.key === key) ?? { text: "(no value)" })],
], m.false ?? []));

/** claimsCard returns a card that keeps its filter when show gives it other grains. */
function claimsCard() {
  /** @type {Entry[]} */
  let grains = [];
  const list = h(".claims");
  const filter = input("filter", { type: "search", placeholder: "Filter", "aria-label": "Filter grains", oninput: () => show(grains) });

  /** @param {Entry[]} claimed */
  function show(claimed) {
    grains = claimed;
    const word = filter.value.toLowerCase();
    const found = grains.filter(({ key, text }) => `${key} ${text}`.toLowerCase().includes(word));
    update(list, found.length ? pairs(found) : empty("None", word ? "No grain has that in it." : "The minion has claimed no grains yet."));
  }
  return { element: card("Claimed grains", filter, list), show };
}

/**
 * pillarCard asks for the secrets only when the user does, since a screen may be shared.
 * @param {Page} page
 */
function pillarCard(page) {
  const values = h("");
  async function reveal() {
    /** @type {Entry[]} */
    const entries = await page.api.get(["minions", page.id, "pillar"]);
    fill(values, entries.length ? pairs(entries) : empty("Empty", "No pillar file applies to this minion."));
  }
  return card("Pillar", action("", "Show values", reveal, { id: "reveal" }), values);
}
