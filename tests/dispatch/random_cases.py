"""Seeded random sites and states, rich in zeros, ties, conflicts and extreme sizes."""

import random

from gridhelm.plant.schedule import scheduled
from gridhelm.plant.site import Pv, Site
from gridhelm.plant.state import State
from tests import sites


class Cases:
    """One site, and as many states of it as are asked for."""

    def __init__(self, seed, most_generators=4):
        self.rng = rng = random.Random(seed)
        self.size_kw = 10 ** rng.choice([-1, 0, 1, 2, 2, 2, 3, 4, 5, 6])
        self.price = 10.0 ** rng.choice([-7, -3, -1, -1, 0, 1, 3, 4])
        assets = [self._generator(f"g{i}") for i in range(rng.randint(0, most_generators))]
        assets += [self._battery(f"b{i}") for i in range(rng.choice([0, 1, 1, 2, 3]))]
        if rng.random() < 0.6:
            assets.append(sites.grid(import_limit_kw=self._kw(0.1), export_limit_kw=self._kw(0.3)))
        self.site = sites.site(
            *assets,
            Pv(curtailable=rng.random() < 0.5),
            step_minutes=rng.choice([5, 15, 30, 60, 60]),
            unbalance_cost_per_kwh=self.price * rng.choice([0.01, 10, 100, 1e4, 1e6]),
            reserve_kw=self._kw(0.6),
        )

    def state(self):
        site = self.site
        return sites.state(
            site,
            **dict(zip(("load_kw", "pv_kw", "import_price", "export_price"), self.readings(), strict=True)),
            **{g.name: self._generator_state(g) for g in site.generators},
            **{b.name: self._battery_state(b) for b in site.batteries},
            grid={"available": self.rng.random() < 0.85} | self._live("import_limit_kw", "export_limit_kw"),
        )

    def readings(self):
        signs = [self.rng.choice([1, 1, 1, -1]) * bool(self.site.grid) for _ in range(2)]
        load_kw = self._kw(0.05) * self.rng.choice([1, 1, 1, 2, 5, 1e-3, -0.1])
        return load_kw, self._kw(0.3) * self.rng.choice([1, 3]), *(sign * self._money(0.15) for sign in signs)

    def _share(self, zero_odds=0.0):
        """Round shares make limits meet exactly."""
        rng = self.rng
        if rng.random() < zero_odds:
            return 0.0
        return rng.choice([0.1, 0.2, 0.25, 0.5, 0.8, 1.0]) if rng.random() < 0.5 else rng.uniform(0.01, 1)

    def _kw(self, zero_odds=0.0):
        return self.size_kw * self._share(zero_odds) * self.rng.choice([1] * 9 + [0.01])

    def _money(self, zero_odds):
        return self.price * self._share(zero_odds) * self.rng.choice([1] * 19 + [30])

    def _live(self, *names):
        return {name: self._kw(0.2) for name in names if self.rng.random() < 0.15}

    def _generator(self, name):
        rng, max_kw = self.rng, self._kw()
        return sites.generator(
            name,
            max_kw=max_kw,
            min_kw=max_kw * self._share(0.35),
            cost_a=self._money(0.5) / max_kw,
            cost_b=self._money(0.1),
            cost_c=self._money(0.4) * max_kw / 5,
            start_cost=min(1e12, self._money(0.5) * max_kw),
            ramp_up_kw_per_hour=2 * max_kw * self._share(0.5) or None,
            ramp_down_kw_per_hour=2 * max_kw * self._share(0.5) or None,
            min_up_minutes=rng.choice([0, 0, 20, 60, 180]),
            min_down_minutes=rng.choice([0, 0, 20, 60, 180]),
            must_run=rng.random() < 0.12,
            grid_forming=rng.random() < 0.7,
        )

    def _battery(self, name):
        rng = self.rng
        return sites.battery(
            name,
            capacity_kwh=self._kw() * rng.choice([0.25, 1, 4, 100]),
            charge_limit_kw=self._kw(0.05),
            discharge_limit_kw=self._kw(0.05),
            soc_min=rng.choice([0, 0.1, 0.2, 0.45]),
            soc_max=rng.choice([0.5, 0.8, 0.95, 1]),
            charge_efficiency=rng.choice([1, 0.95, 0.9, 0.6]),
            discharge_efficiency=rng.choice([1, 0.95, 0.9, 0.4]),
            wear_cost_per_kwh=self._money(0.5) / 10,
            grid_forming=rng.random() < 0.5,
        )

    def _generator_state(self, unit):
        rng = self.rng
        on = rng.random() < 0.55
        measured_kw = [0, unit.min_kw, unit.min_kw / 2, unit.max_kw, 1.02 * unit.max_kw]
        return {
            "on": on,
            "power_kw": rng.choice([*measured_kw, *[unit.max_kw * rng.random()] * 4])
            if on
            else rng.choice([0, 0, 0.002, -0.001]) * unit.max_kw,
            "minutes_in_state": rng.choice([0, 10, 20, 59.9, 60, 180, 1e4, 1e9]),
            "available": rng.random() < 0.9,
        } | self._live("max_kw")

    def _battery_state(self, unit):
        rng = self.rng
        edges = [0, 1, unit.soc_min, unit.soc_max, unit.soc_min + 1e-9, unit.soc_max - 1e-7]
        return (
            {"soc": rng.choice(edges) if rng.random() < 0.4 else rng.random()}
            | {"available": rng.random() < 0.9, "state_of_health": rng.choice([1, 1, 0.8, 0.05])}
            | {name: self._share(0.1) for name in ("soc_min", "soc_max") if rng.random() < 0.15}
            | self._live("charge_limit_kw", "discharge_limit_kw")
        )


class RealCases(Cases):
    """With jobs, demand charges, the connection's rules, backups and windows, at any time within a step."""

    def __init__(self, seed, *, tame, heat=False):
        """A tame site has sizes and prices at which an outside solver is exact, and no curved fuel cost."""
        self.rules = random.Random(f"rules {seed}")
        super().__init__(seed, most_generators=2)
        rng, self.tame, self.for_chargers = self.rng, tame, random.Random(f"{seed} chargers")
        self.billing = random.Random(f"billing {seed}")
        if tame:
            self.size_kw, self.price = 100, 1.0
        step_minutes = rng.choice([5, 10, 15, 60])
        minutes = rng.choice([None, 5, 60])
        rules = {
            "allow_grid_charging": rng.random() < 0.6,
            "allow_battery_export": rng.random() < 0.6,
            "demand_charges": [self._charge(f"c{i}", minutes) for i in range(rng.choice([0, 1, 2]))],
            "holidays": self.billing.choice([None, [sites.at(0).date()]]),
        }
        link = sites.grid(import_limit_kw=self._kw(0.05), export_limit_kw=self._kw(0.3), **rules)
        self.site = sites.site(
            *(self._generator(f"g{i}") for i in range(rng.choice([0, 0, 1, 2]))),
            *(self._battery(f"b{i}") for i in range(rng.choice([0, 1, 1, 1, 2]))),
            *(self._load(f"f{i}") for i in range(rng.choice([0, 1, 2, 3] if tame else [0, 1, 3, 12]))),
            *[link] * (rng.random() < 0.85),
            Pv(curtailable=rng.random() < 0.6, inverter_kw=self._kw(0.5) or None),
            step_minutes=step_minutes,
            unbalance_cost_per_kwh=self.price * rng.choice([10, 100]),
            reserve_kw=self._kw(0.7),
        )
        self.site = Site.model_validate(self.site.model_dump() | {"schedule": self._schedule()})
        # A generator of its own, so that a seed keeps the rest of its site.
        self.heat_rng = random.Random(f"heat {seed}")
        stores = [self._store(f"h{i}") for i in range(heat * self.heat_rng.choice([0, 0, 1, 2]))]
        self.site = self.site.model_copy(update={"heat_stores": stores})

    def _store(self, name):
        rng = self.heat_rng
        max_kw = self.size_kw * rng.choice([0.1, 0.5])
        kwh_per_degree = max(1e-3, max_kw * rng.choice([0.05, 1]))
        return sites.store(
            name,
            max_kw=max_kw,
            min_kw=max_kw * rng.choice([0, 0.2, 1]),
            min_up_minutes=rng.choice([0, 0, 90]),
            min_down_minutes=rng.choice([0, 0, 90]),
            cop=rng.choice([1, 3]),
            cop_per_degree=rng.choice([0, 0.1]),
            cools=rng.random() < 0.3,
            kwh_per_degree=kwh_per_degree,
            loss_kw_per_degree=kwh_per_degree * rng.choice([0, 0.02]),
            ambient_c=rng.choice([None, 20, 70]),
            discomfort_cost_per_degree_hour=self.price * rng.choice([0, 0.1, 100]),
        )

    def _heat(self):
        rng = self.heat_rng
        units = {
            unit.name: {
                "temperature_c": rng.choice([30, 40, 50, 59.9, 60, 65, *[None] * (not self.tame)]),
                "on": rng.random() < 0.4,
                "minutes_in_state": rng.choice([0, 60, 1e9]),
                "available": rng.random() < 0.9,
                "min_c": rng.choice([None, None, 55]),
                "max_c": rng.choice([None, None, 50]),
            }
            for unit in self.site.heat_stores
        }
        return {"heat_stores": units, "outdoor_c": rng.choice([-25, 7, 30])}

    def state(self):
        rng, site = self.rng, self.site
        hour = rng.choice([0, 11, 23]) + rng.choice([0, 0, 0.75, rng.randrange(3594) / 3600])
        if 0 < -(3600 * hour) % (60 * site.step_minutes) < 6:
            hour = int(hour)
        fields = super().state().model_dump()
        fields["grid"]["peak_kw"] = {charge.name: self._kw(0.3) for charge in site.demand_charges}
        self._earlier_peaks(fields["grid"])
        fields["grid"]["interval_kwh"] = self._kw(0.5) * site.interval_minutes / 60
        for now in fields["generators"].values():
            now["fuel_price"] = rng.choice([None, None, 0, 3])
        jobs = {unit.name: self._job(unit, hour) for unit in site.flexible_loads if rng.random() < 0.8}
        windows = [self._window(hour) for _ in range(rng.choice([0, 0, 1, 3]))]
        windows += [each.model_dump() for each in scheduled(site, sites.at(hour))]
        windows += [self._load_window(hour) for _ in range(self.for_chargers.choice([0, 1, 3]) * bool(jobs))]
        more = {"time": sites.at(hour), "flexible_loads": jobs, "limits_ahead": windows}
        return State.model_validate(fields | more | self._heat())

    def _generator(self, name):
        changes = {"fuel_price": self.rng.choice([1, 1.5])} | (
            {"cost_a": 0} if vars(self).get("tame") else {}
        )
        changes["only_in_outages"] = self.rules.random() < 0.3
        return super()._generator(name).model_copy(update=changes)

    def _battery(self, name):
        changes = {"shares_pv_inverter": self.rng.random() < 0.6, "backup_soc": self.rng.choice([None, 0.5])}
        changes["balancing_soc"] = self.rules.choice([None, 1.0])
        return super()._battery(name).model_copy(update=changes)

    def _schedule(self):
        """The oracle knows no window that gives way, so a tame site has only hard ones."""
        rng, site, rows = self.rules, self.site, []
        for _ in range(rng.choice([0, 1, 3]) if site.generators or site.batteries else 0):
            start, share = rng.choice([0, 1, 11, 12, 23]), rng.choice([0.1, 0.5, 1])
            row = {"from": f"{start}:00", "to": f"{(start + rng.choice([1, 8])) % 24}:00"}
            row |= {"generators": {}, "batteries": {}, "unless_needed": not self.tame and rng.random() < 0.6}
            for g in site.generators:
                runs = [{"run_at_kw": share * g.max_kw}] * (not self.tame)
                row["generators"][g.name] = rng.choice(
                    [{"available": False}, {"max_kw": share * g.max_kw}, *runs]
                )
            for b in site.batteries:
                full = [{"soc_min": b.balancing_soc or b.soc_max}] * (not self.tame)
                hold = {"charge_limit_kw": 0, "discharge_limit_kw": 0}
                row["batteries"][b.name] = rng.choice([{"available": False}, hold, *full])
            if site.grid and rng.random() < 0.4:
                row["grid"] = {"import_limit_kw": share * site.grid.import_limit_kw / 2}
            rows.append(row)
        return rows

    def _charge(self, name, minutes):
        # A generator of its own, so that the seeds keep the sites that they had without these keys.
        rng, price = self.billing, self._money(0.1) * 10
        tiers = [
            {"up_to_kw": self.size_kw * k / 8, "price": price * self.size_kw * k**2 / 64} for k in (1, 3, 8)
        ]
        plain = sites.charge(
            name,
            price_per_kw=price,
            floor_kw=self._kw(0.6),
            minutes=minutes,
            period=self.rng.choice(["day", "month"]),
            hours=self.rng.choice([[0, 24], [8, 12], [22, 6]]),
        )
        forms = [
            {"tiers": tiers, "price_per_kw": None},
            {"hours": [[0, 1], [11, 12]]},
            {"weekdays_only": True},
        ]
        if plain.period == "month":
            forms += [{"mean_of_days": 3}, {"ratchet_share": 0.8, "ratchet_months": 2}]
        keys = {key: each for form in forms if rng.random() < 0.45 for key, each in form.items()}
        return sites.charge(**plain.model_dump() | keys)

    def _earlier_peaks(self, grid):
        rng = self.billing
        for charge in self.site.demand_charges:
            name, count = charge.name, charge.mean_of_days
            if count > 1:
                today, *earlier = (
                    rng.choice([0, 1, 1]) * rng.random() * self.size_kw / 2 for _ in range(count + 1)
                )
                grid["day_peaks_kw"][name] = [today, *sorted(earlier, reverse=True)]
                grid["peak_kw"][name] = sum(sorted([today, *earlier])[1:]) / count
            if charge.ratchet_share:
                months = [grid["peak_kw"][name], *(rng.random() * self.size_kw / 2 for _ in range(2))]
                grid["month_peaks_kw"][name] = months
                grid["peak_kw"][name] = max(months[0], charge.ratchet_share * max(months[1:]))

    def _reward(self):
        offer = {"reward_below_kw": self.billing.random() * self.size_kw, "reward_per_kwh": 2 * self.price}
        return offer if self.billing.random() < 0.4 else {}

    def _load(self, name):
        rng, max_kw = self.rng, self._kw() / 2
        return sites.load(
            name,
            max_kw=max_kw,
            min_kw=max_kw * rng.choice([0, 0.2, 1]),
            step_kw=max_kw * self.for_chargers.choice([0, 0, 0.1, 0.35]) or None,
            min_up_minutes=rng.choice([0, 0, 0, 90]),
            min_down_minutes=rng.choice([0, 0, 0, 90]),
            interruptible=rng.random() < 0.8,
        )

    def _job(self, unit, hour):
        rng = self.rng
        hours = rng.choice([0.05, 0.25, 1, 2, 8])
        job = sites.job(
            unit.max_kw * hours * rng.choice([0.01, 0.5, 0.9, 1, 1.5]),
            hour + hours,
            on=rng.random() < 0.4,
            minutes_in_state=rng.choice([0, 60, 1e9]),
            **self._live("max_kw"),
        )
        if self.for_chargers.random() < 0.2:
            job["min_kw"] = unit.max_kw * self.for_chargers.choice([0.1, 0.4, 1])
        if self.for_chargers.random() < 0.2:
            job["worth_per_kwh"] = self.price * self.for_chargers.choice([0, 0.33, 3])
            # The oracle knows its worth only in the step in which it leaves.
            job |= {"deadline": None, "leaves": sites.at(hour + 1e-3) if self.tame else None}
        return job

    def _load_window(self, hour):
        rng = self.for_chargers
        start, unit = hour + rng.choice([-1, 0, 0.1, 1]), rng.choice(self.site.flexible_loads)
        limits = rng.choice([{"available": False}, {"max_kw": unit.max_kw * rng.random()}])
        return sites.window(
            start,
            start + rng.choice([0.5, 1.5, 5]),
            flexible_loads={unit.name: limits},
            unless_needed=not self.tame and rng.random() < 0.3,
        )

    def _window(self, hour):
        rng, site = self.rng, self.site
        start = hour + rng.choice([-1, -1, 0, 0.1, 1, 2])
        # The oracle knows targets only once they have begun.
        targets = [{"soc_min": rng.random()}] * 2 * (start <= hour or not self.tame)
        caps = [{"available": False}, {"charge_limit_kw": self._kw()}, {"soc_max": 0.6}]
        return sites.window(
            start,
            start + rng.choice([0.5, 1.5, 5]),
            grid=rng.choice([{}, {}, {"available": False}, {"import_limit_kw": self._kw()}]) | self._reward(),
            generators={
                g.name: rng.choice([{}, {"available": False}, {"max_kw": self._kw()}])
                for g in site.generators
            },
            batteries={b.name: rng.choice([{}, *caps, *targets]) for b in site.batteries},
        )
