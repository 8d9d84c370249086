import { h, note, select, signed, table, within } from "./dom.js";
import { api, go, link } from "./state.js";

export async function games({ run, here }) {
  const { stage, outcome, role, result, iteration, text } = here;
  const offset = Number(here.offset ?? 0);
  const found = await api("games", { run: run.name, stage, outcome, role, result, iteration, text, offset });
  const filter = (label, key, options) =>
    select(label, key, [["", "any"], ...options], here[key], (value) => go({ [key]: value, offset: null }));
  const plain = (values) => values.map((value) => [value, String(value).replaceAll("_", " ")]);
  const search = h("input", { type: "search", id: "text", value: text, placeholder: "Words that were said",
    onchange: () => go({ text: search.value, offset: null }) });
  const turn = (label, to, disabled) => h("button", { id: label, class: "quiet", disabled, onclick: () => go({ offset: to || null }) }, label);
  const count = found.total ? `${offset + 1} to ${offset + found.games.length} of ${found.total.toLocaleString("en")} games` : "No game matches.";

  return h("div", {},
    h("div", { class: "bar" },
      filter("Stage", "stage", run.stages.filter((its) => its.games).map((its) => [its.name, within(run.name, its.name)])),
      filter("Outcome", "outcome", plain(found.outcomes)),
      filter("Role", "role", plain(found.roles)),
      filter("Its reward", "result", [["gained", "above 0"], ["lost", "0 or less"]]),
      filter("Iteration or step", "iteration", plain(found.iterations)),
      h("label", { class: "field grow" }, h("span", {}, "Text"), search)),
    h("div", { class: "bar spread" }, note(count),
      h("span", { class: "links" }, turn("Previous", Math.max(0, offset - found.page), !offset),
        turn("Next", offset + found.page, offset + found.page >= found.total))),
    found.total > 0 && table(["Game", "Stage", "Outcome", "Rewards", "Opening"], found.games.map((game) => [
      h("a", { class: "game", href: link({ ...here, run: run.name, game: game.number }) }, game.id),
      within(run.name, game.stage),
      game.outcome.replaceAll("_", " "),
      Object.entries(game.rewards).map(([seat, reward]) => h("span", { class: `amount ${tone(reward)}`, title: seat }, signed(reward))),
      h("td", { class: "opening" }, game.opening),
    ])));
}

export const tone = (value) => (value > 0 ? "good" : value < 0 ? "bad" : "");
