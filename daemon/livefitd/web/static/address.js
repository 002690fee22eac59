// The whole view lives in the address, so it can be shared, and Back works.

export const current = () => new URLSearchParams(location.search);

/** The present address with some parameters changed. An empty value removes one. */
export function changed(changes) {
  const params = current();
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") params.delete(name);
    else params.set(name, value);
  }
  return `?${params}`;
}

export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("popstate"));
}

export function followLinksInPlace() {
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href);
    scrollTo(0, 0);
  });
}
