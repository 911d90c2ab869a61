// Lays out and draws the control-flow graph.
"use strict";
/* global svg, shade */
/* exported drawGraph */

/**
 * @typedef {object} GraphNode
 * @property {number} number
 * @property {number[]} successors
 * @property {number} depth How many loops hold it.
 * @property {number} heat
 * @property {string} classes
 *
 * @typedef {object} Slot A place in a layer, for a node or for an edge that passes through.
 * @property {number} layer
 * @property {number} x
 * @property {number} width
 * @property {Slot[]} above
 */

/** A larger graph is cut down to the chosen node's surroundings, by each node's hottest neighbours. */
const [MAX_NODES, MAX_NEIGHBOURS] = [60, 6];
const [NODE_WIDTH, NODE_HEIGHT, LAYER_HEIGHT] = [46, 22, 50];

/**
 * The nodes around `centre` in reverse postorder, in which only back edges point backwards.
 * @param {GraphNode[]} all
 * @param {number} centre
 */
function neighbourhood(all, centre) {
  const neighbours = new Map(all.map((node) => [node.number, [...node.successors]]));
  for (const node of all) for (const to of node.successors) neighbours.get(to)?.push(node.number);
  const near = new Set(all.length <= MAX_NODES ? neighbours.keys() : [centre]);
  const heats = new Map(all.map((node) => [node.number, node.heat]));
  for (const number of near) {
    const hottest = (neighbours.get(number) ?? []).sort((a, b) => (heats.get(b) ?? 0) - (heats.get(a) ?? 0));
    for (const next of hottest.slice(0, MAX_NEIGHBOURS)) if (near.size < MAX_NODES) near.add(next);
  }
  const waiting = new Map(all.filter((it) => near.has(it.number)).map((it) => [it.number, it]));
  /** @type {GraphNode[]} */
  const order = [];
  /** @param {number} number */
  const visit = (number) => {
    const node = waiting.get(number);
    if (!node || !waiting.delete(number)) return;
    [...node.successors].reverse().forEach(visit);
    order.unshift(node);
  };
  [...waiting.keys()].forEach(visit);
  return order;
}

/**
 * Puts each node below its predecessors, and routes each edge through the layers between its ends.
 * @param {GraphNode[]} nodes In reverse postorder.
 */
function layOut(nodes) {
  const position = new Map(nodes.map((node, at) => [node.number, at]));
  const edges = nodes.flatMap((node, from) =>
    [...new Set(node.successors)].flatMap((to) => position.get(to) ?? []).map((to) => [from, to]));
  /** @type {Slot[]} */
  const slots = nodes.map(() => ({ layer: 0, x: 0, width: NODE_WIDTH + 18, above: [] }));
  for (const [from, to] of edges) {
    if (from < to) slots[to].layer = Math.max(slots[to].layer, slots[from].layer + 1);
  }
  const routes = edges.map(([from, to]) => {
    const [top, bottom] = [slots[Math.min(from, to)], slots[Math.max(from, to)]];
    const route = [top];
    for (let layer = top.layer + 1; layer < bottom.layer; layer++) {
      route.push({ layer, x: 0, width: 10, above: route.slice(-1) });
    }
    slots.push(...route.slice(1));
    if (from < to) bottom.above.push(route[route.length - 1]);
    return { back: from >= to, route: [...route, bottom] };
  });
  /** @param {Slot[]} some */
  const mean = (some) => some.reduce((sum, it) => sum + it.x, 0) / Math.max(some.length, 1);
  for (let layer = 0; slots.some((it) => it.layer === layer); layer++) {
    const row = slots.filter((it) => it.layer === layer);
    for (const slot of row) slot.x = mean(slot.above);
    const wanted = mean(row.sort((a, b) => a.x - b.x));
    let free = -Infinity;
    for (const slot of row) {
      slot.x = Math.max(slot.x, free + slot.width / 2);
      free = slot.x + slot.width / 2;
    }
    const drift = mean(row) - wanted;
    for (const slot of row) slot.x -= drift;
  }
  return { slots, routes };
}

/**
 * @param {Slot[]} route From top to bottom.
 * @param {boolean} back
 */
function edgePath(route, back) {
  const [first, last] = [route[0], route[route.length - 1]];
  if (first === last) {
    return `M${first.x + NODE_WIDTH / 2},${first.layer * LAYER_HEIGHT + 6} c20,8 20,-20 1,-12`;
  }
  const points = route.flatMap((slot) => {
    const x = slot.x + (back && (slot === first || slot === last) ? 14 : 0);
    return [-1, 1].map((side) => [x, slot.layer * LAYER_HEIGHT + (side * NODE_HEIGHT) / 2]);
  }).slice(1, -1);
  if (back) points.reverse();
  return points.map(([x, y], at) => {
    if (at === 0) return `M${x},${y}`;
    const [fromX, fromY] = points[at - 1];
    return `C${fromX},${(fromY + y) / 2} ${x},${(fromY + y) / 2} ${x},${y}`;
  }).join("");
}

/**
 * @param {GraphNode[]} all At least one.
 * @param {number} centre
 * @param {(number: number) => void} choose
 */
function drawGraph(all, centre, choose) {
  const nodes = neighbourhood(all, centre);
  const { slots, routes } = layOut(nodes);
  const left = Math.min(...slots.map((it) => it.x)) - NODE_WIDTH;
  const width = Math.max(...slots.map((it) => it.x)) + NODE_WIDTH - left;
  const height = (Math.max(...slots.map((it) => it.layer)) + 1) * LAYER_HEIGHT + 10;
  /**
   * @param {number} at
   * @param {number} margin
   */
  const box = (at, margin) => ({
    x: slots[at].x - NODE_WIDTH / 2 - margin,
    y: slots[at].layer * LAYER_HEIGHT - NODE_HEIGHT / 2 - margin,
    width: NODE_WIDTH + 2 * margin,
    height: NODE_HEIGHT + 2 * margin,
    rx: 5 + margin / 2,
  });
  // One translucent layer for each depth, so that inner loops are darker.
  const loops = [1, 2, 3, 4].map((depth) => svg("g", { class: "loop" },
    ...nodes.flatMap((node, at) => (node.depth >= depth ? svg("rect", box(at, 21 - 4 * depth)) : []))));
  const boxes = nodes.map((node, at) => {
    const label = svg("text", { x: slots[at].x, y: slots[at].layer * LAYER_HEIGHT }, `${node.number}`);
    const made = svg("g", { class: `node ${node.classes}` }, svg("rect", box(at, 0)), label);
    shade(made, node.heat).addEventListener("click", () => choose(node.number));
    return made;
  });
  const arrow = svg("marker",
    { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" },
    svg("path", { d: "M0,0L6,3L0,6z" }));
  const edges = routes.map(({ route, back }) =>
    svg("path", { class: back ? "edge back" : "edge", d: edgePath(route, back) }));
  const frame = { width, height, viewBox: `${left} -30 ${width} ${height}` };
  return { picture: svg("svg", frame, arrow, ...loops, ...edges, ...boxes), shown: nodes.length };
}
