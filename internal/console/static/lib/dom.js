// All that the console draws is made here. A string is always a text node, so nothing that a minion sent is ever parsed.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child Null, undefined and false are left out. */
/** @typedef {(event: any) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | null | undefined | Handler>} Attributes */
/**
 * @template {string} S
 * @typedef {S extends `${infer Tag}.${string}` ? ElementOf<Tag>
 *   : S extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[S] : HTMLElement} ElementOf
 */

/** @type {WeakMap<Element, Record<string, Handler>>} */
const handlers = new WeakMap();

/** @type {WeakMap<Node, () => Element>} */
const placeholders = new WeakMap();

/**
 * h("a.button.primary", {href, onclick}, "Run") makes an element. An attribute such as "--share" is a CSS variable.
 * @template {string} S
 * @param {S} selector a tag, which is div if it is left out, and classes
 * @param {Attributes | Child} [first]
 * @param {Child[]} children
 * @returns {ElementOf<S>}
 */
export function h(selector, first, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  if (isAttributes(first)) setAttributes(element, first);
  else children.unshift(first);
  for (const node of nodesOf(children)) element.append(node);
  return /** @type {ElementOf<S>} */ (element);
}

/**
 * @param {Attributes | Child} value
 * @returns {value is Attributes}
 */
const isAttributes = (value) => value?.constructor === Object;

/** @param {unknown} value */
const isShown = (value) => value !== null && value !== undefined && value !== false;

/**
 * @param {HTMLElement} element
 * @param {Attributes} attributes
 */
function setAttributes(element, attributes) {
  /** @type {Record<string, Handler>} */
  const given = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") given[name] = value;
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : String(value));
  }
  setHandlers(element, given);
}

/**
 * @param {Element} element
 * @param {Record<string, Handler>} given by names such as onclick
 */
function setHandlers(element, given) {
  for (const name of Object.keys(handlers.get(element) ?? {})) Reflect.set(element, name, null);
  handlers.set(element, given);
  Object.assign(element, given);
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child instanceof Node) return [child];
  return isShown(child) && child !== "" ? [new Text(String(child))] : [];
}

/**
 * fill replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  keepingFocus(element, () => {
    element.replaceChildren();
    for (const node of nodesOf(children)) element.append(resolve(node));
  });
  return element;
}

/**
 * update makes an element's children look like new ones, and changes only what differs. So the focus, a selection, typed
 * text and open details stay. The old elements take the new handlers, which therefore must not refer to new elements.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function update(element, ...children) {
  keepingFocus(element, () => patchChildren(element, nodesOf(children)));
  return element;
}

/**
 * keep stands for a part with a state of its own. update calls draw once for each key, and otherwise leaves the part alone.
 * @param {string} key
 * @param {() => Element} draw
 */
export function keep(key, draw) {
  const placeholder = h("template", { "data-keep": key });
  placeholders.set(placeholder, draw);
  return placeholder;
}

/**
 * resolve draws the parts that keep stands for, in a node that is about to enter the page.
 * @param {Node} node
 * @returns {Node}
 */
function resolve(node) {
  if (!(node instanceof Element)) return node;
  const drawn = placeholders.get(node)?.() ?? node;
  if (drawn !== node) drawn.setAttribute("data-keep", node.getAttribute("data-keep") ?? "");
  for (const placeholder of drawn.querySelectorAll("template[data-keep]")) placeholder.replaceWith(resolve(placeholder));
  return drawn;
}

/**
 * keepingFocus makes a change. If that removes the focused element, its successor of the same id gets the focus.
 * @param {Element} element
 * @param {() => void} change
 */
function keepingFocus(element, change) {
  const focused = document.activeElement;
  const inside = element.contains(focused);
  change();
  if (!inside || !(focused instanceof HTMLElement) || focused === document.activeElement) return;
  const successor = focused.isConnected ? focused : document.getElementById(focused.id);
  successor?.focus({ preventScroll: true });
}

/**
 * identity is the same for an old node and a new one that may be patched into it.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof HTMLElement)) return node.nodeName;
  const { keep, key } = node.dataset;
  return JSON.stringify(keep === undefined ? [node.nodeName, node.classList[0], node.id, key] : [keep]);
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const children = wanted.map((node) => {
    const old = unused.get(identity(node))?.shift();
    return old ? patch(old, node) : resolve(node);
  });
  for (const old of [...unused.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** These attributes say what the user has done to an element. */
const userAttributes = ["open", "aria-busy"];

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function patch(old, wanted) {
  if (!(old instanceof Element && wanted instanceof Element)) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return old;
  }
  if (old.hasAttribute("data-keep")) return old;
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (userAttributes.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style" && old instanceof HTMLElement) old.style.cssText = value; // the policy forbids the attribute
    else old.setAttribute(name, value);
  }
  setHandlers(old, handlers.get(wanted) ?? {});
  patchChildren(old, [...wanted.childNodes]);
  return old;
}
