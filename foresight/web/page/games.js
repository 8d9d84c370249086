import { h, note, problem, select, signed, table, tone, within, words } from "./dom.js";
import { api, go, link } from "./state.js";

export async function games({ run, here }) {
  const { stage, outcome, role, result, iteration, text } = here;
  const offset = Number(here.offset ?? 0);
  const found = await api("games", { run: run.name, stage, outcome, role, result, iteration, text, offset });
  // A filter that is set always shows, even if this stage has no such value.
  const filter = (label, key, options) => {
    const absent = here[key] && !options.some(([value]) => String(value) === here[key]) ? [[here[key], `${words(here[key])} (none here)`]] : [];
    return select(label, key, [["", "any"], ...options, ...absent], here[key], (value) => go({ [key]: value, offset: null }));
  };
  const plain = (values) => values.map((value) => [value, words(value)]);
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
    found.problems.map(problem),
    h("div", { class: "bar spread" }, note(count),
      h("span", { class: "links" }, turn("Previous", Math.max(0, offset - found.page), !offset),
        turn("Next", offset + found.page, offset + found.page >= found.total))),
    found.total > 0 && table(["Game", "Stage", "Outcome", "Rewards", "Opening"], found.games.map((game) => [
      h("a", { class: "game", href: link({ ...here, run: run.name, of: game.stage, id: game.id }) }, game.id),
      within(run.name, game.stage),
      words(game.outcome),
      Object.entries(game.rewards).map(([seat, reward]) => h("span", { class: `amount ${tone(reward)}`, title: seat }, signed(reward))),
      h("td", { class: "opening" }, game.opening),
    ])));
}
