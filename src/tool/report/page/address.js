// Keeps the view in the page's address, so that links and the Back button restore it.
"use strict";
/* exported readAddress, go */

/**
 * `#TARGET?tab=loops&filter=…`. A target is `ID` for a function, `ID:N` for a block, `ID:loopN` for a loop.
 * @typedef {{target: string, tab: string, filter: string, sort: string, order: string}} View
 */

/** @returns {View} */
function readAddress() {
  const [target, query] = location.hash.slice(1).split("?");
  return { tab: "", filter: "", sort: "", order: "", ...Object.fromEntries(new URLSearchParams(query)), target };
}

/**
 * Changes the view, and tells the page.
 * @param {Partial<View>} change
 * @param {boolean} isStep Whether Back returns to the view before.
 */
function go(change, isStep) {
  const { target, ...rest } = { ...readAddress(), ...change };
  const query = `${new URLSearchParams(Object.entries(rest).filter(([, value]) => value))}`;
  const hash = `#${target}${query && "?"}${query}`;
  if (hash !== location.hash) history[isStep ? "pushState" : "replaceState"](null, "", hash);
  dispatchEvent(new Event("hashchange"));
}
