// One function's source, assembly and graph. A choice in any of them is followed by the others.
"use strict";
/* global index, readDetail, whole, percent, shade, byId, element, mark, reveal, onArrows, go */
/* global CodePane, chunk, drawGraph */
/* exported FunctionView */

/**
 * An instruction. Its key is its position in the function, and its places are `FILE:LINE`.
 * @typedef {{key: string, block: Block, address: number, text: string, places: string[]}} Placed
 */

const CHUNK_LINES = 50;

/**
 * @template T
 * @param {T[]} items At least one.
 * @param {(item: T) => number} heat
 */
const hottest = (items, heat) => items.reduce((a, b) => (heat(b) > heat(a) ? b : a));

/**
 * @param {Detail} detail
 * @returns {Placed[]}
 */
function placeCode({ blocks, code, assembly }) {
  const texts = assembly.split("\n");
  let read = 0;
  const next = () => code[read++];
  return blocks.flatMap((block) => Array(block[8]).fill(block)).map((block, at) => {
    const address = next();
    const places = Array.from({ length: next() }, () => `${next()}:${next()}`);
    return { key: `${at}`, block, address, text: texts[at], places };
  });
}

/**
 * @param {Excerpt} excerpt
 * @param {number} file
 */
function sourceChunks({ lines, text }, file) {
  const texts = text.split("\n");
  /** @param {number} at */
  const drawLine = (at) => {
    const [number, heat] = lines[at];
    const weight = index.unit ? element("span", "weight", heat && heat >= index.total / 2000 ? percent(heat) : "") : "";
    const follows = at === 0 || lines[at - 1][0] === number - 1;
    const line = element("div", follows ? "line" : "line gap", weight, element("span", "", `${number}`), element("code", "", texts[at]));
    if (heat !== null) shade(line, heat).dataset.key = `${file}:${number}`;
    return line;
  };
  return Array.from({ length: Math.ceil(lines.length / CHUNK_LINES) }, (_, n) => {
    const some = lines.slice(n * CHUNK_LINES, (n + 1) * CHUNK_LINES);
    const keys = some.flatMap(([number, heat]) => (heat === null ? [] : `${file}:${number}`));
    return chunk(some.length, keys, () => some.map((_, at) => drawLine(n * CHUNK_LINES + at)));
  });
}

/**
 * @param {Block} block
 * @param {Placed[]} code
 */
function assemblyChunk([number, , loop, , , count, heat, side], code) {
  const made = chunk(code.length + 1, code.map((it) => it.key), () => {
    const notes = [loop === null ? "" : `loop ${loop}`, count ? `${whole(count)}×` : "", heat ? percent(heat) : ""];
    const heading = element("div", "heading", element("b", "", number === null ? "no region" : `block ${number}`),
      side ? element("span", `side ${side}`, side) : "", notes.filter(Boolean).join(" · "));
    if (number !== null) shade(heading, heat).dataset.key = `block ${number}`;
    return [heading, ...code.map(({ key, address, text }) => {
      const line = element("div", "line", element("span", "", address.toString(16)), element("code", "", text));
      line.dataset.key = key;
      return line;
    })];
  });
  made.box.dataset.block = `${number}`;
  return made;
}

class FunctionView {
  constructor() {
    this.fn = -1;
    /** @type {Detail} */
    this.detail = { blocks: [], files: [], code: [], assembly: "" };
    /** @type {Placed[]} */
    this.code = [];
    /** The target that the panes show, and the block that the graph is centred on. */
    this.shown = { target: "", block: /** @type {Block | undefined} */ (undefined) };
    this.source = new CodePane("source", (place, isStep) => this.chooseLine(place, isStep));
    this.assembly = new CodePane("assembly", (key, isStep) =>
      (key.startsWith("block") ? this.chooseBlock(key.split(" ")[1], isStep) : this.chooseInstruction(key, isStep)));
    const nodes = () => this.detail.blocks.filter((block) => block[0] !== null);
    onArrows(byId("graph"), () => [nodes().findIndex((it) => it === this.shown.block), nodes().length],
      (at) => this.chooseBlock(`${nodes()[at][0]}`, false));
  }

  /** @param {number} fn */
  open(fn) {
    if (fn === this.fn) return;
    [this.fn, this.detail] = [fn, readDetail(fn)];
    this.code = placeCode(this.detail);
    const [id, name, fullName] = index.names[fn];
    byId("function").replaceChildren(name, element("small", "", id), element("small", "", fullName === name ? "" : fullName));

    const files = this.detail.files.map((excerpt, file) => {
      const heading = element("div", "heading", element("b", "", excerpt.name), element("span", "faint", excerpt.problem ?? ""));
      heading.title = excerpt.path;
      const chunks = sourceChunks(excerpt, file);
      return { chunks, box: element("section", "", heading, ...chunks.map((it) => it.box)) };
    });
    const missing = element("p", "faint", "This function has no debug information. Build with -g to see its source.");
    this.source.show(files.flatMap((it) => it.chunks), files.length ? files.map((it) => it.box) : [missing]);
    let next = 0;
    const chunks = this.detail.blocks.map((block) => assemblyChunk(block, this.code.slice(next, (next += block[8]))));
    this.assembly.show(chunks, chunks.map((it) => it.box));
  }

  /**
   * The blocks that the part of a target after its colon names: `N`, `loopN`, or nothing for the hottest.
   * @param {string} part
   */
  blocksOf(part) {
    const { blocks } = this.detail;
    if (!part) return blocks.length ? [hottest(blocks, (block) => block[6])] : [];
    if (!part.startsWith("loop")) return blocks.filter((block) => `${block[0]}` === part);
    const outerLoops = new Map(blocks.map((block) => [block[0], block[3]]));
    return blocks.filter(([, , innermost, , depth]) => {
      let loop = innermost;
      for (let left = depth; left > 1 && `loop${loop}` !== part; left--) loop = outerLoops.get(loop) ?? null;
      return loop !== null && `loop${loop}` === part;
    });
  }

  /**
   * Shows `blocks` and all their lines, unless a choice within the panes has shown `target` already.
   * @param {string} target
   * @param {Block[]} blocks
   */
  showBlocks(target, blocks) {
    if (target === this.shown.target) return;
    const chosen = new Set(blocks);
    const code = this.code.filter((it) => chosen.has(it.block));
    const block = blocks.length ? hottest(blocks, (it) => it[6]) : undefined;
    const own = code.filter((it) => it.block === block);
    const places = new Set(own.flatMap((it) => it.places));
    // The function's own file comes first, and its line is preferred to a library's.
    const lines = this.detail.files.map(({ lines }, file) =>
      lines.map(([number, heat]) => ({ place: `${file}:${number}`, heat: heat ?? 0 })).filter((it) => places.has(it.place)));
    const line = hottest(lines.find((it) => it.length) ?? [{ place: "", heat: 0 }], (it) => it.heat);
    this.source.choose(code.flatMap((it) => it.places), line.place);
    this.assembly.choose([], own[0]?.key ?? "");
    this.markBlocks(target, chosen, block);
  }

  /**
   * @param {string} number
   * @param {boolean} isStep
   */
  chooseBlock(number, isStep) {
    this.shown.target = "";
    go({ target: `${index.names[this.fn][0]}:${number}` }, isStep);
  }

  /**
   * @param {string} place
   * @param {boolean} isStep
   */
  chooseLine(place, isStep) {
    const code = this.code.filter((it) => it.places.includes(place));
    this.source.choose([place], place);
    this.followCode(code, code.length ? hottest(code, (it) => it.block[6]) : undefined, isStep);
  }

  /**
   * @param {string} key
   * @param {boolean} isStep
   */
  chooseInstruction(key, isStep) {
    const instruction = this.code[Number(key)];
    const { places } = instruction;
    this.source.choose(places, places.find((place) => place.startsWith("0:")) ?? places[0] ?? "");
    this.followCode([instruction], instruction, isStep);
  }

  /**
   * @param {Placed[]} code
   * @param {Placed | undefined} current
   * @param {boolean} isStep
   */
  followCode(code, current, isStep) {
    const number = current?.block[0] ?? null;
    const target = index.names[this.fn][0] + (number === null ? "" : `:${number}`);
    this.assembly.choose(code.map((it) => it.key), current?.key ?? "");
    this.markBlocks(target, new Set(code.map((it) => it.block)), current?.block);
    go({ target }, isStep);
  }

  /**
   * @param {string} target
   * @param {Set<Block>} chosen
   * @param {Block | undefined} block
   */
  markBlocks(target, chosen, block) {
    this.shown = { target, block };
    const numbers = new Set([...chosen].map((it) => `${it[0]}`));
    mark(this.assembly.pane, ".chunk", (it) => numbers.has(it.dataset.block ?? ""));
    const nodes = this.detail.blocks.flatMap((it) => {
      const [number, successors, , , depth, , heat, side] = it;
      const classes = [side, chosen.has(it) && "chosen", it === block && "current"].filter(Boolean).join(" ");
      return number === null ? [] : { number, successors, depth, classes, heat };
    });
    const choose = (/** @type {number} */ number) => this.chooseBlock(`${number}`, true);
    const drawn = nodes.length ? drawGraph(nodes, block?.[0] ?? nodes[0].number, choose) : null;
    byId("graph").replaceChildren(drawn?.picture ?? "");
    byId("extent").textContent = drawn && drawn.shown < nodes.length ? `nearest ${drawn.shown} of ${whole(nodes.length)}` : "";
    reveal(byId("graph"), byId("graph").querySelector(".current"));
  }
}
