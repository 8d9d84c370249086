import { badge, h, short, table, within, words } from "./dom.js";
import { api, link } from "./state.js";

export async function stages({ run }) {
  const health = await api("health", { run: run.name });
  return table(["Stage", "State", "Look at", "How it went"], run.stages.map((stage) => [
    h("strong", {}, within(run.name, stage.name)),
    badge(stage.state),
    h("span", { class: "links" },
      stage.curves && h("a", { id: `curves-${stage.name}`, href: link({ run: run.name, tab: "curves", show: JSON.stringify([stage.name]) }) }, "curves"),
      stage.games && h("a", { id: `games-${stage.name}`, href: link({ run: run.name, tab: "games", stage: stage.name }) }, "games")),
    h("td", { class: "prose" }, report(stage.problem ? stage : (health[stage.name] ?? {})), settings(stage)),
  ]));
}

function report({ problem, verdict, steps, diagnostics = {} }) {
  const figures = Object.entries(diagnostics).map(([name, value]) =>
    (name.endsWith("_share") ? `${words(name.replace("_share", ""))} ${Math.round(100 * value)}%` : `${words(name)} ${short(value)}`));
  return [
    problem && h("p", { class: "bad" }, problem),
    verdict && h("p", {}, badge(verdict.finding), " ", verdict.text),
    steps > 0 && h("p", { class: "note" }, [`${steps} step${steps > 1 ? "s" : ""}`, ...figures].join(" · ")),
  ];
}

function settings({ name, settings: values }) {
  const entries = Object.entries(values);
  return entries.length > 0 && h("details", { id: `settings-${name}` }, h("summary", { id: `summary-${name}` }, `${entries.length} settings`),
    h("dl", {}, entries.map(([key, value]) => [h("dt", {}, key), h("dd", {}, JSON.stringify(value))])));
}
