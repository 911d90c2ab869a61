// Fills the report from its JSON. Users' text only ever becomes text nodes.
"use strict";
/* global drawGraph, byId, element, fill, mark, reveal, CodePane, chunk */

/**
 * @typedef {[fn: number, block: number, source: string | null, size: number, count: number, heat: number,
 *   onPim: number, regions: number]} Row
 * @typedef {[address: number, file: number, line: number]} Instruction
 * @typedef {[number: number | null, successors: number[], loop: number | null, depth: number,
 *   count: number, heat: number, side: string | null, size: number]} Block
 * @typedef {[number: number, heat: number | null]} SourceLine
 * @typedef {{path: string, problem: string | null, lines: SourceLine[], text: string}} Excerpt
 * @typedef {{blocks: Block[], files: Excerpt[], code: Instruction[], assembly: string}} Detail
 * @typedef {"functions" | "loops" | "blocks"} Tab
 * @typedef {{title: string, settings: string[], warnings: string[], unit: string | null,
 *   total: number, counted: boolean, decided: boolean, unplaced: [string, number][],
 *   predictions: {granularity: string, markers: number, percent: number | null}[],
 *   names: string[], ids: string[]} & Record<Tab, Row[]>} Index
 * @typedef {{title: string, key: (row: Row) => string | number, style?: string,
 *   show?: (row: Row) => string | Node}} Column
 */

const ROWS_AT_ONCE = 200;
const CHUNK_LINES = 50;

/** @type {Index} */
const index = JSON.parse(byId("index").textContent ?? "");
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
/** @param {number} heat */
const percent = (heat) => `${((100 * heat) / (index.total || 1)).toFixed(1)}%`;
/** @param {number[]} values */
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
/**
 * The root keeps lukewarm code visible beside the hottest.
 * @param {number} heat
 * @param {number} hottest
 */
const shade = (heat, hottest) => Math.sqrt(heat / (hottest || 1));

const table = { tab: /** @type {Tab} */ ("functions"), sort: index.unit ? "Share" : "Size", rising: false, limit: ROWS_AT_ONCE };
let opened = { fn: -1, detail: /** @type {Detail} */ ({ blocks: [], files: [], code: [], assembly: "" }) };

function showSummary() {
  document.title = `${index.title} · pimcc report`;
  byId("title").textContent = index.title;
  byId("settings").textContent = index.settings.join(" ");
  fill(byId("warnings"), index.warnings.map((text) => element("li", "", text)));
  const facts = [["regions", whole(index.blocks.length)]];
  if (index.unit) facts.push([index.unit, compact(index.total)]);
  for (const [name, heat] of index.unplaced) facts.push([name.slice(1, -1), percent(heat)]);
  if (index.decided) facts.push(["regions on PIM", whole(index.blocks.filter((row) => row[6]).length)]);
  for (const { granularity, markers, percent: share } of index.predictions) {
    const cost = share === null ? "" : ` · ${share.toFixed(1)}%`;
    facts.push([`markers by ${granularity}`, compact(markers) + cost]);
  }
  fill(byId("summary"), facts.map(([name, value]) =>
    element("div", "", element("dd", "", value), element("dt", "", name))));
}

function columns() {
  /** @param {Row} row */
  const side = ([, , , , , , onPim, regions]) =>
    (onPim ? element("span", "side PIM", regions > 1 ? `${onPim} of ${regions}` : "PIM") : "");
  /** @type {(Column | false)[]} */
  const all = [
    { title: "Function", key: (row) => index.names[row[0]], style: "name" },
    { title: "Source", key: (row) => row[2] ?? "", style: "place" },
    table.tab !== "functions" && { title: "Block", key: (row) => row[1], show: (row) => `${row[1]}` },
    { title: "Size", key: (row) => row[3] },
    index.decided && { title: "On PIM", key: (row) => row[6], show: side },
    index.counted && { title: "Count", key: (row) => row[4] },
    index.unit !== null && { title: index.unit === "ns" ? "Time (ns)" : "Executed", key: (row) => row[5] },
    index.unit !== null && { title: "Share", key: (row) => row[5], show: (row) => percent(row[5]), style: "share" },
  ];
  return all.flatMap((column) => column || []);
}

/**
 * @param {string} title
 * @param {Partial<typeof table>} change
 */
function tableButton(title, change) {
  const button = element("button", "", title);
  button.onclick = () => showTable(change);
  return button;
}

/** @param {Partial<typeof table>} change */
function showTable(change) {
  Object.assign(table, { limit: ROWS_AT_ONCE }, change);
  const shown = columns();
  const sorted = shown.find((it) => it.title === table.sort) ?? shown[shown.length - 1];
  const query = filter.value.trim().toLowerCase();
  const named = index.names.map((name, fn) => `${name} ${index.ids[fn]}`.toLowerCase().includes(query));
  const rows = index[table.tab].filter((row) => named[row[0]] || row[2]?.toLowerCase().includes(query));
  rows.sort((a, b) => {
    const [first, second] = table.rising ? [sorted.key(a), sorted.key(b)] : [sorted.key(b), sorted.key(a)];
    return Number(first > second) - Number(first < second);
  });

  fill(byId("tabs"), /** @type {Tab[]} */ (["functions", "loops", "blocks"]).map((tab) => {
    const button = tableButton(tab[0].toUpperCase() + tab.slice(1), { tab });
    button.ariaPressed = `${tab === table.tab}`;
    return button;
  }));
  fill(byId("head"), [element("tr", "", ...shown.map((column) => {
    const rising = column === sorted ? !table.rising : column.style === "name" || column.style === "place";
    const cell = element("th", column.style ?? "", tableButton(column.title, { sort: column.title, rising }));
    if (column === sorted) cell.ariaSort = table.rising ? "ascending" : "descending";
    return cell;
  }))]);
  fill(byId("rows"), rows.slice(0, table.limit).map((row) => {
    const line = element("tr", "", ...shown.map(({ key, show, style }) => {
      const value = key(row);
      return element("td", style ?? "", show?.(row) ?? (typeof value === "number" ? whole(value) : value));
    }));
    line.style.setProperty("--share", percent(row[5]));
    line.dataset.target = index.ids[row[0]] + (table.tab === "functions" ? "" : `:${row[1]}`);
    line.title = index.names[row[0]];
    line.tabIndex = 0;
    line.onclick = () => (location.hash = line.dataset.target ?? "");
    line.addEventListener("keydown", (event) => event.key === "Enter" && line.click());
    return line;
  }));
  byId("more").hidden = rows.length <= table.limit;
  byId("more").textContent = `Show more of ${whole(rows.length)} rows`;
  markRow();
}

function markRow() {
  const targets = [index.ids[opened.fn], location.hash.slice(1)];
  mark(byId("rows"), "tr", (row) => targets.includes(row.dataset.target ?? ""));
}

const [source, assembly] = [new CodePane("source"), new CodePane("assembly")];

function showSource() {
  const { files } = opened.detail;
  const hottest = largest(files.flatMap((file) => file.lines.map((line) => line[1] ?? 0)));
  source.show(files.flatMap(({ path, problem, lines, text }, file) => {
    const texts = text.split("\n");
    const places = lines.map(([number]) => `${file}:${number}`);
    /** @param {number} at */
    const drawLine = (at) => {
      const [number, heat] = lines[at];
      const weight = index.unit ? element("span", "weight", heat && heat >= index.total / 2000 ? percent(heat) : "") : "";
      const follows = at === 0 || lines[at - 1][0] === number - 1;
      const line = element("div", follows ? "line" : "line gap", weight, element("span", "", `${number}`), texts[at]);
      line.title = texts[at].trim();
      if (heat === null) return line;
      line.style.setProperty("--heat", `${shade(heat, hottest)}`);
      line.dataset.place = places[at];
      line.onclick = () => [source, assembly].forEach((pane) => pane.choose([places[at]]));
      return line;
    };
    const name = element("b", "", path.slice(path.lastIndexOf("/") + 1));
    const heading = element("div", "heading", name, element("span", "faint", problem ?? ""));
    heading.title = path;
    const chunks = [chunk(true, [], () => [heading])];
    for (let first = 0; first < lines.length; first += CHUNK_LINES) {
      const some = places.slice(first, first + CHUNK_LINES);
      chunks.push(chunk(false, some, () => some.map((_, at) => drawLine(first + at))));
    }
    return chunks;
  }));
  if (!files.length) source.pane.append(element("p", "faint", "Build with -g to see the source."));
}

function showAssembly() {
  const { blocks } = opened.detail;
  const [allCode, allTexts] = [opened.detail.code.values(), opened.detail.assembly.split("\n").values()];
  const hottest = largest(blocks.map((block) => block[5]));
  assembly.show(blocks.map(([number, , loop, , count, heat, side, size]) => {
    const code = Array.from({ length: size }, () => allCode.next().value ?? [0, 0, 0]);
    const texts = code.map(() => allTexts.next().value ?? "");
    const places = code.map(([, file, line]) => `${file}:${line}`);
    const made = chunk(true, places, () => {
      const notes = [loop === null ? "" : `loop ${loop}`, count ? `${whole(count)}×` : "", heat ? percent(heat) : ""];
      const heading = element("div", "heading", element("b", "", number === null ? "no region" : `block ${number}`),
        side ? element("span", `side ${side}`, side) : "", notes.filter(Boolean).join(" · "));
      if (heat) heading.style.setProperty("--heat", `${shade(heat, hottest)}`);
      return [heading, ...code.map(([address], at) => {
        const line = element("div", "line", element("span", "", address.toString(16)), texts[at]);
        line.dataset.place = places[at];
        line.title = texts[at];
        return line;
      })];
    });
    made.box.dataset.block = `${number}`;
    if (number !== null) made.box.onclick = () => goTo(number);
    return made;
  }));
}

/** @param {number} block */
function goTo(block) {
  location.hash = `${index.ids[opened.fn]}:${block}`;
}

/** @param {Block} block */
function chooseBlock(block) {
  assembly.choose([]);
  const box = mark(assembly.pane, ".chunk", (it) => it.dataset.block === `${block[0]}`);
  assembly.draw(box);
  reveal(assembly.pane, box);
  source.choose(assembly.chunks.get(box)?.places ?? []);

  const graph = byId("graph");
  const hottest = largest(opened.detail.blocks.map((it) => it[5]));
  const nodes = opened.detail.blocks.flatMap(([number, successors, , depth, , heat, side]) => {
    const classes = `${side ?? ""} ${number === block[0] ? "chosen" : ""}`;
    return number === null ? [] : { number, successors, depth, classes, shade: shade(heat, hottest) };
  });
  const drawn = nodes.length ? drawGraph(nodes, block[0] ?? nodes[0].number, goTo) : null;
  graph.replaceChildren(drawn?.picture ?? "");
  byId("extent").textContent = drawn && drawn.shown < nodes.length ? `nearest ${drawn.shown} of ${whole(nodes.length)}` : "";
  reveal(graph, graph.querySelector(".chosen"));
}

/** Opens what the address names, `#FUNCTION_ID:BLOCK`, or else the hottest code. */
function follow() {
  const [id, number] = location.hash.slice(1).split(":");
  const first = byId("rows").querySelector("tr")?.dataset.target?.split(":")[0];
  const fn = [id, first, index.ids[0]].map((it) => index.ids.indexOf(it ?? "")).find((it) => it >= 0) ?? 0;
  if (fn !== opened.fn) {
    opened = { fn, detail: JSON.parse(byId(`f${fn}`).textContent ?? "") };
    byId("function").replaceChildren(index.names[fn], element("small", "", index.ids[fn]));
    showSource();
    showAssembly();
  }
  const { blocks } = opened.detail;
  const named = blocks.find((block) => `${block[0]}` === number);
  if (blocks.length) chooseBlock(named ?? blocks.reduce((a, b) => (b[5] > a[5] ? b : a)));
  markRow();
}

filter.oninput = () => showTable({});
byId("more").onclick = () => showTable({ limit: table.limit + 5 * ROWS_AT_ONCE });
window.onhashchange = follow;
showSummary();
showTable({});
follow();
