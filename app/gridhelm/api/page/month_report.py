"""A month on one page, for the site's owner."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from gridhelm import assets
from gridhelm.api.page.wording import Wording
from gridhelm.assets.words import kw
from gridhelm.plant.decision import PENALTIES
from gridhelm.runtime.saving.opening import INVERTERS_RULE, PARTS, Alternative, opening
from gridhelm.runtime.saving.period import ComparedPeak, Figures, Period

CHART_HEIGHT = 100
ENERGIES = {
    "load_kwh": "Load",
    **{f"{energy.name}_kwh": energy.words for energy in assets.ENERGIES},
    "pv_kwh": "PV used",
    "generator_kwh": "Generated",
    "import_kwh": "Imported",
    "export_kwh": "Exported",
    "unserved_kwh": "Load that went unserved",
    "missed_kwh": "Missed by jobs at their deadlines",
}

_TEMPLATES = Environment(
    loader=PackageLoader("gridhelm.api.page"), autoescape=True, undefined=StrictUndefined
)


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


class Bar(NamedTuple):
    day: int
    top: float
    height: float
    is_loss: bool


def month_report(words: Wording, month: date, hours: float, period: Period) -> str:
    """`hours` is the month's length."""
    site, total = words.site, period.total
    # Floors, and peaks from before the first call. No controller changes them.
    fixed = sum(p.cost - p.added_cost for p in period.peaks if p.since.astimezone(site.zone).date() >= month)
    alternatives = {}
    if total.saving is not None and total.baseline_costs:
        rule = total.baseline_costs
        alternatives[INVERTERS_RULE] = Alternative(
            rule.paid + fixed, total.saving, total.stored_value or 0.0, rule.penalties
        )
    who = "gridhelm" if alternatives or not total.unfollowed_hours else "gridhelm's orders"
    savings = {day.day.day: day.saving for day in period.days if day.saving is not None and alternatives}
    best = max(savings, key=savings.__getitem__, default=0)
    return _TEMPLATES.get_template("month.html").render(
        title=f"{site.name}: {month:%B %Y}",
        coverage=f"gridhelm was called for {total.hours:,.0f} of the month's {hours:,.0f} hours.",
        verdict=opening(who, site.currency, total.paid + fixed, total.penalties, alternatives),
        notes=[each.message for each in period.warnings],
        bars=list(_bars(savings)),
        bars_in_words=savings and f"The best day was {best} {month:%B}, with {words.money(savings[best])}.",
        tables=[
            _bill(words, total, fixed, bool(alternatives)),
            _peaks(words, period, bool(alternatives)),
            _energy(total),
        ],
        metered_percent=round(100 * total.metered.hours / total.hours) if total.metered else 0,
    )


def _bill(words: Wording, total: Figures, fixed: float, is_compared: bool) -> Table:
    ours = total.costs.model_copy(update={"grid": total.costs.grid + total.paid - total.costs.paid})
    sides = [ours, *([total.baseline_costs] if is_compared and total.baseline_costs else [])]
    parts = {
        PARTS.get(part, part): [getattr(each, part) for each in sides]
        for part, _ in ours
        if part not in PENALTIES
    }
    parts["demand charges that no control changes"] = [fixed] * len(sides)
    rows = {name: costs for name, costs in parts.items() if any(round(each, 2) for each in costs)}
    rows["total"] = [each.paid + fixed for each in sides]
    headings = ["With gridhelm", "With the inverter's own rule"][: len(sides)]
    return Table(
        "The bill", headings, [[name.capitalize(), *map(words.money, costs)] for name, costs in rows.items()]
    )


def _peaks(words: Wording, period: Period, is_compared: bool) -> Table:
    """Of a daily charge, only the month's highest."""
    daily = {charge.name for charge in words.site.demand_charges if charge.period == "day"}
    shown = {
        (peak.name, None if peak.name in daily else peak.since): peak
        for peak in sorted(period.peaks, key=lambda peak: peak.peak_kw)
    }

    def row(peak: ComparedPeak) -> list[str]:
        first, last = (
            each.astimezone(words.site.zone) for each in (peak.since, peak.until - timedelta(seconds=1))
        )
        days = " to ".join(dict.fromkeys(f"{each.day} {each:%b}" for each in (first, last)))
        set_at = words.when(peak.set_at) if peak.set_at else "–"
        rule = ["–" if peak.baseline_kw is None else kw(peak.baseline_kw)] if is_compared else []
        return [f"{peak.name}, {days}", set_at, kw(peak.peak_kw), *rule]

    headings = ["Set at", "With gridhelm", *(["With the inverter's own rule"] if is_compared else [])]
    return Table(
        "Peaks", headings, [row(peak) for peak in sorted(shown.values(), key=lambda peak: peak.since)]
    )


def _energy(total: Figures) -> Table:
    energies_kwh = {name: getattr(total, name) for name in ENERGIES}
    for name in ("import_kwh", "export_kwh") if total.metered else ():
        energies_kwh[name] += getattr(total.metered, name) - getattr(total.metered, f"decided_{name}")
    rows = [[ENERGIES[name], f"{kwh:,.1f}"] for name, kwh in energies_kwh.items() if round(kwh, 1)]
    return Table("Energy", ["kWh"], rows)


def _bars(savings: dict[int, float]) -> Iterator[Bar]:
    high, low = max([0.0, *savings.values()]), min([0.0, *savings.values()])
    scale = CHART_HEIGHT / (high - low or 1)
    for day, saving in savings.items():
        yield Bar(
            day,
            round(scale * (high - max(saving, 0)), 1),
            max(0.5, round(scale * abs(saving), 1)),
            saving < 0,
        )
