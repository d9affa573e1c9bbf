// What the what-if form asks for, and what it carries over from the request that it starts from.

import { priceUnit } from "./format.js";

const ON_SHARE_OF_RATING = 0.02;
const BY_SITE_FILE = { optional: true, placeholder: "By the site file" };
const LIVE_LIMITS = ["min_kw", "max_kw", "step_kw", "charge_limit_kw", "discharge_limit_kw", "soc_min", "soc_max", "state_of_health", "import_limit_kw", "export_limit_kw", "min_c", "max_c"];
const BY_THE_SERVICE = { optional: true, placeholder: "As recorded", min: 0 };

/** Each group is a legend and the specs of its entries. */
export function fieldGroups({ grid, generators, batteries, flexible_loads: loads, heat_stores: stores, currency }, sent) {
  const metered = (reading) => (typeof reading === "object" ? Object.values(reading).reduce((a, b) => a + b) : reading);
  const available = (path, reading) => ({ label: "Available", path: [...path, "available"], value: reading?.available ?? true });
  const tariffHas = (key) => grid?.tariff?.some((row) => key in row);
  const exportPriceIsNeeded = grid?.export_price_factor === null && grid.export_limit_kw > 0 && !tariffHas("export_price");
  const battery = ({ name }) => {
    const [path, reading] = [["batteries", name], sent.batteries?.[name]];
    const charge = { label: "SOC, %", path: [...path, "soc"], value: reading?.soc, scale: 100, min: 0, max: 100 };
    return [name, [charge, available(path, reading)]];
  };
  const generator = ({ name, max_kw, fuel_price, min_up_minutes, min_down_minutes }) => {
    const [path, reading] = [["generators", name], sent.generators?.[name]];
    const powerKw = reading?.power_kw;
    // As a rule the power tells whether a unit is on. Only a request that said otherwise needs the box.
    const needsOn = reading?.on !== undefined && reading.on !== powerKw > ON_SHARE_OF_RATING * max_kw;
    const minutes = { label: "Minutes on or off", path: [...path, "minutes_in_state"], value: reading?.minutes_in_state, min: 0, optional: true };
    return [name, [
      { label: "Power now, kW", path: [...path, "power_kw"], value: powerKw },
      available(path, reading),
      min_up_minutes + min_down_minutes > 0 && minutes,
      needsOn && { label: "Running", path: [...path, "on"], value: reading.on },
      (fuel_price !== 1 || reading?.fuel_price !== undefined) && { label: "Fuel price", path: [...path, "fuel_price"], value: reading?.fuel_price, min: 0, ...BY_SITE_FILE },
    ]];
  };
  const job = ({ name, interruptible, min_up_minutes, min_down_minutes }) => {
    const [reading, hasTimers] = [sent.flexible_loads?.[name], min_up_minutes + min_down_minutes > 0];
    const spec = (label, key, rules) => ({ label, path: ["flexible_loads", name, key], value: reading?.[key], optional: true, ...rules });
    return [name, [
      spec("Energy owed, kWh", "energy_kwh", { min: 0, placeholder: "No job" }),
      spec("Deadline", "deadline", { time: true, value: reading?.deadline && Date.parse(reading.deadline) }),
      spec("Or its worth per kWh", "worth_per_kwh", { min: 0 }),
      (hasTimers || !interruptible) && spec("Power now, kW", "power_kw"),
      hasTimers && spec("Minutes on or off", "minutes_in_state", { min: 0 }),
    ]];
  };
  const store = ({ name, min_up_minutes, min_down_minutes }) => {
    const [path, reading] = [["heat_stores", name], sent.heat_stores?.[name]];
    const spec = (label, key, rules) => ({ label, path: [...path, key], value: reading?.[key] ?? undefined, optional: true, ...rules });
    const timers = [spec("Power now, kW", "power_kw"), spec("Minutes on or off", "minutes_in_state", { min: 0 })];
    return [name, [
      spec("Temperature, °C", "temperature_c", { placeholder: "Unknown" }),
      available(path, reading),
      ...(min_up_minutes + min_down_minutes > 0 ? timers : []),
    ]];
  };
  const charges = grid?.demand_charges ?? [];
  const peak = ({ name }) => ({ label: `Peak so far, ${name}, kW`, path: ["grid", "peak_kw", name], ...BY_THE_SERVICE });
  return [
    ["Site", [
      { label: "Load, kW", path: ["load_kw"], value: metered(sent.load_kw) },
      { label: "PV available, kW", path: ["pv_kw"], value: metered(sent.pv_kw) },
      stores.length > 0 && { label: "Outdoors, °C", path: ["outdoor_c"], value: sent.outdoor_c ?? undefined, optional: true },
    ]],
    grid && ["Grid", [
      { label: `Import price, ${priceUnit(currency)}`, path: ["import_price"], value: sent.import_price, ...(tariffHas("price") && BY_SITE_FILE) },
      { label: `Export price, ${priceUnit(currency)}`, path: ["export_price"], value: sent.export_price, ...(!exportPriceIsNeeded && BY_SITE_FILE) },
      ...charges.map(peak),
      charges.length > 0 && { label: "Imported in this interval, kWh", path: ["grid", "interval_kwh"], ...BY_THE_SERVICE },
      available(["grid"], sent.grid),
    ]],
    ...batteries.map(battery),
    ...generators.map(generator),
    ...loads.map(job),
    ...stores.map(store),
  ].filter(Boolean).map(([legend, specs]) => [legend, specs.filter(Boolean)]);
}

export const exampleReadings = ({ generators, batteries }) => ({
  pv_kw: 0,
  generators: Object.fromEntries(generators.map(({ name }) => [name, { power_kw: 0 }])),
  batteries: Object.fromEntries(batteries.map(({ name }) => [name, { soc: 0.5 }])),
});

/** Of those that every request names. */
export const unitsWithoutReading = (definition, sent) =>
  ["generators", "batteries"].flatMap((kind) => definition[kind].map(({ name }) => name).filter((name) => !Object.hasOwn(sent[kind] ?? {}, name)));

/** Paths and values of the meter that a decision was made against. For another time, the service works out its own. */
export function meterOfThen({ grid }, decision) {
  const [meter, charges] = [decision?.demand_meter, grid?.demand_charges ?? []];
  if (!meter || !charges.length) return [];
  const peaks = charges.filter(({ name }) => Object.hasOwn(meter.peak_kw, name)).map(({ name }) => [["grid", "peak_kw", name], meter.peak_kw[name]]);
  return [...peaks, [["grid", "interval_kwh"], meter.interval_kwh]];
}

/** Paths and values of what the request held beyond the form's fields. */
export function carriedOver(definition, sent) {
  const units = ["generators", "batteries", "flexible_loads", "heat_stores"].flatMap((kind) => definition[kind].map(({ name }) => [kind, name]));
  const paths = [
    ["forecast"],
    ["pv_capped"],
    ["limits_ahead"],
    ...[["grid"], ...units].flatMap((asset) => LIVE_LIMITS.map((limit) => [...asset, limit])),
  ];
  return paths
    .map((path) => [path, path.reduce((within, key) => within?.[key], sent)])
    .filter(([, value]) => (value ?? false) !== false);
}
