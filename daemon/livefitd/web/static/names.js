// A stream's name as it is, with a mark on each space that could pass for none or for a plain one.

import { element } from "./dom.js";

const ODD_SPACE = /([^\S ]|^ | $|(?<= ) | (?= ))/;
const SPACES = {
  " ": ["·", "space"],
  "\u00a0": ["°", "no-break space"],
  "\u3000": ["□", "full-width space"],
};

function marked(space) {
  const code = space.codePointAt(0).toString(16).toUpperCase();
  const [mark, title] = SPACES[space] ?? [code, `space U+${code}`];
  const node = Object.assign(element("span", space, "space"), { title });
  node.dataset.mark = mark;
  return node;
}

export function showName(node, name) {
  if (node.textContent === name) return;
  node.replaceChildren(...name.split(ODD_SPACE).map((part, at) => (at % 2 ? marked(part) : part)));
}
