// Fills the page's head, and keeps its parts in step with its address.
"use strict";
/* global index, HEAT_STEPS, byId, element, fill, mark, tabButtons, makeSplitter, readAddress, go */
/* global RegionTable, FunctionView, drawRoofline */

/** How many hex digits at the start of an id come from the function's name alone. */
const NAME_DIGITS = 6;

/**
 * @param {string} id
 * @param {string} summary
 * @param {string[]} items
 */
function showList(id, summary, items) {
  const [title, list] = byId(id).children;
  title.textContent = summary;
  fill(list, items.map((text) => element("li", "", text)));
  byId(id).hidden = !items.length;
}

function showHeader() {
  const { title, headlines, inputs, settings, warnings, unit } = index;
  document.title = `${title} · pimcc report`;
  byId("title").textContent = title;
  fill(byId("summary"), headlines.map(([label, value]) =>
    element("div", "", element("dd", "", value), element("dt", "", label))));
  const named = inputs.map(([role, path]) => `${role}: ${path}`);
  showList("inputs", named.join(" · "), [...named, `settings: ${settings.join(" ")}`]);
  showList("warnings", warnings.length > 1 ? `${warnings.length} warnings. ${warnings[0]}` : warnings[0], warnings);
  if (!unit) return;
  byId("legend").append(`Share of all ${unit}: `, ...HEAT_STEPS.map((step, at) => {
    const swatch = element("span", "", `≥ ${step}%`);
    swatch.dataset.heat = `${at + 1}`;
    return swatch;
  }));
}

function showPictures() {
  if (index.roofs.length) byId("roofline").append(drawRoofline(index.roofs));
  const press = tabButtons(byId("pictures"), ["Control flow", "Roofline"].slice(0, index.roofs.length ? 2 : 1), (at) => {
    press(at);
    byId("graph").hidden = byId("extent").hidden = at !== 0;
    byId("roofline").hidden = at === 0;
  });
  press(0);
}

const [table, view] = [new RegionTable(), new FunctionView()];

/**
 * Opens the function that `target` names. Returns what to say if the program has no such code.
 * @param {string} target
 */
function openTarget(target) {
  const [id, part = ""] = target.split(":");
  const ids = index.names.map((names) => names[0]);
  const fn = ids.indexOf(id);
  const namesake = ids.findIndex((it) => it.slice(0, NAME_DIGITS) === id.slice(0, NAME_DIGITS));
  view.open([fn, namesake, view.fn, table.rows[0]?.[0]].find((it) => it >= 0) ?? 0);
  const blocks = fn < 0 ? [] : view.blocksOf(part);
  view.showBlocks(target, blocks);
  const name = index.names[view.fn][1];
  if (fn >= 0) return part && !blocks.length ? `The link names ${part}, but ${name} has no such block or loop.` : "";
  return namesake >= 0 ? `${name} has changed since this link was made, so the link's block numbers no longer hold.`
    : `The link names the function ${id}, which is not in this build of ${index.title}.`;
}

function follow() {
  const address = readAddress();
  table.show(address);
  // The first view gets a target of its own, so that Back returns to it whatever the filter then finds.
  if (!address.target) return go({ target: index.names[table.rows[0]?.[0] ?? 0][0] }, false);
  byId("message").textContent = openTarget(address.target);
  table.mark(address.target);
  const shown = `${index.names[view.fn][0]}:${view.shown.block?.[0]}`;
  mark(byId("roofline"), ".point", (point) => point.dataset.target === shown);
}

showHeader();
showPictures();
/** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".splitter")).forEach(makeSplitter);
window.onhashchange = follow;
follow();
