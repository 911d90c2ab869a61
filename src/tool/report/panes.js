// The parts that the report's panes are made of.
"use strict";
/* exported element, CodePane, chunk */

/** @typedef {{box: HTMLElement, places: string[], draw: () => HTMLElement[]}} Chunk */

/** Code is drawn in chunks. Past this many, each waits until it comes near the view. */
const EAGER_CHUNKS = 16;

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
 * Spreading a long list into `replaceChildren` would overflow the stack.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
  return parent;
}

/**
 * Marks what passes `test` as chosen, and returns the first.
 * @param {HTMLElement} pane
 * @param {string} selector
 * @param {(item: HTMLElement) => boolean} test
 */
function mark(pane, selector, test) {
  const items = /** @type {NodeListOf<HTMLElement>} */ (pane.querySelectorAll(selector));
  return [...items].filter((item) => item.classList.toggle("chosen", test(item)))[0];
}

/**
 * Scrolls `pane` so that `item` is in it.
 * @param {HTMLElement} pane
 * @param {Element | null | undefined} item
 */
function reveal(pane, item) {
  if (!item) return;
  const [outer, inner] = [pane.getBoundingClientRect(), item.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - outer.height / 4;
  pane.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
}

/** A scrolling pane of lines, each with a place in the source: `FILE:LINE`. */
class CodePane {
  /** @param {string} id */
  constructor(id) {
    this.pane = byId(id);
    /** @type {Map<Element, Chunk>} */
    this.chunks = new Map();
    /** @type {Set<string | undefined>} */
    this.chosen = new Set();
    this.observer = new IntersectionObserver(
      (entries) => entries.forEach((it) => it.isIntersecting && this.draw(it.target)),
      { root: this.pane, rootMargin: "600px" });
  }

  /** @param {Chunk[]} chunks */
  show(chunks) {
    this.observer.disconnect();
    this.chunks = new Map(chunks.map((chunk) => [chunk.box, chunk]));
    fill(this.pane, chunks.map((chunk) => chunk.box)).scrollTop = 0;
    chunks.forEach(({ box }, at) => (at < EAGER_CHUNKS ? this.draw(box) : this.observer.observe(box)));
  }

  /** @param {Element | undefined} box */
  draw(box) {
    const chunk = box && !box.firstChild && this.chunks.get(box);
    if (chunk) mark(fill(chunk.box, chunk.draw()), ".line", (line) => this.chosen.has(line.dataset.place));
  }

  /**
   * Marks the lines at `places`, and scrolls to the first.
   * @param {string[]} places
   */
  choose(places) {
    this.chosen = new Set(places);
    this.draw([...this.chunks.values()].find((it) => it.places.some((place) => this.chosen.has(place)))?.box);
    reveal(this.pane, mark(this.pane, ".line", (line) => this.chosen.has(line.dataset.place)));
  }
}

/**
 * @param {boolean} hasHeading
 * @param {string[]} places One for each line.
 * @param {Chunk["draw"]} draw
 * @returns {Chunk}
 */
function chunk(hasHeading, places, draw) {
  const box = element("div", "chunk");
  box.style.height = `${(hasHeading ? 24 : 0) + 18 * places.length}px`;
  return { box, places, draw };
}
