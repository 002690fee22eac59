// The whole view lives in the address, so it can be shared, and Back works.

export const current = () => new URLSearchParams(location.search);

/** An address with some parameters changed. An empty value removes one. */
export function changed(changes, params = current()) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") params.delete(name);
    else params.set(name, value);
  }
  return `?${params}`;
}

/** The present address with only these parameters. */
export const keeping = (...names) =>
  new URLSearchParams([...current()].filter(([name]) => names.includes(name)));

export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("moved"));
}

export function followLinksInPlace() {
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]:not([download])");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href);
    if (link.matches("footer a, #home")) scrollTo(0, 0);
  });
}
