// Draws each region's arithmetic rate against its arithmetic for each byte, under each machine's limits.
"use strict";
/* global index, compact, percent, svg, go */
/* exported drawRoofline */

const PLOT = { left: 46, right: 300, top: 26, bottom: 250 };

/**
 * A logarithmic axis over whole powers of ten.
 * @param {number[]} values
 * @param {number} from The pixel of the lowest.
 * @param {number} to
 */
function logAxis(values, from, to) {
  const powers = values.map(Math.log10);
  const [low, high] = [Math.floor(Math.min(...powers) - 0.1), Math.ceil(Math.max(...powers) + 0.1)];
  const ticks = Array.from({ length: high - low + 1 }, (_, n) => 10 ** (low + n));
  /** @param {number} value */
  const at = (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low);
  return { ticks, at, least: 10 ** low };
}

/** @param {number} tick A power of ten. */
const tickLabel = (tick) => (tick > 0.005 && tick < 500 ? compact(tick) : tick.toExponential(0).replace("+", ""));

/** @param {Roof[]} roofs At least one. */
function drawRoofline(roofs) {
  const { left, right, top, bottom } = PLOT;
  const x = logAxis(roofs.flatMap((it) => [it.peak / it.bandwidth, ...it.points.map((point) => point[2])]), left, right);
  const y = logAxis(roofs.flatMap((it) => [it.peak, ...it.points.map((point) => point[3])]), bottom, top);
  const grid = [
    ...x.ticks.flatMap((tick) => [svg("path", { class: "grid", d: `M${x.at(tick)},${top}V${bottom}` }),
      svg("text", { x: x.at(tick), y: bottom + 14, "text-anchor": "middle" }, tickLabel(tick))]),
    ...y.ticks.flatMap((tick) => [svg("path", { class: "grid", d: `M${left},${y.at(tick)}H${right}` }),
      svg("text", { x: left - 4, y: y.at(tick) + 4, "text-anchor": "end" }, tickLabel(tick))]),
    svg("text", { x: (left + right) / 2, y: bottom + 30, "text-anchor": "middle" }, "operations for each byte of DRAM traffic"),
    svg("text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, "operations a nanosecond"),
  ];
  const machines = roofs.map(({ name, peak, bandwidth, points }, machine) => {
    const start = Math.max(x.least, y.least / bandwidth);
    const roof = `M${x.at(start)},${y.at(start * bandwidth)}L${x.at(peak / bandwidth)},${y.at(peak)}H${right}`;
    const dots = points.map(([fn, block, perByte, perNs, heat]) => {
      const [id, functionName] = index.names[fn];
      const label = `${functionName}, block ${block}, on ${name}: ${percent(heat)} of the CPU's time, `
        + `${compact(perByte)} operations a byte, ${compact(perNs)} a nanosecond`;
      const radius = 3 + 7 * Math.sqrt(heat / (index.total || 1));
      const dot = svg("circle", { class: "point", cx: x.at(perByte), cy: y.at(perNs), r: radius, tabindex: 0 }, svg("title", {}, label));
      const choose = () => go({ target: `${id}:${block}` }, true);
      dot.dataset.target = `${id}:${block}`;
      dot.addEventListener("click", choose);
      dot.addEventListener("keydown", (event) => event.key === "Enter" && choose());
      return dot;
    });
    const key = svg("text", { class: "key", x: left + 130 * machine, y: 14 }, `● ${name}`);
    return svg("g", { class: `machine${machine}` }, key, svg("path", { class: "roof", d: roof }), ...dots);
  });
  return svg("svg", { viewBox: `0 0 ${right + 16} ${bottom + 38}`, role: "img", "aria-label": "Roofline" }, ...grid, ...machines);
}
