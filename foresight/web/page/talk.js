// A game as a conversation.

import { badge, colour, h, signed, tone, unique, words } from "./dom.js";

export const rolesOf = (game) => unique([...game.seats.map((seat) => seat.role), ...game.turns.map((turn) => turn.role)]);

// The first `step` turns, as `seat` saw them or, without one, as they were said.
export const talk = (game, step = Infinity, seat = "") => [
  game.turns.slice(0, step).map((_, index) => bubbles(game, index, seat)),
  step >= game.turns.length && Boolean(game.last_news?.[seat]) && h("li", { class: "seen" }, game.last_news[seat]),
  step >= game.turns.length && h("li", { class: "ending" }, words(game.outcome)),
];

// A seat knows the others' words only as the game passed them on, so its view has its own turns alone.
function bubbles(game, index, seat) {
  const turn = game.turns[index];
  if (seat && turn.role !== seat) return [];
  const side = rolesOf(game).indexOf(turn.role);
  const lastOfRound = !game.turns.slice(index + 1).some((later) => later.role === turn.role && later.round === turn.round);
  const lastOfSeat = !game.turns.slice(index + 1).some((later) => later.role === turn.role);
  const paid = game.payoffs.filter((payoff) =>
    payoff.role === turn.role && lastOfRound && (payoff.round === turn.round || (lastOfSeat && payoff.round > turn.round)));
  const amounts = { reward: paid.length ? paid.reduce((sum, payoff) => sum + payoff.reward, 0) : null,
    return: turn.credit?.discounted_return, advantage: turn.credit?.advantage, foresight: turn.credit?.foresight };
  return [
    seat !== "" && h("li", { class: "seen" }, turn.observation),
    h("li", { class: `said ${seat || side % 2 ? "right" : ""}`, style: { "--colour": colour(side) } },
      h("div", { class: "who" }, turn.role, h("small", {}, ` round ${turn.round}`),
        turn.invalid && h("span", { class: "badge unreadable" }, "invalid"), turn.cut_off && badge("cut off")),
      turn.belief != null && belief(Math.exp(turn.belief)),
      h("div", { class: "words" }, turn.text),
      turn.weighed && weighed(turn),
      h("div", { class: "credit" }, Object.entries(amounts).filter(([, value]) => value != null).map(([name, value]) =>
        h("span", {}, `${name} `, h("b", { class: tone(value) }, signed(value)))))),
  ];
}

// What a look-ahead seat chose from, best first.
const weighed = ({ weighed: replies, text }) =>
  h("details", { class: "weighed" }, h("summary", {}, `weighed ${replies.length} replies`),
    h("dl", {}, replies.toSorted((a, b) => b.value - a.value).map((reply) =>
      [h("dt", {}, signed(reply.value)), h("dd", {}, reply.text, reply.text === text && [" ", badge("said")])])));

const belief = (chance) =>
  h("label", { class: "belief" }, "belief in the secret", h("meter", { value: chance }), h("b", {}, `${(100 * chance).toFixed(1)}%`));
