// Builds and moves the page's elements. Users' text only ever becomes text nodes.
"use strict";
/* exported byId, element, svg, fill, mark, reveal, tabButtons, onArrows, makeSplitter */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * Spreading a long list into `replaceChildren` would overflow the stack.
 * @param {Element} parent
 * @param {Node[]} children
 */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
}

/**
 * Gives a class to just those items that pass `test`, and returns the first.
 * @param {Element} parent
 * @param {string} selector
 * @param {(item: HTMLElement) => boolean} test
 */
function mark(parent, selector, test, className = "chosen") {
  const items = /** @type {NodeListOf<HTMLElement>} */ (parent.querySelectorAll(selector));
  return [...items].filter((item) => item.classList.toggle(className, test(item))).at(0);
}

/**
 * Scrolls `pane` so that `item` is in it, unless it is.
 * @param {HTMLElement} pane
 * @param {Element | null | undefined} item
 * @param {number} covered The height of a heading that stays at the top.
 */
function reveal(pane, item, covered = 0) {
  if (!item) return;
  const [outer, inner] = [pane.getBoundingClientRect(), item.getBoundingClientRect()];
  const isAbove = inner.top < outer.top + covered - 1;
  if (isAbove || Math.min(inner.bottom, inner.top + outer.height / 2) > outer.bottom + 1) {
    pane.scrollTop += inner.top - outer.top - Math.max(outer.height / 4, covered);
  }
  if (inner.left < outer.left || inner.right > outer.right) {
    pane.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
  }
}

/**
 * Fills `parent` with buttons, and returns a function that shows one of them as pressed.
 * @param {HTMLElement} parent
 * @param {string[]} titles
 * @param {(at: number) => void} choose
 */
function tabButtons(parent, titles, choose) {
  const buttons = titles.map((title, at) => Object.assign(element("button", "", title), { onclick: () => choose(at) }));
  fill(parent, buttons);
  return (/** @type {number} */ pressed) => buttons.forEach((button, at) => (button.ariaPressed = `${at === pressed}`));
}

/**
 * Lets the keyboard move through a list while the focus is in `parent`.
 * @param {HTMLElement} parent
 * @param {() => [at: number, length: number]} position
 * @param {(at: number) => void} go
 */
function onArrows(parent, position, go) {
  /** @type {Record<string, number | undefined>} */
  const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
  parent.addEventListener("keydown", (event) => {
    const [step, [at, length]] = [steps[event.key], position()];
    if (!step || !length || event.altKey) return;
    event.preventDefault();
    go(Math.max(0, Math.min(length - 1, at + step)));
  });
}

/**
 * Lets `splitter` resize the pane before it, by dragging or by the arrow keys.
 * @param {HTMLElement} splitter
 */
function makeSplitter(splitter) {
  const pane = /** @type {HTMLElement} */ (splitter.previousElementSibling);
  const size = splitter.ariaOrientation === "vertical" ? "width" : "height";
  /** @param {number} change */
  const grow = (change) => (pane.style[size] = `${pane.getBoundingClientRect()[size] + change}px`);
  splitter.onpointerdown = (event) => {
    event.preventDefault();
    splitter.setPointerCapture(event.pointerId);
  };
  splitter.onpointermove = (event) => {
    const edge = pane.getBoundingClientRect();
    if (splitter.hasPointerCapture(event.pointerId)) {
      grow(size === "width" ? event.clientX - edge.right : event.clientY - edge.bottom);
    }
  };
  splitter.onkeydown = (event) => {
    if (!event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    grow(["ArrowLeft", "ArrowUp"].includes(event.key) ? -30 : 30);
  };
}
