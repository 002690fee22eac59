// What a mouse, a pen or a finger does on a chart: it points at a mark, or drags across a span.

const LEAST_DRAG = 8; // pixels

/** Each handler gets places in the viewport's pixels. `point(null)` means that nothing is meant. */
export function listenToPointer(box, { point, select, pick }) {
  let from = null;
  const place = ({ clientX, clientY }) => ({ x: clientX, y: clientY });
  const isDrag = (event) => from !== null && Math.abs(event.clientX - from) > LEAST_DRAG;
  const end = () => {
    from = null;
    select(0, 0);
  };
  box.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    from = event.clientX;
    box.setPointerCapture(event.pointerId);
  });
  box.addEventListener("pointermove", (event) => {
    point(isDrag(event) ? null : place(event));
    if (isDrag(event)) select(from, event.clientX);
  });
  box.addEventListener("pointerup", (event) => {
    if (isDrag(event)) pick(from, event.clientX);
    else point(place(event));
    end();
  });
  box.addEventListener("pointercancel", () => {
    point(null);
    end();
  });
  // A finger leaves as it lifts, and what it tapped should stay readable.
  box.addEventListener("pointerleave", ({ pointerType }) => pointerType !== "touch" && point(null));
  addEventListener("pointerdown", ({ target }) => box.contains(target) || point(null));
}
