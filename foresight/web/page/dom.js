// Building elements. A string always becomes a text node, so nothing that a model wrote is read as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export const put = (element, ...children) => {
  element.replaceChildren();
  return fill(element, {}, children);
};

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// On a narrow screen each row becomes a card, in which a cell shows its column's header.
export function table(headers, rows) {
  const cell = (content, column) => fill(content?.tagName === "TD" ? content : h("td", {}, content), { "data-header": headers[column] }, []);
  return h("div", { class: "card scroll", tabindex: 0 },
    h("table", {}, h("thead", {}, h("tr", {}, headers.map((text) => h("th", { scope: "col" }, text)))),
      h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map(cell))))));
}

// The server has rounded the figures, as the commands do.
export function figure(result) {
  const [mean, ...interval] = result?.text.split(" ") ?? [];
  return result && h("span", { class: "figure" }, h("span", { class: "mean" }, mean), interval.length > 0 && [" ", h("small", {}, interval.join(" "))]);
}

// Shows a form's one error beside the control that it is about, if any. Without a message it only clears the last.
export function showBeside(form, control, message) {
  form.querySelectorAll(".field .problem").forEach((old) => old.remove());
  form.querySelectorAll("[aria-invalid]").forEach((old) => old.removeAttribute("aria-invalid"));
  if (!control || !message) return;
  control.setAttribute("aria-invalid", "true");
  control.closest("details")?.setAttribute("open", "");
  control.after(h("small", { class: "problem" }, message));
}

// `options` are [value, text] pairs.
export const select = (label, id, options, chosen, onchange) =>
  h("label", { class: "field" }, h("span", {}, label),
    h("select", { id, onchange: (event) => onchange(event.target.value) },
      options.map(([value, text]) => h("option", { value, selected: String(value) === String(chosen ?? "") }, text))));

export const field = (label, control, hint) =>
  h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));

export const badge = (state) => h("span", { class: `badge ${state.replaceAll(" ", "-")}` }, state);
export const problem = (text) => h("p", { class: "problem" }, text);
export const words = (name) => String(name).replaceAll("_", " ");
export const tone = (value) => (value > 0 ? "good" : value < 0 ? "bad" : "");

// Calls `action` once the typing has paused.
export function debounced(action, ms = 300) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, ms);
  };
}

export const note = (text) => h("p", { class: "note" }, text);
export const colour = (index) => `var(--series-${index % 8})`;
export const short = (value) => String(Number(value.toPrecision(3)));
export const signed = (value) => (value > 0 ? "+" : "") + value.toFixed(2);
export const unique = (values) => [...new Set(values)];
export const within = (run, stage) => (stage.startsWith(`${run}/`) ? stage.slice(run.length + 1) : stage);
