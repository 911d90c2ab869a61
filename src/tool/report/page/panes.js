// A scrolling pane of code, drawn a piece at a time.
"use strict";
/* global byId, element, fill, mark, reveal, onArrows */
/* exported CodePane, chunk */

/**
 * @typedef {object} Chunk
 * @property {HTMLElement} box
 * @property {string[]} keys One for each line that can be chosen.
 * @property {() => HTMLElement[]} draw
 */

/** Past this many chunks, each waits until it comes near the view. */
const EAGER_CHUNKS = 16;
const [LINE_HEIGHT, HEADING_HEIGHT] = [18, 24];

class CodePane {
  /**
   * @param {string} id
   * @param {(key: string, isStep: boolean) => void} choose Called for a line that the user picks.
   */
  constructor(id, choose) {
    this.pane = byId(id);
    /** @type {Map<Element, Chunk>} */
    this.chunks = new Map();
    /** @type {Set<string | undefined>} */
    this.chosen = new Set();
    /** The line from which the arrow keys go on. */
    this.current = "";
    this.observer = new IntersectionObserver(
      (entries) => entries.forEach((it) => it.isIntersecting && this.draw(this.chunks.get(it.target))),
      { root: this.pane, rootMargin: "600px" });
    this.pane.onclick = (event) => {
      const key = /** @type {Element} */ (event.target).closest("[data-key]")?.getAttribute("data-key");
      if (key) choose(key, true);
    };
    const keys = () => [...this.chunks.values()].flatMap((it) => it.keys);
    onArrows(this.pane, () => [keys().indexOf(this.current), keys().length], (at) => choose(keys()[at], false));
  }

  /**
   * @param {Chunk[]} chunks
   * @param {Node[]} content The chunks' boxes, or elements that hold them.
   */
  show(chunks, content) {
    this.observer.disconnect();
    this.chunks = new Map(chunks.map((it) => [it.box, it]));
    fill(this.pane, content);
    this.pane.scrollTop = 0;
    chunks.forEach((it, at) => (at < EAGER_CHUNKS ? this.draw(it) : this.observer.observe(it.box)));
  }

  /** @param {Chunk | undefined} wanted */
  draw(wanted) {
    if (!wanted || wanted.box.firstChild) return;
    fill(wanted.box, wanted.draw());
    mark(wanted.box, ".line", (line) => this.chosen.has(line.dataset.key));
  }

  /**
   * Marks the lines with these keys, and brings `current` into view.
   * @param {string[]} keys
   * @param {string} current
   */
  choose(keys, current) {
    [this.chosen, this.current] = [new Set(keys), current];
    // Its neighbours are drawn too, as their long lines would otherwise push it away afterwards.
    const chunks = [...this.chunks.values()];
    const at = chunks.findIndex((it) => it.keys.includes(current));
    chunks.slice(Math.max(at - EAGER_CHUNKS / 2, 0), at + 2).forEach((it) => this.draw(it));
    mark(this.pane, ".line", (line) => this.chosen.has(line.dataset.key));
    mark(this.pane, ".line", (line) => line.dataset.key === current, "current");
    reveal(this.pane, this.pane.querySelector(".current"), HEADING_HEIGHT);
  }
}

/**
 * @param {number} lines How many it will have.
 * @param {string[]} keys
 * @param {Chunk["draw"]} draw
 * @returns {Chunk}
 */
function chunk(lines, keys, draw) {
  const box = element("div", "chunk");
  box.style.minHeight = `${LINE_HEIGHT * lines}px`;
  return { box, keys, draw };
}
