// The JSON that pimtool writes into the page, and how its numbers are shown.
"use strict";
/* global byId */
/* exported index, readDetail, whole, compact, percent, HEAT_STEPS, shade */

/**
 * @typedef {[fn: number, block: number, files: number[], line: number, size: number, count: number,
 *   heat: number, onPim: number, regions: number, more: (number | string | null)[], name: string | null]} Row
 * @typedef {"functions" | "loops" | "blocks"} Tab
 * @typedef {[fn: number, block: number, perByte: number, perNs: number, heat: number]} Point
 * @typedef {{name: string, peak: number, bandwidth: number, points: Point[]}} Roof
 * @typedef {object} Overview
 * @property {string} title
 * @property {string[]} settings
 * @property {[role: string, path: string][]} inputs
 * @property {string[]} warnings
 * @property {[label: string, value: string][]} headlines
 * @property {string | null} unit What heat is measured in, if there is a profile.
 * @property {string} heading The title of the heat's column.
 * @property {number} total The heat of the whole program.
 * @property {boolean} counted
 * @property {boolean} decided
 * @property {{title: string, help: string}[]} columns The columns of a row's `more`.
 * @property {Roof[]} roofs
 * @property {[id: string, name: string, fullName: string, symbol: string][]} names For each function.
 * @property {[path: string, shortPath: string][]} files
 * @typedef {Overview & Record<Tab, Row[]>} Index
 *
 * @typedef {[number: number | null, successors: number[], loop: number | null, outerLoop: number | null,
 *   depth: number, count: number, heat: number, side: string | null, size: number]} Block
 * @typedef {[number: number, heat: number | null]} SourceLine A line with no code has no heat.
 * @typedef {{path: string, name: string, problem: string | null, lines: SourceLine[], text: string}} Excerpt
 * @typedef {object} Detail
 * @property {Block[]} blocks
 * @property {Excerpt[]} files
 * @property {number[]} code For each instruction: its address, how many frames it is inlined through, and each
 *   frame's file and line, innermost first.
 * @property {string} assembly
 */

/** @type {Index} */
const index = JSON.parse(byId("index").textContent ?? "");

/**
 * @param {number} fn
 * @returns {Detail}
 */
const readDetail = (fn) => JSON.parse(byId(`f${fn}`).textContent ?? "");

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
/** @param {number} heat */
const percent = (heat) => `${((100 * heat) / (index.total || 1)).toFixed(1)}%`;

/** The percentages of the whole program at which the shading gets darker. */
const HEAT_STEPS = [0.1, 1, 5, 20];

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} item
 * @param {number} heat
 */
function shade(item, heat) {
  item.dataset.heat = `${HEAT_STEPS.filter((step) => heat > 0 && 100 * heat >= step * index.total).length}`;
  return item;
}
