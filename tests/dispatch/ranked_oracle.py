"""One step of a site in UTC with every rule, as a MILP that is solved level by level.

It shares no arithmetic with the product, which settles the levels above cost without a solver.
"""

import math
import operator
from datetime import timedelta

import highspy

from tests.dispatch import oracle

SLACK_KW = 1e-6


class RankedStep:
    def __init__(self, site, state):
        self.site, self.state = site, _with_begun_windows(state)
        self.hours = _hours_to_next(state.time, site.step_minutes)
        self.h = highspy.Highs()
        for name, value in {
            "output_flag": False,
            "mip_rel_gap": 0.0,
            "mip_abs_gap": 0.0,
            "threads": 1,
        }.items():
            self.h.setOptionValue(name, value)
        self.h.setOptionValue("mip_feasibility_tolerance", 1e-9)
        self.h.setOptionValue("mip_heuristic_run_feasibility_jump", False)
        self.h.setOptionValue("presolve", "off")
        self.zero = self.h.addVariable(0, 0)
        self.cost, self.spare, self.levels, self.power = 1 * self.zero, 1 * self.zero, {}, {}
        self.unbalance = self.levels["unbalance"] = self.h.addVariable()
        self.overload = self.levels["set-points"] = self.h.addVariable()
        self.at_set_points, self.most_supply = 1 * self.zero, 0.0
        grid, pv, made, drawn = self._grid(), self._pv(), self._generators(), self._jobs() + self._heat()
        stored = self._batteries(pv)
        missing = self.state.load_kw + drawn - grid - pv - made - stored
        self.h.addConstrs(self.unbalance >= missing, self.unbalance >= -missing)
        self.h.addConstr(self.overload >= self.state.load_kw + self.at_set_points - self.most_supply)
        self.cost += self.hours * site.unbalance_cost_per_kwh * self.unbalance
        own = pv + made + max(0, -self.state.load_kw)
        if site.grid and site.batteries:
            for allowed, flow in (
                (site.grid.allow_grid_charging, stored),
                (site.grid.allow_battery_export, grid),
            ):
                if not allowed:
                    self.h.addConstr(own + flow >= 0)
        self._level("reserve", site.reserve_kw - self.spare)
        self.levels["cost"] = self.cost

    def best(self, decision=None):
        """The least of each level in turn; or what a decision reaches, if it keeps every limit."""
        if decision:
            fixed = {
                "grid": decision.grid_kw,
                "pv": decision.pv_kw,
                **decision.battery_kw,
                **decision.flexible_kw,
                **decision.heat_kw,
            }
            for name, point in decision.generators.items():
                fixed |= {name: point.power_kw, f"{name} on": point.on}
            for name, value in fixed.items():
                self.h.addConstr(value - SLACK_KW <= 1 * self.power[name] <= value + SLACK_KW)
        found = {}
        for name, level in self.levels.items():
            self.h.minimize(1 * level)
            assert self.h.getModelStatus() == highspy.HighsModelStatus.kOptimal, f"a limit is broken ({name})"
            found[name] = self.h.getObjectiveValue()
            if name != "cost":
                self.h.addConstr(level <= found[name] + SLACK_KW / 10)
        return found

    def _level(self, name, excess):
        self.levels[name] = self.h.addVariable()
        self.h.addConstr(self.levels[name] >= excess)

    def _one_way(self, name, low, high):
        out, into, outward = self.h.addVariable(), self.h.addVariable(), self.h.addBinary()
        low, high = (0 if abs(each) < 1e-8 else each for each in (low, high))
        self.h.addConstrs(out <= high * outward, into <= -low * (1 - outward))
        self.power[name] = out - into
        return out, into

    def _switched(self, name, span, may_be_off):
        low, high = span or (0, 0)
        power, on = self.h.addVariable(), self.h.addIntegral(not may_be_off, bool(span))
        self.h.addConstrs(power >= low * on, power <= high * on)
        self.power[name], self.power[f"{name} on"] = power, on
        return power, on

    def _grid(self):
        site, state = self.site, self.state
        low, high = oracle.grid_range(site, state)
        bought, sold = self._one_way("grid", low, high)
        self.cost += self.hours * (state.import_price * bought - state.export_price * sold)
        self.spare += high - bought + sold
        self.most_supply += high
        for charge in site.grid.demand_charges if site.grid else ():
            self._demand(charge, bought)
        if site.grid and state.grid.available and state.grid.reward_per_kwh:
            under, _ = self._one_way("under the level", -high, state.grid.reward_below_kw)
            self.h.addConstr(self.power.pop("under the level") == state.grid.reward_below_kw - bought)
            self.cost -= self.hours * state.grid.reward_per_kwh * under
        return bought - sold

    def _demand(self, charge, bought):
        site, state, name = self.site, self.state, charge.name
        minutes, count = charge.minutes or max(15, site.step_minutes), charge.mean_of_days
        windows = charge.hours if isinstance(charge.hours[0], list) else [charge.hours]
        counts = any((state.time.hour - a) % 24 < (b - a) % 24 or b - a == 24 for a, b in windows)
        if not counts or (charge.weekdays_only and state.time.date() in (site.grid.holidays or ())):
            return
        billed = max(charge.floor_kw, state.grid.peak_kw[name])
        level, others_kw = self.h.addVariable(billed), sum(state.grid.day_peaks_kw.get(name, [])[1:count])
        hours_to_close, kwh = _hours_to_next(state.time, minutes), state.grid.interval_kwh
        if hours_to_close <= self.hours + 1e-9:
            self.h.addConstr(count * level >= others_kw + (kwh + hours_to_close * bought) * (60 / minutes))
        if hours_to_close + minutes / 60 <= self.hours + 1e-9:
            self.h.addConstr(count * level >= others_kw + bought)
        if not charge.tiers:
            self.cost += charge.price_per_kw * (level - billed)
            return
        tops_kw = [*(tier.up_to_kw for tier in charge.tiers[:-1]), 1000]
        chosen = [self.h.addBinary() for _ in tops_kw]
        self.h.addConstr(sum(chosen) == 1)
        self.h.addConstr(
            level <= sum(kw * each for kw, each in zip(tops_kw, chosen, strict=True)) + 2 * SLACK_KW
        )
        paid = next(tier.price for tier, kw in zip(charge.tiers, tops_kw, strict=True) if billed <= kw)
        self.cost += sum(tier.price * each for tier, each in zip(charge.tiers, chosen, strict=True)) - paid

    def _pv(self):
        site, state = self.site, self.state
        shared = [b for b in site.batteries if b.shares_pv_inverter]
        room = -sum(oracle.battery_range(site, b, state.batteries[b.name], self.hours)[0] for b in shared)
        most = min(state.pv_kw, (site.pv.inverter_kw or math.inf) + room)
        self.power["pv"] = self.h.addVariable(0 if site.pv.curtailable else most, most)
        self.most_pv = most
        self.most_supply += most
        return self.power["pv"]

    def _generators(self):
        site, state, total, formers = self.site, self.state, 1 * self.zero, []
        for unit in site.generators:
            now = state.generators[unit.name]
            options = oracle.generator_options(site, unit, now, self.hours)
            if unit.only_in_outages and site.grid and state.grid.available:
                options = oracle.standby_options(unit, now, self.hours, options)
            power, on = self._switched(unit.name, options[0], oracle.OFF in options)
            price = unit.fuel_price if now.fuel_price is None else now.fuel_price
            self.cost += price * self.hours * (unit.cost_b * power + unit.cost_c * on)
            self.cost += unit.start_cost * (not now.on) * on
            self.spare += min(unit.max_kw, math.inf if now.max_kw is None else now.max_kw) * on - power
            self.most_supply += (options[0] or (0, 0))[1]
            formers += [on] * bool(unit.grid_forming and options[0])
            total += power
        by_battery = any(b.grid_forming and state.batteries[b.name].available for b in site.batteries)
        if formers and not by_battery and not (site.grid and state.grid.available):
            self.h.addConstr(sum(formers) >= 1)
        return total

    def _jobs(self):
        site, state, hours, total = self.site, self.state, self.hours, 1 * self.zero
        units = [unit for unit in site.flexible_loads if unit.name in state.flexible_loads]
        for unit in sorted(units, key=lambda unit: state.flexible_loads[unit.name].deadline or state.time):
            job = state.flexible_loads[unit.name]
            ends = ((job.deadline or job.leaves) - state.time) / timedelta(hours=1)
            left = ends if job.deadline else math.inf
            points = self._set_points(unit, job, state.time, state.time)
            means = [min(kw * min(left, hours), job.energy_kwh) / hours for kw in points]
            runs = points and points[-1] and (job.on or job.minutes_in_state >= unit.min_down_minutes)
            held = runs and job.on and (job.minutes_in_state < unit.min_up_minutes or not unit.interruptible)
            power, on = self._switched(unit.name, (means[0], means[-1]) if runs else None, not held)
            if runs and unit.step_kw:
                picks = [self.h.addBinary() for _ in means]
                self.h.addConstrs(sum(picks) == on, sum(map(operator.mul, means, picks)) == power)
            if runs:
                needed = means[-1] * hours / min(left, hours)
                sent = (
                    min(kw for kw in points if kw >= needed - 1e-9)
                    if unit.step_kw
                    else max(needed, points[0])
                )
                self.at_set_points += sent / means[-1] * power
            total += power
            if ends <= hours + 1e-9:
                price = site.unbalance_cost_per_kwh if job.deadline else job.worth_per_kwh
                self.cost += price * (job.energy_kwh - hours * power)
            restart = hours
            while 60 * restart + (0 if job.on else job.minutes_in_state) < unit.min_down_minutes - 1e-6:
                restart += site.step_minutes / 60
            if runs and job.deadline and job.energy_kwh > self._later_kwh(unit, job, restart) + 1e-6:
                due = min(
                    max((job.energy_kwh - self._later_kwh(unit, job, hours)) / hours, means[0]), means[-1]
                )
                self._level(
                    unit.name, (min(kw for kw in means if kw >= due - 1e-9) if unit.step_kw else due) - power
                )
        return total

    def _heat(self):
        state, total = self.state, 1 * self.zero
        for unit in self.site.heat_stores:
            now = state.heat_stores[unit.name]
            low, high = max(unit.min_c, now.min_c or -math.inf), min(unit.max_c, now.max_c or math.inf)
            low, high = (low, max(low, high)) if unit.cools else (min(low, high), high)
            outside = max(low - now.temperature_c, now.temperature_c - high, 0)
            self.cost += self.hours * unit.discomfort_cost_per_degree_hour * outside
            around = state.outdoor_c if unit.ambient_c is None else unit.ambient_c
            lost_kw = unit.loss_kw_per_degree * (now.temperature_c - around)
            room_kw = (
                (low if unit.cools else high) - now.temperature_c
            ) * unit.kwh_per_degree / self.hours + lost_kw
            room_kw /= max(1, unit.cop + unit.cop_per_degree * (state.outdoor_c - 7)) * (
                -1 if unit.cools else 1
            )
            least = max(unit.min_kw, 0.05 * unit.max_kw * bool(unit.min_up_minutes or unit.min_down_minutes))
            locked = now.minutes_in_state < (unit.min_up_minutes if now.on else unit.min_down_minutes)
            runs = now.available and (now.on if locked else room_kw > 1e-6)
            span = least, max(least, min(unit.max_kw, room_kw))
            power, _ = self._switched(unit.name, span if runs else None, not (runs and locked))
            self.at_set_points += power
            total += power
        return total

    def _set_points(self, unit, job, start, end):
        """Rising, for the step from `start` to `end`: each of a load with steps, or else the two ends."""
        windows = [
            w for w in self.state.limits_ahead if start < w.until and (w.start <= start or w.start < end)
        ]
        limits = [w.flexible_loads.get(unit.name, {}) for w in windows]
        caps = [each.get("max_kw", math.inf) if each.get("available", True) else 0 for each in limits]
        low = max(unit.min_kw, job.min_kw or 0)
        cap = min([unit.max_kw, math.inf if job.max_kw is None else job.max_kw, *caps])
        fussy = unit.min_up_minutes or unit.min_down_minutes or not unit.interruptible
        least = 0.05 * unit.max_kw * bool(fussy)
        if not unit.step_kw:
            return [min(max(low, least), cap), cap] * (cap >= low)
        points = [kw for k in range(99) if (kw := low + k * unit.step_kw) <= cap + 1e-9]
        return [kw for kw in points if kw >= least] or points[-1:]

    def _later_kwh(self, unit, job, hours):
        """At full power, step by step, from so many hours on."""
        kwh, start = 0, (self.state.time + timedelta(hours=hours, seconds=0.5)).replace(microsecond=0)
        while start < job.deadline:
            end = start + self.site.step_length
            cap = max(self._set_points(unit, job, start, end), default=0)
            kwh, start = kwh + cap * ((min(end, job.deadline) - start) / timedelta(hours=1)), end
        return kwh

    def _batteries(self, pv):
        site, state, total, shared, top, floors = self.site, self.state, 1 * self.zero, 1 * pv, 1 * pv, []
        most_shared = self.most_pv
        for unit in site.batteries:
            now = state.batteries[unit.name]
            low, high = oracle.battery_range(site, unit, now, self.hours)
            behind = unit.shares_pv_inverter and site.pv.inverter_kw
            most_out = 0 if behind and state.pv_kw > site.pv.inverter_kw else high
            out, into = self._one_way(unit.name, low, most_out)
            self.most_supply += most_out
            most_shared += most_out * bool(behind)
            self.cost += self.hours * unit.wear_cost_per_kwh * out
            self.spare += high - out + into
            total += out - into
            if behind:
                shared, top = shared + out - into, top + high
            begun = [w for w in state.limits_ahead if w.start <= state.time < w.until]
            aims = [
                (w.start, w.batteries[unit.name]["soc_min"])
                for w in begun
                if "soc_min" in w.batteries.get(unit.name, {})
            ]
            backup = min(now.soc, unit.backup_soc or 0) if site.grid else 0
            kwh = (
                (now.soc - max([backup, *(soc for _, soc in aims)])) * unit.capacity_kwh * now.state_of_health
            )
            most = kwh * (unit.discharge_efficiency if kwh > 0 else 1 / unit.charge_efficiency) / self.hours
            if not site.grid or state.grid.available:
                since = min((start.timestamp() for start, _ in aims), default=math.inf)
                floors.append((since, unit.name, out - into - max(most, low)))
        for _, name, excess in sorted(floors, key=lambda floor: floor[0]):
            self._level(name, excess)
        if size := site.pv.inverter_kw:
            blocked = self.h.addVariable()
            self.h.addConstrs(-size <= shared <= size, blocked >= top - size)
            self.spare -= blocked
            self.most_supply -= max(0, most_shared - size)
        return total


def _hours_to_next(time, minutes):
    seconds = 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
    return (60 * minutes - seconds % (60 * minutes)) / 3600


def _with_begun_windows(state):
    fields = state.model_dump()
    for window in fields["limits_ahead"]:
        if window["start"] <= state.time < window["until"]:
            pairs = [(fields["grid"], window["grid"])]
            pairs += [
                (fields[kind][name], each)
                for kind in ("generators", "batteries")
                for name, each in window[kind].items()
            ]
            for live, announced in pairs:
                live |= {
                    k: v for k, v in announced.items() if k != "soc_min" and (live[k] is None or v < live[k])
                }
    return type(state).model_validate(fields)
