"""The dynamic program for one site: when it applies, its table for today, and how that is read.

A table rests on the history and on the whole days of the past week, so it is solved once a day.
"""

from dataclasses import dataclass

import numpy as np

from gridhelm.assets.demand_charge import DemandCharge
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.estimate.daily import DailyCache
from gridhelm.dispatch.estimate.experience import Experience
from gridhelm.dispatch.estimate.outlook import Outlook, clock_hours, rated_pool
from gridhelm.dispatch.estimate.peak_program.coming import coming_days, day_kinds, has_window_to_come
from gridhelm.dispatch.estimate.peak_program.induction import Day, Storage, bills_ahead
from gridhelm.dispatch.estimate.peak_program.load_chain import LoadChain
from gridhelm.dispatch.estimate.peak_program.past import Days, steps_per_stage
from gridhelm.dispatch.estimate.peak_program.worth import BillAhead
from gridhelm.dispatch.forecast.cleaning import without_wild
from gridhelm.dispatch.observation import PAST_DAYS, Observation
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, State

LEAST_HISTORY_DAYS = 28
"""A chain expects only what it has seen. With fewer days the scenarios' stress paths are the better guard."""
LEAST_CHARGE_SHARE, LEAST_DISCHARGE_SHARE = 0.5, 0.9
"""Of the rated power, which a table assumes."""
ROOM_PARTS = 20
"""A worn or limited pool counts in such parts of its rated energy, so that a table lasts."""
MOST_CHARGES = 4
"""With a window to come. More would not be solved within a request's deadline."""
LEVELS = 24
CHARGING_SHARES = np.array([0.15, 0.45, 1.0])
"""The last levels lie above the highest load, on the way to charging at full power on top of it."""


@dataclass(frozen=True, slots=True)
class _Table:
    chain: LoadChain
    charges: list[DemandCharge]
    """Those with a window to come."""
    levels_kw: Array
    """[charge][level]"""
    bills: Array
    """[stage][node][charge][level][edge]"""


class PeakProgram:
    def __init__(self, site: Site, experience: Experience) -> None:
        self._site, self._rated, self._steps_per_stage = site, rated_pool(site), steps_per_stage(site)
        self._history = Days.of_history(site, experience)
        self._fits_site = (
            bool(site.batteries)
            and not (site.generators or site.flexible_loads)
            and len(self._history.days) >= LEAST_HISTORY_DAYS
        )
        # Today's, and the one that a plan reads after midnight.
        self._table = DailyCache(self._solve, size=2)

    def bills(self, state: State, observation: Observation, outlook: Outlook) -> dict[str, BillAhead] | None:
        """By name, for the charges with a window to come. None where the program does not apply."""
        if not self._describes(state, observation, outlook):
            return None
        site, steps, part_kwh = self._site, self._steps_per_stage, self._rated.rated_kwh / ROOM_PARTS
        today, hour = divmod(clock_hours(site, observation.timestamp), 24)
        step, room_kwh = int(hour / site.step_hours + 1e-6), max(outlook.pool.room_kwh, part_kwh)
        table = self._table(int(today), round(room_kwh / part_kwh), _whole_days(site, observation, step))
        if table is None:
            return None
        latest_kw = outlook.week_kw[: -site.steps_per_day - 1 : -1].reshape(-1, steps).sum(axis=1) / steps
        bills, shares = table.bills[step // steps], table.chain.shares(step // steps, latest_kw)
        money = (shares @ bills.reshape(len(shares), -1)).reshape(bills.shape[1:])
        return {
            charge.name: BillAhead(levels_kw, own - own[-1], room_kwh)
            for charge, levels_kw, own in zip(table.charges, table.levels_kw, money, strict=True)
        }

    def _describes(self, state: State, observation: Observation, outlook: Outlook) -> bool:
        """Not where the request tells more of the coming hours than past days can."""
        return bool(
            self._fits_site
            and not state.limits_ahead
            and np.isnan(observation.ahead[:, : SERIES.index("import_price")]).all()
            and outlook.pool.charge_kw[-1] >= LEAST_CHARGE_SHARE * self._rated.charge_kw[-1]
            and outlook.pool.discharge_kw[-1] >= LEAST_DISCHARGE_SHARE * self._rated.discharge_kw[-1]
        )

    def _solve(self, today: int, room_parts: int, week: bytes) -> _Table | None:
        site, rated = self._site, self._rated
        charges = [charge for charge in site.demand_charges if has_window_to_come(site, charge, today)]
        if not 0 < len(charges) <= MOST_CHARGES:
            return None
        read = without_wild(np.frombuffer(week, np.float32).reshape(-1, len(SERIES)), site.steps_per_day)
        by_day = read.T.reshape(len(SERIES), -1, site.steps_per_day)
        days = coming_days(site, charges, day_kinds(site, rated, self._history, by_day, today), today)
        storage = Storage(
            rated.rated_kwh * room_parts / ROOM_PARTS,
            rated.charge_efficiency,
            rated.discharge_efficiency,
            rated.wear_cost_per_kwh,
        )
        levels_kw = _levels_kw(charges, days, float(rated.charge_kw[-1]))
        prices = np.array([charge.price_per_kw for charge in charges], np.float32)
        return _Table(days[0].kind.chain, charges, levels_kw, bills_ahead(storage, prices, levels_kw, days))


def _whole_days(site: Site, observation: Observation, step: int) -> bytes:
    """The past week's, as read. They stay the same all day, and in every plan that is made on that day."""
    midnight = len(observation.past) - step
    week = observation.past[midnight - (PAST_DAYS - 1) * site.steps_per_day : midnight].astype(np.float32)
    if observation.expected_steps > step:
        week[-site.steps_per_day :] = np.nan
    return week.tobytes()


def _levels_kw(charges: list[DemandCharge], days: list[Day], charge_kw: float) -> Array:
    """[charge][level]: from the floor to more than can be imported."""
    count = LEVELS - len(CHARGING_SHARES)
    # [stage of any day], and [the same][charge]
    highest_kw = np.concatenate([day.kind.chain.net_kw.max(axis=1) for day in days])
    in_window = np.concatenate([day.in_window for day in days])
    floor_kw = np.array([charge.floor_kw for charge in charges])
    top_kw = np.maximum(
        (highest_kw[:, None] * in_window).max(axis=0), 1.1 * floor_kw + 0.1 * charge_kw + 1e-3
    )
    beyond_kw = np.maximum(highest_kw.max() + charge_kw - top_kw, 0.1 * top_kw)
    levels_kw = [np.linspace(floor_kw, top_kw, count), top_kw + np.outer(CHARGING_SHARES, beyond_kw)]
    return np.concatenate(levels_kw, dtype=np.float32).T
