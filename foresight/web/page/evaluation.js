import { forest } from "./charts.js";
import { figure, h, note, problem, table, unique, words } from "./dom.js";
import { api } from "./state.js";

const COMPANY = {
  strangers: "With strangers, who took no part in training",
  "partners from training": "With partners from training",
  "self-play": "In self-play",
};

export async function evaluation({ run }) {
  const { results, comparisons, problems } = await api("results", { run: run.name });
  const shown = results.filter(({ metric }) => metric !== "cut_off" && !metric.startsWith("outcome."))
    .toSorted((a, b) => (a.matchup === "cross-play") - (b.matchup === "cross-play"));
  const blocks = Map.groupBy(shown, ({ game, matchup }) => `${game}: ${matchup}`);
  if (!blocks.size) return h("div", {}, problems.map(problem), note("Nothing has been evaluated yet. Run `foresight eval`."));
  const stale = shown.some(({ checkpoint }) => checkpoint.endsWith(" (stale)"))
    ? " A stale checkpoint has been trained on since: run `foresight eval` again." : "";
  return h("div", {}, problems.map(problem),
    comparisons.length ? comparisons.map(answer) : note("No checkpoint of RL has been evaluated on the same games as its SFT."),
    h("h2", {}, "All figures"), note(`Means over held-out games, with 95% intervals.${stale}`),
    [...blocks].map(([title, its]) => h("section", {}, h("h2", {}, title), its.some((result) => result.other) ? heatMap(its) : figures(its))));
}

function answer({ over, gains, sentences }) {
  const mixed = unique(gains.map((gain) => gain.game)).length > 1;
  const plot = ([company, title]) => {
    const rows = gains.filter((gain) => gain.company === company).map((gain) => ({ ...gain, label: gain.checkpoint }));
    const groups = Map.groupBy(rows, ({ game, matchup }) => (mixed ? `${game}: ${matchup}` : company === "self-play" ? "" : matchup));
    return rows.length > 0 && forest(title, [...groups], { differences: true });
  };
  return h("section", { class: "comparison" }, h("h2", {}, `Did it beat ${over}?`),
    sentences.map((sentence) => h("p", { class: "answer" }, sentence)),
    h("div", { class: "grid wide" }, Object.entries(COMPANY).map(plot)),
    note(`The reward, or a named measure, less that of ${over} on the same games. The paired 95% intervals cover the draw of games, and not of training seeds.`));
}

function figures(results) {
  const metrics = unique(results.map((result) => result.metric));
  return table(["Checkpoint", ...metrics.map(words)],
    [...Map.groupBy(results, (result) => result.checkpoint)].map(([name, its]) =>
      [h("strong", {}, name), ...metrics.map((metric) => figure(its.find((result) => result.metric === metric)))]));
}

function heatMap(all) {
  const results = all.filter((result) => result.other);
  const ratings = all.filter((result) => result.metric === "rating");
  const names = unique(results.map((result) => result.checkpoint));
  const means = results.map((result) => result.mean);
  const [low, high] = [Math.min(...means), Math.max(...means)];
  const cell = (player, other) => {
    const found = results.find((result) => result.checkpoint === player && result.other === other);
    const heat = found ? 8 + (50 * (found.mean - low)) / (high - low || 1) : 0;
    return h("td", { class: "heat", style: { "--heat": `${heat}%` } }, figure(found));
  };
  return table(["Reward of", ...names.map((name) => `with ${name}`), ...(ratings.length ? ["rating"] : [])],
    names.map((player) => [h("strong", {}, player), ...names.map((other) => cell(player, other)),
      ...(ratings.length ? [figure(ratings.find((result) => result.checkpoint === player))] : [])]));
}
