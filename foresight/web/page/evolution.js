// A search of `foresight evolve`: its fitness by generation, its family tree, and how each child differs.

import { chart } from "./charts.js";
import { h, note, problem, put, select, short, table, within } from "./dom.js";
import { api, go, remember } from "./state.js";

export const searchesOf = (run) => run?.stages.filter((stage) => stage.kind === "evolve") ?? [];

export async function evolution({ run, here }) {
  const names = searchesOf(run).map((stage) => stage.name);
  const stage = names.includes(here.stage) ? here.stage : names[0];
  const { search, control, figures } = await api("evolution", { stage });
  const menu = names.length > 1 && select("Search", "search", names.map((its) => [its, within(run.name, its)]), stage, (its) => go({ stage: its, program: null }));
  if (!search.length) return h("div", {}, menu, note("No generation has been scored yet."));
  const detail = h("section", { id: "program", class: "stack", "aria-live": "polite" });
  const family = tree(search, (program) => {
    remember({ program: program.id });
    choose(program);
  });
  function choose(program) {
    for (const node of family.querySelectorAll("[data-of]")) {
      node.setAttribute("aria-pressed", node.dataset.of === program.id);
      node.classList.toggle("parent", program.parents.includes(node.dataset.of));
    }
    put(detail, about(program));
  }
  const ran = search.filter((program) => program.fitness != null).toSorted((a, b) => b.fitness - a.fitness);
  const best = (kind, its) => (its ? `The best ${kind} is ${its.id}, with fitness ${short(its.fitness)}. ` : `No ${kind} has run. `);
  choose(search.find((program) => program.id === here.program) ?? ran[0]);
  return h("div", { class: "stack" }, menu,
    h("p", { class: "answer" }, best("child", ran.find((its) => its.generation)), best("seed", ran.find((its) => !its.generation))),
    chart("fitness", "generation", lines(search, control)),
    figures.length > 0 && table(["Program", "Fitness", "On"], figures.map((row) => [h("td", { class: "prose" }, row.program), row.text ?? row.failure, row.task])),
    h("h2", {}, "Family tree"), note("Each generation has its fittest first. Choose a program to read it. Its parents are outlined."),
    family, detail);
}

function lines(search, control) {
  const generations = [...new Set(search.map((program) => program.generation))];
  const fitnesses = (programs, wanted) => programs.filter((its) => its.fitness != null && wanted(its.generation)).map((its) => its.fitness);
  const best = (programs) => generations.map((at) => [at, Math.max(...fitnesses(programs, (its) => its <= at))]);
  const means = generations.map((at) => [at, fitnesses(search, (its) => its === at)]).filter(([, all]) => all.length)
    .map(([at, all]) => [at, all.reduce((sum, one) => sum + one) / all.length]);
  return [["best so far", best(search)], ["mean of those that ran", means], ...(control.length ? [["the control's best so far", best(control)]] : [])]
    .map(([name, points], index) => ({ name, points, index }));
}

function tree(programs, choose) {
  const generations = Map.groupBy(programs.toSorted((a, b) => a.generation - b.generation || (b.fitness ?? -1e300) - (a.fitness ?? -1e300)), (its) => its.generation);
  const node = (program) => h("button", { id: `program-${program.id}`, "data-of": program.id, class: `quiet ${program.fitness == null ? "note" : ""}`, onclick: () => choose(program) },
    `${program.id}: ${program.fitness == null ? "failed" : short(program.fitness)}`);
  return h("div", { class: "card tree" }, [...generations].map(([number, its]) => [h("h3", {}, number ? `Generation ${number}` : "Seeds"), h("div", { class: "bar" }, its.map(node))]));
}

function about({ id, code, fitness, failure, differences }) {
  const line = (text) => h("div", { class: { "+": "good", "-": "bad" }[text[0]] }, text);
  return [
    h("h2", {}, `Program ${id}${fitness == null ? "" : `, with fitness ${short(fitness)}`}`), failure && problem(failure),
    h("pre", { class: "card" }, code),
    Object.entries(differences).map(([parent, changes]) => [h("strong", {}, `How it differs from ${parent}`), h("pre", { class: "card" }, changes.map(line))]),
  ];
}
