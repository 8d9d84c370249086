// A study: who won, its tables, the state of its cells, and then each seed's figures and curves.

import { chart, forest } from "./charts.js";
import { badge, figure, h, note, problem, table, unique, words } from "./dom.js";
import { api } from "./state.js";

export async function study({ run }) {
  const { verdict, caption, tables, plots, cells, budget, panels, problems } = await api("study", { run: run.name });
  const arms = unique([...cells.map((cell) => cell.arm), ...Object.values(panels).flatMap(Object.keys)]);
  const lines = (bands) => Object.entries(bands).map(([name, points]) => ({ name, index: arms.indexOf(name), points }));
  const unfinished = cells.filter((cell) => cell.state !== "done");
  return h("div", {},
    verdict.map((sentence) => h("p", { class: "answer" }, sentence)), problems.map(problem),
    unfinished.length > 0 && h("section", { id: "cells" }, h("h2", {}, `${unfinished.length} of ${cells.length} cells are not done`), states(cells)),
    tables.map(results), note(`${run.study}. ${caption}`),
    h("div", { class: "grid wide" }, Object.entries(panels).map(([title, bands]) => chart(title, budget, lines(bands)))),
    plots.length > 0 && h("details", { id: "seeds" }, h("summary", { id: "seeds-title" }, "Each figure as a plot, with a small dot for each seed"),
      h("div", { class: "grid wide" }, plots.map(({ title, rows }) => forest(words(title), [["", rows]], { differences: Boolean(rows[0].less) })))));
}

function results({ title, columns, groups }) {
  const entry = (row) => row && (row.mean == null ? badge(row.state) : [figure(row), row.best && [" ", badge("best")]]);
  return h("section", { class: "results" }, h("h2", {}, title), Object.entries(groups).map(([group, arms]) => [
    group !== "" && h("h3", {}, group),
    table(["Arm", ...columns.map(words)], Object.entries(arms).map(([arm, its]) => [h("strong", {}, arm), ...columns.map((column) => entry(its[column]))]))]));
}

function states(cells) {
  const tasks = unique(cells.map((cell) => cell.task));
  const tally = (seeds) => [...Map.groupBy(seeds, (cell) => cell.state)].map(([state, its]) => [`${its.length} `, badge(state), " "]);
  return [
    cells.filter((cell) => cell.problem).map((cell) => problem(`${cell.model} on ${cell.task}, ${cell.arm}, seed ${cell.seed}: ${cell.problem}`)),
    table(["Seeds of", ...tasks], [...Map.groupBy(cells, (cell) => `${cell.model}: ${cell.arm}`)].map(([name, its]) =>
      [h("strong", {}, name), ...tasks.map((task) => tally(its.filter((cell) => cell.task === task)))]))];
}
