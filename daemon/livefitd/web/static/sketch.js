// A small picture of a stream's recent past.

const [WIDTH, HEIGHT] = [100, 24]; // those of the view box

/** `means` are evenly spaced, with null where the stream was silent. */
export function drawSketch(svg, means) {
  const points = [...means.entries()].filter(([, y]) => y !== null);
  const heights = points.map(([, y]) => y);
  const [low, high] = [Math.min(...heights), Math.max(...heights)];
  const varies = high - low > 1e-12 * Math.abs(high); // by more than rounding
  const corners = points.map(([at, y]) => {
    const share = varies ? (y - low) / (high - low) : 0.5;
    return `${((WIDTH * at) / (means.length - 1)).toFixed(1)},${(HEIGHT * (1 - share)).toFixed(1)}`;
  });
  svg.querySelector("polyline").setAttribute("points", corners.join(" "));
  svg.querySelector("path").setAttribute("d", corners.length ? `M${corners.at(-1)}h0` : "");
}
