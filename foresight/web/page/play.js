import { colour, h, note, select, signed } from "./dom.js";
import { api, complain } from "./state.js";

let current = null; // kept while the person looks at other tabs

export async function play() {
  const offer = await api("play");
  const table = h("div", { class: "table" });
  let role = current?.role ?? offer.roles[0];

  async function send(path, values) {
    table.inert = true;
    try {
      current = await api(`play/${path}`, values, "POST");
      table.replaceChildren(...seat(current, (text) => send("move", { game: current.game, text })));
      complain(null);
    } catch (error) {
      complain(error);
    }
    table.inert = false;
    (table.querySelector("input, button") ?? document.getElementById("deal"))?.focus();
  }

  if (current) table.append(...seat(current, (text) => send("move", { game: current.game, text })));
  return h("div", {},
    h("div", { class: "bar" }, select("Your seat", "role", offer.roles.map((its) => [its, its]), role, (its) => (role = its)),
      h("button", { id: "deal", onclick: () => send("start", { role }) }, "New game"), note(`${offer.task}, with ${offer.opponent} in the other seats.`)),
    table);
}

function seat({ role, past, news, options, outcome, reward }, say) {
  const talk = h("ol", { class: "talk", "aria-live": "polite" },
    past.map(({ observation, text }) => [
      h("li", { class: "seen" }, observation),
      h("li", { class: "said right", style: { "--colour": colour(0) } }, h("div", { class: "who" }, `You, the ${role}`), h("div", { class: "words" }, text))]),
    news !== "" && h("li", { class: "seen" }, news),
    outcome && h("li", { class: "ending" }, `${outcome.replaceAll("_", " ")}: your reward is ${signed(reward)}`));
  if (outcome) return [talk, note("The game is saved, in the stage `play`.")];
  const input = h("input", { id: "line", "aria-label": "Your move", required: true, maxlength: 2000, autocomplete: "off", class: "grow" });
  const onsubmit = (event) => {
    event.preventDefault();
    say(input.value);
  };
  return [talk, h("form", { class: "bar", onsubmit }, input, h("button", {}, "Say")),
    h("div", { class: "bar" }, options.length <= 24 && options.map((option) => h("button", { class: "quiet", onclick: () => say(option) }, option)))];
}
