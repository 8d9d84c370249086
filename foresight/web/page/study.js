import { chart, forest } from "./charts.js";
import { h, note, words } from "./dom.js";
import { api } from "./state.js";

export async function study({ run }) {
  const { results, seeds, arms, budget, panels } = await api("study", { run: run.name });
  const names = Object.keys(arms);
  const plot = ([metric, its]) => {
    const differences = !(metric in arms[names[0]][0]);
    const rows = its.map((row) => ({ ...row, label: row.arm, values: differences ? [] : arms[row.arm].map((seed) => seed[metric]) }));
    return forest(words(metric), [["", rows]], { differences });
  };
  const lines = (bands) => Object.entries(bands).map(([name, points]) => ({ name, index: names.indexOf(name), points }));
  return h("div", {},
    note(`${run.study}: means over the seeds ${seeds.join(", ")}, with 95% t intervals. A small dot is one seed. Differences are paired by seed.`),
    h("div", { class: "grid wide" }, Object.entries(panels).map(([title, bands]) => chart(title, budget, lines(bands)))),
    h("div", { class: "grid wide" }, [...Map.groupBy(results, (result) => result.metric)].map(plot)));
}
