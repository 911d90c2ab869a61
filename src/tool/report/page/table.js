// The table of functions, loops or blocks.
"use strict";
/* global index, whole, compact, percent, shade, byId, element, fill, mark, tabButtons, onArrows, go */
/* exported RegionTable */

/**
 * @typedef {{title: string, key: (row: Row) => string | number | null, help?: string, style?: string,
 *   show?: (row: Row) => string | Node}} Column
 */

const ROWS_AT_ONCE = 200;
/** @type {Tab[]} */
const TABS = ["functions", "loops", "blocks"];

/** @param {Tab} tab */
function columnsOf(tab) {
  /** @param {Row} row */
  const side = ([, , , , , , , onPim, regions]) =>
    (onPim ? element("span", "side PIM", regions > 1 ? `${onPim} of ${regions}` : "PIM") : "");
  /** @param {Row} row */
  const place = ([, , files, line], shown = `${line}`) => files.map((file) => `${index.files[file][1]}:${shown}`).join(", ");
  /** @type {(Column | false)[]} */
  const all = [
    { title: "Function", key: (row) => row[10] ?? index.names[row[0]][1], style: "name" },
    { title: "Source", key: (row) => place(row, `${row[3]}`.padStart(10)), show: (row) => place(row), style: "place" },
    tab !== "functions" && { title: "Block", key: (row) => row[1], show: (row) => `${row[1]}` },
    { title: "Size", key: (row) => row[4], help: "Machine instructions, without markers" },
    index.counted && { title: "Count", key: (row) => row[5], help: "How often its first block ran" },
    index.unit !== null && { title: "Share", key: (row) => row[6], show: (row) => percent(row[6]), style: "share" },
    index.decided && { title: "On PIM", key: (row) => row[7], show: side },
    index.unit !== null && { title: index.heading, key: (row) => row[6] },
    ...index.columns.map((column, at) => ({ ...column, key: (/** @type {Row} */ row) => row[9][at] })),
  ];
  return all.flatMap((column) => column || []);
}

/**
 * The id that `query` spells in hex, or in signed or unsigned decimal, as the command line reads it.
 * @param {string} query
 */
function spelledIds(query) {
  const numbers = [/^(0x)?[0-9a-f]{1,16}$/i.test(query) && `0x${query.replace(/^0x/i, "")}`, /^-?\d+$/.test(query) && query];
  return numbers.flatMap((text) => (text ? BigInt.asUintN(64, BigInt(text)).toString(16).padStart(16, "0") : []));
}

/**
 * The rows that `query` names best: by id, else by whole name, else by a fragment or a file.
 * @param {Row[]} rows
 * @param {string} query
 */
function matching(rows, query) {
  const [ids, fragment] = [spelledIds(query), query.toLowerCase()];
  /** @param {string} text */
  const holds = (text) => text.toLowerCase().includes(fragment);
  /** @type {((names: Index["names"][number]) => boolean)[]} */
  const exactTests = [
    ([id]) => ids.includes(id),
    ([, ...names]) => names.includes(query) || names[1].startsWith(`${query}(`),
  ];
  const exact = exactTests.map((test) => index.names.map(test)).find((found) => query && found.includes(true));
  if (exact) return rows.filter((row) => exact[row[0]]);
  const named = index.names.map(([id, ...names]) => names.some(holds) || (fragment.length > 3 && id.startsWith(fragment)));
  const path = fragment.replace(/^(\.\.?\/)+/, "");
  return rows.filter(([fn, , files, line, , , , , , , name]) => named[fn] || holds(name ?? "")
    || files.some((file) => `${index.files[file][0]}:${line}`.toLowerCase().includes(path)));
}

class RegionTable {
  constructor() {
    this.filter = /** @type {HTMLInputElement} */ (byId("filter"));
    this.body = byId("rows");
    /** @type {Tab} */
    this.tab = "functions";
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Column[]} */
    this.columns = [];
    /** The part of the view that the table was last built for. */
    this.built = "";
    const titles = TABS.map((tab) => tab[0].toUpperCase() + tab.slice(1));
    this.pressTab = tabButtons(byId("tabs"), titles, (at) => go({ tab: TABS[at] }, false));
    this.filter.oninput = () => go({ filter: this.filter.value }, false);
    byId("more").onclick = () => {
      const next = this.body.children.length;
      this.extend(5 * ROWS_AT_ONCE);
      this.line(next).focus();
    };
    const focused = () => [...this.body.children].findIndex((line) => line === document.activeElement);
    onArrows(this.body, () => [focused(), this.body.children.length], (at) => {
      this.line(at).focus();
      go({ target: this.line(at).dataset.target }, false);
    });
  }

  /** @param {number} at */
  line(at) {
    return /** @type {HTMLElement} */ (this.body.children[at]);
  }

  /** @param {View} view */
  show({ tab, filter, sort, order }) {
    const wanted = JSON.stringify([tab, filter, sort, order]);
    if (wanted === this.built) return;
    this.built = wanted;
    this.tab = TABS.find((it) => it === tab) ?? "functions";
    this.pressTab(TABS.indexOf(this.tab));
    if (this.filter.value !== filter) this.filter.value = filter;
    this.columns = columnsOf(this.tab);
    const sorted = [sort, "Share", "Size"].flatMap((title) => this.columns.find((it) => it.title === title) ?? [])[0];
    const sign = order === "rising" ? 1 : -1;
    const keyed = matching(index[this.tab], filter.trim()).map((row) => ({ row, key: sorted.key(row) }));
    keyed.sort(({ key: a }, { key: b }) =>
      (a === null || b === null ? Number(a === null) - Number(b === null) : sign * (Number(a > b) - Number(a < b))));
    this.rows = keyed.map(({ row }) => row);

    this.showHead(sorted, sign > 0);
    this.body.replaceChildren();
    this.extend(ROWS_AT_ONCE);
    byId("table").scrollTop = 0;
    byId("empty").textContent = this.rows.length ? ""
      : filter.trim() ? `No ${this.tab} match “${filter.trim()}”. The code may have been inlined, or left unmarked.`
        : `This program has no marked ${this.tab}.`;
  }

  /**
   * @param {Column} sorted
   * @param {boolean} isRising
   */
  showHead(sorted, isRising) {
    const hadFocus = byId("head").contains(document.activeElement);
    fill(byId("head"), [element("tr", "", ...this.columns.map((column) => {
      const rises = column === sorted ? !isRising : column.style === "name" || column.style === "place";
      const button = element("button", "", column.title);
      button.onclick = () => go({ sort: column.title, order: rises ? "rising" : "" }, false);
      button.title = column.help ?? "";
      const cell = element("th", column.style ?? "", button);
      if (column === sorted) cell.ariaSort = isRising ? "ascending" : "descending";
      return cell;
    }))]);
    if (hadFocus) /** @type {HTMLElement} */ (byId("head").querySelector("[aria-sort] button")).focus();
  }

  /** @param {number} count How many more rows to show. */
  extend(count) {
    const shown = this.body.children.length;
    this.body.append(...this.rows.slice(shown, shown + count).map((row) => this.draw(row)));
    byId("more").hidden = this.rows.length <= shown + count;
    byId("more").textContent = `Show more of ${whole(this.rows.length)} rows`;
  }

  /** @param {Row} row */
  draw(row) {
    const line = shade(element("tr", "", ...this.columns.map(({ key, show, style }) => {
      const value = key(row) ?? "";
      const text = typeof value === "string" ? value : (Math.abs(value) < 100 ? compact : whole)(value);
      return element("td", style ?? "", show?.(row) ?? text);
    })), row[6]);
    const [id, , fullName] = index.names[row[0]];
    const target = { functions: id, loops: `${id}:loop${row[1]}`, blocks: `${id}:${row[1]}` }[this.tab];
    Object.assign(line, { title: fullName, tabIndex: -1, onclick: () => go({ target }, true) });
    line.dataset.target = target;
    line.addEventListener("keydown", (event) => event.key === "Enter" && line.click());
    return line;
  }

  /**
   * Marks the row of `target`, or of its function. Tab stops at that row alone.
   * @param {string} target
   */
  mark(target) {
    const targets = [target, target.split(":")[0]];
    const stop = mark(this.body, "tr", (line) => targets.includes(line.dataset.target ?? "")) ?? this.line(0);
    for (const line of this.body.querySelectorAll("tr")) line.tabIndex = line === stop ? 0 : -1;
  }
}
