// Making elements. Text always enters the page as text nodes, never as markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function button(text, onclick, title = "") {
  return element("button", { type: "button", onclick, title }, text);
}

export function menu(options, chosen, onchange) {
  const select = element("select", {}, ...options.map((option) => new Option(option, option)));
  select.value = chosen;
  select.onchange = () => onchange(select.value);
  return select;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function shortened(text, longest) {
  return text.length > longest ? `${text.slice(0, longest / 2)}…${text.slice(1 - longest / 2)}` : text;
}

export function unique(values) {
  return [...new Set(values)];
}
