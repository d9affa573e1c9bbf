const COLORS = { pv: "#f2c029", grid: "#8795a1", flexible: "#3f51b5", heat: "#d98a6c", unbalance: "#d7263d", ink: "#1f2933", line: "#e4e7eb" };
const GENERATOR_COLORS = ["#8c564b", "#e07b39", "#7b4ea3", "#c49c94", "#b5527d"];
const BATTERY_COLORS = ["#1b9e77", "#2b7bba", "#66c2a5", "#8ab8dd"];
const POLICY_COLORS = ["#2b7bba", "#e07b39", "#1b9e77", "#7b4ea3", "#b5527d", "#8c564b", "#8795a1"];
const PART_COLORS = {
  fuel: GENERATOR_COLORS[0], starts: GENERATOR_COLORS[1], grid: COLORS.grid,
  wear: BATTERY_COLORS[0], unbalance: COLORS.unbalance, demand: POLICY_COLORS[3], missed_jobs: POLICY_COLORS[4],
  discomfort: COLORS.heat, demand_response: COLORS.pv,
};

const byId = (id) => document.getElementById(id);
const nth = (colors, position) => colors[position % colors.length];
// Plotly reads markup in every label.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const money = plain(data.currency ?? "money");
const axis = (text, more) => ({ title: { text }, gridcolor: COLORS.line, automargin: true, ...more });

function draw(element, traces, title, layout) {
  const common = {
    title: { text: title, x: 0, font: { size: 15 } },
    font: { family: "system-ui, sans-serif", color: COLORS.ink },
    margin: { t: title ? 50 : 30, r: 10, b: 40, l: 60 },
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom", traceorder: "normal" },
  };
  const config = { responsive: true, displaylogo: false, modeBarButtonsToRemove: ["sendChartToCloud"] };
  Plotly.react(element, traces, { ...common, ...layout }, config);
}

function drawCosts() {
  const y = data.policies.map((policy) => plain(policy.name));
  const bars = Object.entries(PART_COLORS)
    .map(([name, color]) => ({
      type: "bar", orientation: "h", name, y, marker: { color },
      x: data.policies.map((policy) => policy.costs[name]),
    }))
    .filter((bar) => bar.x.some(Boolean));
  const totals = {
    name: "total", y, x: data.policies.map((policy) => policy.cost),
    mode: "markers", marker: { color: COLORS.ink, symbol: "diamond", size: 9 },
  };
  const bound = {
    type: "line", name: "bound", showlegend: true, x0: data.bound, x1: data.bound, yref: "paper", y0: 0, y1: 1,
    line: { dash: "dot", width: 1.5, color: COLORS.ink },
  };
  draw(byId("costs"), [...bars, totals], "Cost by part", {
    height: 380, barmode: "relative", shapes: data.bound === null ? [] : [bound],
    xaxis: axis(money), yaxis: axis("", { type: "category", autorange: "reversed" }),
  });
}

function drawLead() {
  const best = data.policies.reduce((one, other) => (other.cost < one.cost ? other : one));
  const lines = data.policies.map((policy, position) => ({
    name: plain(policy.name), mode: "lines", line: { color: nth(POLICY_COLORS, position) },
    x: policy.days, y: policy.costSoFar.map((cost, step) => cost - best.costSoFar[step]),
  }));
  draw(byId("lead"), lines, `Cost so far, above ${plain(best.name)}`, {
    height: 380, xaxis: axis("days run"), yaxis: axis(money),
  });
}

function drawDispatch() {
  const { steps } = data.policies[byId("policy").selectedIndex];
  const page = data.pages[byId("page").selectedIndex];
  const at = (step) => new Date(page.clockMs + step * data.stepMs).toISOString().slice(0, 16);
  const x = Array.from({ length: page.count + 1 }, (_, step) => at(step));
  // A policy that runs without the batteries has no columns for them.
  const of = (key) => (steps[key] ?? []).slice(page.first, page.first + page.count);
  const held = (name, y, color, more) => ({
    name: plain(name), x, y: [...y, y.at(-1)], mode: "lines", line: { shape: "hv", width: 1.5, color }, ...more,
  });
  const flows = [
    ...data.generators.map((name, g) => [name, of(`power_kw:${name}`), nth(GENERATOR_COLORS, g)]),
    ["PV", of("pv_used_kw"), COLORS.pv],
    ...data.batteries.map((name, b) => [name, of(`power_kw:${name}`), nth(BATTERY_COLORS, b)]),
    ["grid", of("grid_kw"), COLORS.grid],
    ["flexible loads", of("flexible_kw").map((kw) => -kw), COLORS.flexible],
    ["heat", of("heat_kw").map((kw) => -kw), COLORS.heat],
    ["unbalance", of("unbalance_kw"), COLORS.unbalance],
  ];
  // Bars stack each sign by itself, which filled areas cannot.
  const bars = flows.filter(([, y]) => y.some(Boolean)).map(([name, y, color]) => ({
    type: "bar", name: plain(name), x, y, offset: 0, width: data.stepMs, marker: { color, line: { width: 0 } },
  }));
  const curtailed = of("pv_kw").map((available, step) => available - of("pv_used_kw")[step]);
  const power = [...bars, held("load", of("load_kw"), COLORS.ink)];
  if (curtailed.some(Boolean)) {
    power.push({
      type: "bar", name: "curtailed", x, y: curtailed, offset: 0, width: data.stepMs,
      marker: { color: COLORS.pv, opacity: 0.25, line: { width: 0 } },
    });
  }
  const soc = data.batteries.map((name, b) => ({
    name: `SOC of ${plain(name)}`, x: x.slice(1), y: of(`soc_after:${name}`), yaxis: "y2",
    mode: "lines", line: { color: nth(BATTERY_COLORS, b) },
  }));
  const prices = data.hasGrid
    ? [
        held("import price", of("import_price"), POLICY_COLORS[0], { yaxis: "y3" }),
        held("export price", of("export_price"), POLICY_COLORS[3], { yaxis: "y3" }),
      ]
    : [];
  const socBottom = prices.length ? 0.22 : 0;
  const powerBottom = socBottom + (soc.length ? 0.22 : 0);
  draw(byId("dispatch"), [...power, ...soc, ...prices], "", {
    height: 720, barmode: "relative", hovermode: "x unified", hoversubplots: "axis",
    xaxis: axis(page.offset, { type: "date", anchor: "free", position: 0, range: [x[0], x.at(-1)] }),
    yaxis: axis("kW", { domain: [powerBottom, 1] }),
    yaxis2: axis("SOC", { domain: [socBottom, socBottom + 0.18], range: [0, 1.02] }),
    yaxis3: axis(`${money} per kWh`, { domain: [0, 0.18] }),
  });
}

function drawCurves(tiles) {
  const { curves } = data.curves.find((each) => each.model === tiles.dataset.model);
  // Every tile must be in the grid before any is measured.
  const placed = Object.entries(curves).map((curve) => [tiles.appendChild(document.createElement("div")), ...curve]);
  for (const [tile, name, y] of placed) {
    const curve = { y, x0: 1, mode: y.length > 1 ? "lines" : "markers", line: { color: POLICY_COLORS[0] } };
    draw(tile, [curve], plain(name.replaceAll("_", " ")), {
      height: 260, xaxis: axis("epoch or episode"), yaxis: axis(""),
    });
  }
}

if (data.policies.length) {
  byId("policy").append(...data.policies.map((policy) => new Option(policy.name)));
  byId("page").append(...data.pages.map((page) => new Option(page.label)));
  byId("policy").onchange = byId("page").onchange = drawDispatch;
  drawCosts();
  drawLead();
  drawDispatch();
}
document.querySelectorAll("[data-model]").forEach(drawCurves);
