// Text reaches the page only through textContent, so a name can never become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

/** Leaves unchanged text alone, so that a selection survives an update. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Writes rows of text into children made by `make`, reusing them so that a selection survives. */
export function fillRows(parent, rows, make) {
  while (parent.children.length > rows.length) parent.lastChild.remove();
  rows.forEach((texts, at) => {
    const row = parent.children[at] ?? parent.appendChild(make(texts));
    texts.forEach((text, column) => setText(row.children[column], text));
  });
}

export function rowOf(tag, cellTags) {
  const row = element(tag);
  row.append(...cellTags.map((cellTag) => element(cellTag)));
  return row;
}

export const tableRow = (texts) => rowOf("tr", texts.map(() => "td"));

/** One of the style sheet's colours, for a canvas. */
export function colour(name, alpha = "") {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim() + alpha;
}
