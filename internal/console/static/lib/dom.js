// All that the console draws is made here. A string is always a text node, so nothing that a minion sent is ever parsed.

/** h("a.button.primary", {href, onclick}, "Run") makes an element. Children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** fill replaces an element's children. If the focus was on one with an id, its successor gets it. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.id;
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(isShown)) element.append(child);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  return element;
}

const isShown = (value) => value !== null && value !== undefined && value !== false;

const drawings = {
  overview: "M2.5 13.5v-5M6.2 13.5v-11M9.8 13.5v-7M13.5 13.5v-9",
  minions: "M2.5 2.5h11v4h-11zM2.5 9.5h11v4h-11zM5 4.5h.1M5 11.5h.1",
  keys: "M7.5 8.5l6-6M11.5 4.5l2 2M5.3 7.6a3.1 3.1 0 1 0 .1 0",
  tokens: "M2 4h12v2.5a1.5 1.5 0 0 0 0 3V12H2V9.5a1.5 1.5 0 0 0 0-3zM9.5 6.5v3",
  run: "M3 4l4 4-4 4M9 12.5h4.5",
  jobs: "M8 2a6 6 0 1 0 .1 0M8 5v3.3l2.2 1.2",
  audit: "M3.5 2h9v12h-9zM6 5.5h4M6 8h4M6 10.5h2",
  tenants: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", drawings[name]);
  svg.append(path);
  return svg;
}
