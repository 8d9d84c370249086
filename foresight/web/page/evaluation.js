import { h, note, table, unique } from "./dom.js";
import { api } from "./state.js";

export async function evaluation({ run }) {
  const { results } = await api("results", { run: run.name });
  const shown = results.filter(({ metric }) => metric !== "cut_off" && !metric.startsWith("outcome."));
  const blocks = Map.groupBy(shown, ({ game, matchup }) => `${game}: ${matchup}`);
  if (!blocks.size) return note("Nothing has been evaluated yet. Run `foresight eval`.");
  const stale = shown.some(({ checkpoint }) => checkpoint.endsWith(" (stale)"))
    ? " A stale checkpoint has been trained on since: run `foresight eval` again." : "";
  return h("div", {}, note(`Means over held-out games, with 95% intervals.${stale}`),
    [...blocks].map(([title, its]) => h("section", {}, h("h2", {}, title), its[0].other ? heatMap(its) : figures(its))));
}

const figure = (result) => result && [
  h("span", { class: "mean" }, result.mean.toFixed(2)),
  result.low != null && h("small", {}, ` [${result.low.toFixed(2)}, ${result.high.toFixed(2)}]`)];

function figures(results) {
  const metrics = unique(results.map((result) => result.metric));
  return table(["Checkpoint", ...metrics.map((metric) => metric.replaceAll("_", " "))],
    [...Map.groupBy(results, (result) => result.checkpoint)].map(([name, its]) =>
      [h("strong", {}, name), ...metrics.map((metric) => figure(its.find((result) => result.metric === metric)))]));
}

function heatMap(results) {
  const names = unique(results.map((result) => result.checkpoint));
  const means = results.map((result) => result.mean);
  const [low, high] = [Math.min(...means), Math.max(...means)];
  const cell = (player, other) => {
    const found = results.find((result) => result.checkpoint === player && result.other === other);
    const heat = found ? 8 + (50 * (found.mean - low)) / (high - low || 1) : 0;
    return h("td", { class: "heat", style: { "--heat": `${heat}%` } }, figure(found));
  };
  return table(["Reward of", ...names.map((name) => `with ${name}`)],
    names.map((player) => [h("strong", {}, player), ...names.map((other) => cell(player, other))]));
}
