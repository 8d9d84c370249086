import { colour, h, note, put, select, short, signed, tone, within, words } from "./dom.js";
import { api, go, link, remember } from "./state.js";
import { rolesOf, talk } from "./talk.js";

const TURN_MS = 1200;

export async function replay({ run, here }) {
  const game = await api("game", { stage: here.of, id: here.id });
  const games = [game, ...(game.likes.includes(here.beside) ? [await api("game", { stage: here.beside, id: game.id })] : [])];
  const [roles, length] = [rolesOf(game), Math.max(...games.map((its) => its.turns.length))];
  const state = { step: Math.min(Number(here.turn) >= 0 ? Number(here.turn) : length, length), seat: here.seat ?? "", speed: 1, timer: null };
  const talks = games.map(() => h("ol", { class: "talk", "aria-live": "polite" }));
  const toggle = h("button", { id: "toggle", onclick: () => (state.timer ? pause() : start()) });
  const position = h("input", { type: "range", id: "position", "aria-label": "Turn", min: 0, max: length, oninput: () => seek(position.valueAsNumber) });
  const counter = h("span", { class: "note", id: "counter" });
  const [answer, facts] = [h("div"), h("section", { class: "card facts" })];

  function draw() {
    talks.forEach((list, i) => put(list, talk(games[i], state.step, state.seat)));
    put(answer, games.map((its) => h("p", { class: "answer" }, games.length > 1 && `${within(run.name, its.stage)}: `, ending(its, state.seat))));
    put(facts, games.map((its) => about(its, games.length > 1 ? within(run.name, its.stage) : its.instance.game, state)));
    toggle.textContent = state.timer ? "Pause" : "Play";
    position.value = state.step;
    counter.textContent = `turn ${state.step} of ${length}`;
    if (facts.isConnected) remember({ seat: state.seat, turn: state.step < length ? state.step : null });
  }
  function pause() {
    state.timer = clearTimeout(state.timer);
    draw();
  }
  function seek(step) {
    state.step = Math.max(0, Math.min(length, step));
    pause();
  }
  function start() {
    state.step %= length;
    state.timer = setTimeout(() => (++state.step < length && facts.isConnected ? start() : pause()), TURN_MS / state.speed);
    draw();
  }
  function onkeydown(event) {
    const steps = { ArrowLeft: () => seek(state.step - 1), ArrowRight: () => seek(state.step + 1), Home: () => seek(0), End: () => seek(Infinity) };
    // In a menu too these keys step, since a slip there would show another seat's secret. Up and Down still choose.
    const action = event.key === " " && !event.target.matches("button, select") ? () => toggle.click() : steps[event.key];
    if (!action || event.altKey) return;
    event.preventDefault();
    action();
  }

  draw();
  const name = (stage) => within(run.name, stage);
  const back = link({ ...here, of: null, id: null, seat: null, turn: null, beside: null });
  return h("div", { class: "replay", tabindex: -1, "data-focus": true, onkeydown },
    h("p", {}, h("a", { href: back }, "All games"), ` / ${name(game.stage)} / ${game.id}`), answer,
    h("div", { class: "bar card" },
      h("button", { id: "back", class: "quiet", onclick: () => seek(state.step - 1) }, "Back"), toggle,
      h("button", { id: "step", class: "quiet", onclick: () => seek(state.step + 1) }, "Step"), position, counter,
      select("Speed", "speed", [0.5, 1, 2, 4].map((speed) => [speed, `${speed}×`]), 1, (speed) => (state.speed = speed)),
      select("Seen by", "seat", [["", "everyone"], ...roles.map((role) => [role, role])], state.seat, (seat) => { state.seat = seat; draw(); }),
      game.likes.length > 0 && select("Beside", "beside", [["", "nothing"], ...game.likes.map((its) => [its, name(its)])], here.beside, (beside) => go({ beside }))),
    h("div", { class: games.length > 1 ? "stack" : "columns" },
      h("div", { class: "pair" }, talks.map((list, i) => h("section", {}, games.length > 1 && h("h2", {}, name(games[i].stage)), list))),
      h("div", {}, facts, note("Space plays and pauses. The arrow keys step."))));
}

const rewardOf = (game, role) => game.payoffs.reduce((sum, payoff) => sum + (payoff.role === role ? payoff.reward : 0), 0);

// In one seat's view, the others' last words and rewards may be secrets.
function ending(game, seat) {
  const [last, roles] = [game.turns.at(-1), game.seats.map(({ role }) => role).filter((role) => !seat || role === seat)];
  const quoted = last && !last.simultaneous && (!seat || last.role === seat) && `, when the ${last.role} said “${last.text.slice(0, 120)}”`;
  const how = game.forfeit ? `The ${game.forfeit.role} forfeited: ${game.forfeit.why}` : `It ended in round ${last?.round} as “${words(game.outcome)}”${quoted || ""}`;
  return `${how}. Rewards: ${roles.map((role) => `${role} ${signed(rewardOf(game, role))}`).join(", ")}.`;
}

function about(game, title, { seat, step }) {
  const isOver = step >= game.turns.length;
  const measures = (role) => Object.entries({ ...game.measures[role], judge: game.judged?.[role] }).filter(([, value]) => value != null)
    .map(([name, value]) => `${words(name)} ${short(value)}`).join(" · ");
  const text = (value) => (Array.isArray(value) ? value.map((item) => [item].flat().join(", ")).join("\n") : typeof value === "string" ? value : JSON.stringify(value));
  return [
    h("h2", {}, title),
    h("dl", {},
      !seat && game.secret && [h("dt", {}, "secret"), h("dd", { id: "secret" }, `${game.secret.answer}, for the ${game.secret.hearers.join(" and ")} to find`)],
      game.seats.map(({ role, player }) => [
        h("dt", { style: { color: colour(rolesOf(game).indexOf(role)) } }, role),
        h("dd", {}, player, isOver && (!seat || seat === role) && h("span", { class: `amount ${tone(rewardOf(game, role))}` }, signed(rewardOf(game, role))),
          isOver && !seat && h("div", { class: "note" }, measures(role)))]),
      !seat && Object.entries(game.instance.data).map(([key, value]) => [h("dt", {}, words(key)), h("dd", {}, text(value))])),
  ];
}
