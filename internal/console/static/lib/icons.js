/** @type {Record<string, string>} */
const drawings = {
  overview: "M2.5 13.5v-5M6.2 13.5v-11M9.8 13.5v-7M13.5 13.5v-9",
  minions: "M2.5 2.5h11v4h-11zM2.5 9.5h11v4h-11zM5 4.5h.1M5 11.5h.1",
  states: "M2.5 4.5l1.5 1.5 2.5-3M2.5 11l1.5 1.5 2.5-3M9 4.5h4.5M9 11h4.5",
  keys: "M7.5 8.5l6-6M11.5 4.5l2 2M5.3 7.6a3.1 3.1 0 1 0 .1 0",
  tokens: "M2 4h12v2.5a1.5 1.5 0 0 0 0 3V12H2V9.5a1.5 1.5 0 0 0 0-3zM9.5 6.5v3",
  run: "M3 4l4 4-4 4M9 12.5h4.5",
  jobs: "M8 2a6 6 0 1 0 .1 0M8 5v3.3l2.2 1.2",
  reactors: "M9 1.5L3.5 9H8l-1 5.5L12.5 7H8z",
  trees: "M3.5 2v9.5h4M3.5 5.5h4M7.5 3.5h6v4h-6zM7.5 9.5h6v4h-6z",
  users: "M8 2.5a2.6 2.6 0 1 0 .1 0M3 13.5c.4-2.4 2.4-3.5 5-3.5s4.6 1.1 5 3.5",
  settings: "M2.5 5h6M11.5 5h2M2.5 11h2M7.5 11h6M10 3.5a1.5 1.5 0 1 0 .1 0M6 9.5a1.5 1.5 0 1 0 .1 0",
  audit: "M3.5 2h9v12h-9zM6 5.5h4M6 8h4M6 10.5h2",
  usage: "M3.4 12.5a6 6 0 1 1 9.2 0M8 9l2.5-3",
  tenants: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
};

/** @param {string} section */
export function icon(section) {
  const namespace = "http://www.w3.org/2000/svg";
  const path = document.createElementNS(namespace, "path");
  path.setAttribute("d", drawings[section] ?? "");
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.append(path);
  return svg;
}
