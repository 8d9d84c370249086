// A form for a value that a JSON Schema describes. It edits the value in place, and leaves out what is at its default.

import { field, h, put, select, words } from "./dom.js";

const PROSE = ["rules", "scoring", "ending"];

export function objectForm(schema, value, root, changed, path = "") {
  const entries = Object.entries(schema.properties).map(([key, property]) => {
    const set = (given) => {
      if (given === undefined) delete value[key];
      else value[key] = given;
      changed();
    };
    return control(key, property, value, set, root, changed, `${path}${key}`);
  });
  return h("div", { class: "form" }, entries);
}

function control(key, property, owner, set, root, changed, id) {
  const kinds = (property.anyOf ?? [property]).filter((its) => its.type !== "null").map((its) => resolved(its, root));
  const [kind, label, hint, value] = [kinds[0], words(key), property.description, owner[key]];
  if (kind.properties) return optionalPart(label, hint, kind, owner, key, root, changed, id);
  if (kind.type === "array") return partList(label, hint, resolved(kind.items, root), (owner[key] ??= []), root, changed, id);
  if (kind.enum?.length > 1 || kind.type === "boolean") {
    const choices = kind.enum ?? [false, true];
    const menu = select(label, id, choices.map((its) => [its, { true: "yes", false: "no" }[its] ?? its]), value ?? property.default,
      (chosen) => set(choices.find((its) => String(its) === chosen && its !== property.default)));
    menu.append(h("small", {}, hint));
    return menu;
  }
  const { read, write, rows, help = "" } = codec(key, kinds);
  const input = h(rows ? "textarea" : "input", { id, rows, placeholder: property.default ?? "", autocomplete: "off",
    oninput: () => set(input.value.trim() ? read(input.value) : undefined) });
  input.value = value == null ? "" : write(value);
  const part = field(label, input, `${hint} ${help}`);
  part.classList.toggle("whole", Boolean(rows));
  return part;
}

// How a value is typed. What is no number stays a text, so that the server can say what is wrong with it.
function codec(key, kinds) {
  const list = (text) => text.split(",").map((its) => its.trim()).filter(Boolean);
  if (kinds[0].type === "object") {
    const entry = (line) => [line.split(":")[0].trim(), list(line.split(":").slice(1).join(":"))];
    return { rows: 3, help: "Write a line for each, as in: Fruit: apple, pear",
      read: (text) => Object.fromEntries(text.split("\n").filter((line) => line.trim()).map(entry)),
      write: (value) => Object.entries(value).map(([name, its]) => `${name}: ${its.join(", ")}`).join("\n") };
  }
  if (kinds.some((kind) => kind.type === "array")) {
    return { help: "Put commas between them.", read: (text) => (text.trim() === kinds[0].const ? kinds[0].const : list(text)), write: (value) => [value].flat().join(", ") };
  }
  const isNumber = ["integer", "number"].includes(kinds[0].type);
  return { rows: PROSE.includes(key) && 2, read: (text) => (isNumber && Number.isFinite(Number(text)) ? Number(text) : text), write: String };
}

function optionalPart(label, hint, schema, owner, key, root, changed, id) {
  const box = h("fieldset");
  function draw() {
    const onclick = () => {
      if (owner[key]) delete owner[key];
      else owner[key] = {};
      draw();
      document.getElementById(`${id}-toggle`).focus();
      changed();
    };
    put(box, h("legend", {}, label), owner[key] ? objectForm(schema, owner[key], root, changed, `${id}.`) : h("p", { class: "note" }, hint),
      h("button", { id: `${id}-toggle`, class: "quiet", onclick }, `${owner[key] ? "Remove the" : "Add a"} ${label}`));
  }
  draw();
  return box;
}

function partList(label, hint, schema, items, root, changed, id) {
  const [box, one] = [h("div", { class: "whole stack" }), label.replace(/s$/, "")];
  const edit = (action, focus) => () => {
    action();
    draw();
    document.getElementById(focus()).focus();
    changed();
  };
  function draw() {
    put(box, h("small", {}, hint),
      items.map((item, i) => h("fieldset", {}, h("legend", {}, `${one} ${i + 1}`), objectForm(schema, item, root, changed, `${id}.${i}.`),
        h("button", { class: "quiet", onclick: edit(() => items.splice(i, 1), () => `${id}-add`) }, `Remove ${one} ${i + 1}`))),
      h("div", {}, h("button", { id: `${id}-add`, class: "quiet", onclick: edit(() => items.push({}), () => `${id}.${items.length - 1}.name`) }, `Add a ${one}`)));
  }
  draw();
  return box;
}

const resolved = (schema, root) => (schema.$ref ? root.$defs[schema.$ref.split("/").at(-1)] : schema);
