import { colour, h, note, select, signed, unique, within } from "./dom.js";
import { tone } from "./games.js";
import { api, link } from "./state.js";

const TURN_MS = 1200;

export async function replay({ run, here }) {
  const game = await api("game", { number: here.game });
  const roles = unique([...game.seats.map((seat) => seat.role), ...game.turns.map((turn) => turn.role)]);
  const state = { step: game.turns.length, seat: "", speed: 1, timer: null };
  const talk = h("ol", { class: "talk", "aria-live": "polite" });
  const toggle = h("button", { id: "toggle", onclick: () => (state.timer ? pause() : start()) });
  const position = h("input", { type: "range", id: "position", "aria-label": "Turn", min: 0, max: game.turns.length,
    oninput: () => seek(position.valueAsNumber) });
  const counter = h("span", { class: "note", id: "counter" });
  const facts = h("section", { class: "card facts" });

  function draw() {
    const over = state.step === game.turns.length;
    talk.replaceChildren(...game.turns.slice(0, state.step).flatMap((turn, i) => bubbles(game, i, roles, state.seat)));
    if (over) talk.append(h("li", { class: "ending" }, game.outcome.replaceAll("_", " ")));
    facts.replaceChildren(...about(game, roles, state.seat, over));
    toggle.textContent = state.timer ? "Pause" : "Play";
    position.value = state.step;
    counter.textContent = `turn ${state.step} of ${game.turns.length}`;
  }
  function pause() {
    state.timer = clearTimeout(state.timer);
    draw();
  }
  function seek(step) {
    state.step = Math.max(0, Math.min(game.turns.length, step));
    pause();
  }
  function start() {
    state.step %= game.turns.length;
    state.timer = setTimeout(() => (++state.step < game.turns.length && talk.isConnected ? start() : pause()), TURN_MS / state.speed);
    draw();
  }
  function onkeydown(event) {
    const onButton = event.key === " " && event.target.matches("button");
    const action = { ArrowLeft: () => seek(state.step - 1), ArrowRight: () => seek(state.step + 1), " ": () => toggle.click(),
      Home: () => seek(0), End: () => seek(Infinity) }[event.key];
    if (!action || onButton || event.altKey || event.target.matches("select, input")) return;
    event.preventDefault();
    action();
  }

  draw();
  return h("div", { class: "replay", tabindex: -1, "data-focus": true, onkeydown },
    h("p", {}, h("a", { href: link({ ...here, game: null }) }, "All games"), ` / ${within(run.name, game.stage)} / ${game.id}`),
    h("div", { class: "bar card" },
      h("button", { id: "back", class: "quiet", onclick: () => seek(state.step - 1) }, "Back"), toggle,
      h("button", { id: "step", class: "quiet", onclick: () => seek(state.step + 1) }, "Step"), position, counter,
      select("Speed", "speed", [0.5, 1, 2, 4].map((speed) => [speed, `${speed}×`]), 1, (speed) => (state.speed = speed)),
      select("Seen by", "seat", [["", "everyone"], ...roles.map((role) => [role, role])], "", (seat) => { state.seat = seat; draw(); })),
    h("div", { class: "columns" }, talk, h("div", {}, facts, note("Space plays and pauses. The arrow keys step."))));
}

// A seat knows the others' words only as the game passed them on, so its view has its own turns alone.
function bubbles(game, index, roles, seat) {
  const turn = game.turns[index];
  if (seat && turn.role !== seat) return [];
  const side = roles.indexOf(turn.role);
  const lastOfRound = !game.turns.slice(index + 1).some((later) => later.role === turn.role && later.round === turn.round);
  const lastOfSeat = !game.turns.slice(index + 1).some((later) => later.role === turn.role);
  const paid = game.payoffs.filter((payoff) =>
    payoff.role === turn.role && lastOfRound && (payoff.round === turn.round || (lastOfSeat && payoff.round > turn.round)));
  const amounts = { reward: paid.reduce((sum, payoff) => sum + payoff.reward, 0), return: turn.credit?.discounted_return,
    advantage: turn.credit?.advantage, foresight: turn.credit?.foresight };
  return [
    ...(seat ? [h("li", { class: "seen" }, turn.observation)] : []),
    h("li", { class: `said ${seat || side % 2 ? "right" : ""}`, style: { "--colour": colour(side) } },
      h("div", { class: "who" }, turn.role, h("small", {}, ` round ${turn.round}`),
        turn.invalid && h("span", { class: "badge unreadable" }, "invalid"), turn.cut_off && h("span", { class: "badge cut-off" }, "cut off")),
      h("div", { class: "words" }, turn.text),
      h("div", { class: "credit" }, Object.entries(amounts).filter(([, value]) => value != null).map(([name, value]) =>
        h("span", {}, `${name} `, h("b", { class: tone(value) }, signed(value)))))),
  ];
}

function about(game, roles, seat, over) {
  const total = (role) => game.payoffs.reduce((sum, payoff) => sum + (payoff.role === role ? payoff.reward : 0), 0);
  const text = (value) => (Array.isArray(value) ? value.map((item) => [item].flat().join(", ")).join("\n") : typeof value === "string" ? value : JSON.stringify(value));
  return [
    h("h2", {}, game.instance.game),
    h("dl", {},
      game.seats.map(({ role, player }) => [
        h("dt", { style: { color: colour(roles.indexOf(role)) } }, role),
        h("dd", {}, player, over && h("span", { class: `amount ${tone(total(role))}` }, signed(total(role))))]),
      !seat && Object.entries(game.instance.data).map(([key, value]) => [h("dt", {}, key.replaceAll("_", " ")), h("dd", {}, text(value))])),
  ];
}
