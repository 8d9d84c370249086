import { h, table, within } from "./dom.js";
import { link } from "./state.js";

export function stages({ run }) {
  return table(["Stage", "State", "Look at", "Settings"], run.stages.map((stage) => [
    h("strong", {}, within(run.name, stage.name)),
    h("span", { class: `badge ${stage.state.replace(" ", "-")}` }, stage.state),
    h("span", { class: "links" },
      stage.curves && h("a", { href: link({ run: run.name, tab: "curves", show: JSON.stringify([stage.name]) }) }, "curves"),
      stage.games && h("a", { href: link({ run: run.name, tab: "games", stage: stage.name }) }, "games")),
    stage.problem ?? settings(stage.settings),
  ]));
}

function settings(values) {
  const entries = Object.entries(values);
  return entries.length > 0 && h("details", {}, h("summary", {}, `${entries.length} settings`),
    h("dl", {}, entries.map(([key, value]) => [h("dt", {}, key), h("dd", {}, JSON.stringify(value))])));
}
