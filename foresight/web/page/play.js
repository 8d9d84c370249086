import { colour, h, note, put, select, signed, words } from "./dom.js";
import { api, complain, link } from "./state.js";

export async function play() {
  const offer = await api("play");
  const table = h("div", { class: "table" });
  const key = sessionStorage.getItem("table"); // the server keeps the game, through reloads and looks at other tabs
  let current = key && await api("play/state", { game: key }).catch((error) => ({ gone: error.message }));
  let role = current?.role ?? offer.roles[0];

  function draw() {
    put(table, current && (current.gone ? note(current.gone) : seat(current, offer.run, (text) => send("move", { game: current.game, turn: current.past.length, text }))));
  }
  async function send(path, values) {
    table.inert = true;
    try {
      current = await api(`play/${path}`, values, "POST");
      sessionStorage.setItem("table", current.game);
      draw();
      complain(null);
    } catch (error) {
      complain(error);
    }
    table.inert = false;
    (table.querySelector("input, button") ?? table.querySelector("a"))?.focus();
  }

  draw();
  return h("div", {},
    h("div", { class: "bar" }, select("Your seat", "role", offer.roles.map((its) => [its, its]), role, (its) => (role = its)),
      h("button", { id: "deal", onclick: () => send("start", { role }) }, "New game"), note(offer.task)),
    table);
}

function seat({ role, players, past, news, options, forfeit, outcome, reward, stage, id }, run, say) {
  const said = (text) => h("li", { class: "said right", style: { "--colour": colour(0) } },
    h("div", { class: "who" }, `You, the ${role}`), h("div", { class: "words" }, text));
  const ending = forfeit ? `${forfeit.role === role ? "You" : `The ${forfeit.role}`} forfeited: ${forfeit.why}` : words(outcome);
  const talk = h("ol", { class: "talk", "aria-live": "polite" },
    h("li", { id: "players", class: "note" }, Object.entries(players).map(([its, player]) => `${its}: ${its === role ? "you" : player}`).join(" · ")),
    past.map(({ observation, text }) => [h("li", { class: "seen" }, observation), said(text)]),
    news !== "" && h("li", { class: "seen" }, news),
    outcome && h("li", { class: "ending" }, `${ending}. Your reward is ${signed(reward)}.`));
  if (outcome) return [talk, h("p", {}, h("a", { href: link({ run, tab: "games", of: stage, id }) }, "Show the whole game"))];
  const input = h("input", { id: "line", "aria-label": "Your move", required: true, maxlength: 2000, autocomplete: "off", class: "grow" });
  const onsubmit = (event) => {
    event.preventDefault();
    say(input.value);
  };
  return [talk, h("form", { class: "bar", onsubmit }, input, h("button", {}, "Say")),
    h("div", { class: "bar" }, options.length <= 24 && options.map((option) => h("button", { class: "quiet", onclick: () => say(option) }, option)))];
}
