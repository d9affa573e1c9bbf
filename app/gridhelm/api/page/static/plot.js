// Plotly, in the page's colours. It reads tags in any text that it is given, so a user's text must go through `asText`.

let loading;
const drawn = new Set();

/** It is large, so only views with a chart wait for it. */
export function loadPlotly() {
  loading ??= import("./plotly.min.js").catch(() => {
    throw new Error("The chart library did not load. Reload the page.");
  });
  return loading;
}

export const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const axis = (settings) => ({
  gridcolor: colour("rule"),
  zerolinecolor: colour("edge"),
  fixedrange: true,
  ticklabelstandoff: 4,
  ...settings,
});

export async function plot(element, traces, layout) {
  const look = {
    font: { family: getComputedStyle(element).fontFamily, size: 12, color: colour("quiet") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
  };
  const behaviour = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false };
  drawn.add(element);
  await Plotly.newPlot(element, traces, { ...look, ...layout }, behaviour);
}

/** A plot listens to the window, which would keep it in memory after its view has gone. */
export function clearPlots() {
  drawn.forEach((element) => Plotly.purge(element));
  drawn.clear();
}
