// Making and editing arenas, payoffs, word lists and word pairs.

import { debounced, field, h, note, problem, put, select, showBeside, table } from "./dom.js";
import { objectForm } from "./schema.js";
import { api, link, remember } from "./state.js";
import { talk } from "./talk.js";

const LISTS = {
  words: { title: "Taboo words", hint: "A line for each secret word. After a colon come the cues that the scripts use." },
  pairs: { title: "RSA pairs", hint: "A line for each pair of opposite features." },
};
const titleOf = (kind) => (kind === "arenas" ? "Arena" : (LISTS[kind]?.title ?? `${kind} payoffs`));

export async function scenarios({ here }) {
  const offer = await api("scenarios");
  if (here.kind) return editor(offer, here);
  let kind = "arenas";
  const kinds = [kind, ...Object.keys(LISTS), ...Object.keys(offer.matrices)].map((its) => [its, titleOf(its)]);
  return h("div", {},
    h("div", { class: "bar" }, select("Kind", "kind", kinds, kind, (its) => (kind = its)),
      h("button", { onclick: () => (location.hash = link({ tab: "scenarios", kind })) }, "New scenario")),
    offer.saved.length
      ? table(["Name", "Kind"], offer.saved.map((its) => [h("a", { href: link({ tab: "scenarios", ...its }) }, its.name), titleOf(its.kind)]))
      : note("A scenario is an arena, a table of payoffs or a list of words. None is saved yet."));
}

async function editor(offer, { kind, name = "" }) {
  let saved = name ? await api("scenarios/open", { kind, name }) : null;
  const draft = { kind, name, seed: 0, content: saved?.content ?? firstContent(offer, kind) };
  const [status, preview] = [h("div", { id: "status", role: "status" }), h("div", { id: "preview", class: "stack" })];
  let savedName = name;
  let latest = 0;

  async function tryOut() {
    const turn = ++latest;
    const found = await api("scenarios/trial", { ...draft, name: "draft" }, "POST").catch((error) => ({ error }));
    if (turn === latest) put(preview, complain(found.error) ?? tried(found));
  }
  // The server names a field by its path, such as seats.0.name. That is also its id, and the form counts from 1.
  function complain(error) {
    const named = error?.message.split(": ").map((part) => form.querySelector(`#${CSS.escape(part) || "none"}`)).find(Boolean);
    const message = error?.message.replace(/seats\.(\d+)\./g, (_, index) => `seat ${Number(index) + 1}, `);
    showBeside(form, named, message);
    return error && problem(message);
  }
  const trySoon = debounced(tryOut);
  function changed() {
    put(status, note("There are changes that are not saved.")).dataset.unsaved = "";
    trySoon();
  }
  async function save(andLaunch) {
    if (!nameInput.reportValidity()) return;
    try {
      saved = await api("scenarios/save", { ...draft, version: draft.name === savedName ? saved.version : "" }, "POST");
      savedName = draft.name;
      delete status.dataset.unsaved;
      remember({ name: savedName });
      put(status, note(`Saved as ${saved.path}`));
      if (andLaunch) location.hash = link({ tab: "launch", order: JSON.stringify(saved.order) });
    } catch (error) {
      put(status, complain(error));
    }
  }

  const nameInput = h("input", { id: "scenario", value: name, required: true, pattern: "[A-Za-z0-9][A-Za-z0-9_\\-]*", title: "letters, digits, - and _",
    autocomplete: "off", oninput: () => (draft.name = nameInput.value) });
  const form = kind === "arenas" ? objectForm(offer.arena, draft.content, offer.arena, changed)
    : LISTS[kind] ? listForm(LISTS[kind], draft, changed) : payoffForm(offer.matrices[kind], draft.content, changed);
  await tryOut();
  return h("div", {},
    h("p", {}, h("a", { href: link({ tab: "scenarios" }) }, "All scenarios"), ` / ${titleOf(kind)}`),
    h("div", { class: "bar" }, field("Scenario name", nameInput),
      h("button", { onclick: () => save(false) }, "Save"), h("button", { class: "quiet", onclick: () => save(true) }, "Save and launch")),
    status,
    h("div", { class: "editor" }, form,
      h("div", { class: "stack" }, preview, h("div", {}, h("button", { class: "quiet", onclick: () => { draft.seed += 1; tryOut(); } }, "Another trial game")))));
}

function firstContent(offer, kind) {
  if (kind === "arenas") return { seats: [{ name: "Ann" }, { name: "Bob" }] };
  return offer.lists[kind] ?? { matrix: { payoffs: offer.matrices[kind].usual_payoffs } };
}

function listForm({ title, hint }, draft, changed) {
  const text = h("textarea", { id: "list", rows: 18, oninput: () => { draft.content = text.value; changed(); } });
  text.value = draft.content;
  return field(title, text, hint);
}

function payoffForm({ moves, usual_payoffs: usual, symmetric, zero_sum: zeroSum }, content, changed) {
  const payoffs = ((content.matrix ??= {}).payoffs ??= usual);
  // The game's kind ties some payoffs to the one that was typed.
  function set(i, j, seat, value) {
    const tied = [zeroSum && [i, j, 1 - seat, -value], symmetric && [j, i, 1 - seat, value], zeroSum && symmetric && [j, i, seat, -value]];
    for (const [row, column, whose, amount] of tied.filter(Boolean).filter((its) => String(its.slice(0, 3)) !== String([i, j, seat]))) {
      payoffs[row][column][whose] = amount;
      document.getElementById(`pay-${row}-${column}-${whose}`).value = amount;
    }
    payoffs[i][j][seat] = value;
    changed();
  }
  const amount = (i, j, seat) => h("input", { id: `pay-${i}-${j}-${seat}`, type: "number", step: "any", value: payoffs[i][j][seat],
    "aria-label": `${seat ? "Second" : "First"} seat's payoff for ${moves[i]} against ${moves[j]}`,
    oninput: ({ target }) => set(i, j, seat, target.valueAsNumber) });
  const kinds = [symmetric && "symmetric", zeroSum && "zero-sum"].filter(Boolean).join(" and ");
  return h("div", {},
    note(`A row is the first seat's move and a column the second's. Each cell pays the first and then the second.${kinds && ` The game stays ${kinds}.`}`),
    table(["", ...moves], moves.map((move, i) => [h("strong", {}, move), ...moves.map((_, j) => [amount(i, j, 0), amount(i, j, 1)])])));
}

function tried({ told, game, scripted }) {
  return [
    h("h2", {}, "What each seat is told first"),
    Object.entries(told).map(([role, text]) => h("div", { class: "card" }, h("strong", {}, role), h("div", { class: "told" }, text))),
    h("h2", {}, scripted ? "A trial game, by the scripts" : "A trial game, by stand-ins"),
    h("ol", { class: "talk" }, talk(game)),
  ];
}
