"""In words: the order that a decision leaves standing, and the peaks and limits ahead of it."""

from collections.abc import Iterator

from gridhelm.api.page.case import Case
from gridhelm.api.page.wording import sentence
from gridhelm.assets.demand_charge import metered
from gridhelm.assets.peaks import Peaks, peaks_of
from gridhelm.assets.words import by_sign, kw, meets
from gridhelm.dispatch.order import GridBand, Mode
from gridhelm.runtime.override import window_of

MODES: dict[Mode, str] = {
    "self_consume": "covers the load and stores any surplus",
    "hold": "keeps its charge",
    "charge_surplus": "stores any surplus, and keeps its charge",
    "cover_load": "covers the load, and stores no surplus",
    "charge": "charges at its set-point",
    "discharge": "discharges at its set-point",
}


def standing_order(case: Case) -> Iterator[str]:
    answer = case.answer
    if answer.grid_band:
        yield from _band(case, answer.grid_band)
    if answer.follower:
        yield f"Off the grid, {answer.follower} takes up what load and PV do."
    for name, point in answer.batteries.items():
        if point.mode:
            yield f"If its inverter takes only modes, {name} {MODES[point.mode]}."


def peaks(case: Case) -> Iterator[str]:
    site, state = case.site, case.state
    if not site.demand_charges:
        return
    reached_kw = metered(site, state, max(case.answer.grid_kw, 0.0), case.answer.valid_until).reached_kw
    for own in peaks_of(site, state):
        charge, peak_kw, billed_kw = own.charge, own.own_kw, own.billed_kw
        start, end = charge.period_of(site.zone, state.time)
        floor = "the floor" if billed_kw == charge.floor_kw else "the ratchet's level"
        under_floor = f", under {floor} of {kw(billed_kw)}" if peak_kw < billed_kw else ""
        words = (
            f"{charge.name}: {kw(peak_kw)} so far{_days(own)}{under_floor}, which bills "
            f"{case.words.money(charge.bill(billed_kw))}. The period ends at "
            f"{case.words.when(end)}, and {(state.time - start) / (end - start):.0%} of it has passed."
        )
        if charge.name in reached_kw and not meets(reached_kw[charge.name], own.peak_kw):
            words += f" This decision takes the peak to {kw(reached_kw[charge.name])}."
        if case.expected and (tier := case.expected.plan_summary.tiers.get(charge.name)):
            which = "the highest tier" if tier.up_to_kw is None else f"the tier up to {kw(tier.up_to_kw)}"
            words += f" The plan aims for {which}, which bills {case.words.money(tier.price)}."
        if not charge.applies(site, site.start_of(state.time, site.interval_minutes)):
            words += " Import at this time does not count."
        yield words


def _days(own: Peaks) -> str:
    return f" as the mean of the {own.charge.mean_of_days} highest days" if own.days_kw else ""


def limits_ahead(case: Case) -> Iterator[str]:
    """Those that the EMS sent, and the next of each row of the site's schedule."""
    rows_told: set[int | None] = set()
    overrides = [window_of(case.site, each) for each in case.answer.overrides]
    for window in sorted(case.state.limits_ahead, key=lambda each: each.start):
        if (
            window.until > case.state.time
            and window not in overrides
            and window.schedule_row not in rows_told - {None}
            and (words := case.words.window(window))
        ):
            rows_told.add(window.schedule_row)
            yield sentence(words if window.schedule_row is None else f"by the site's schedule, {words}")


def overrides(case: Case) -> Iterator[str]:
    for each in case.answer.overrides:
        set_at = case.words.when(each["set_at"])
        yield f"{case.words.override(each)} It was set at {set_at}, with the role {each['set_by']}."


def _band(case: Case, band: GridBand) -> Iterator[str]:
    low, high, link = _flow(band.low_kw), _flow(band.high_kw), case.limits.grid
    if case.answer.batteries and meets(band.low_kw, band.high_kw):
        yield f"Move the batteries to hold the grid at {low}."
    elif case.answer.batteries:
        total_kw = sum(case.decision.battery_kw.values())
        held = by_sign(total_kw, f"discharging {kw(total_kw)}", f"charging {kw(total_kw)}", "at rest")
        yield (
            f"Keep the batteries {held} while the grid is between {low} and {high}. "
            "Beyond that, move them to hold it at the edge."
        )
    if case.site.pv.curtailable and meets(band.curtail_below_kw, link.high_kw) and link.high_kw > 0:
        yield "Curtail PV as far as the grid can replace it."
    elif case.site.pv.curtailable and band.curtail_below_kw > 0:
        yield f"Curtail PV to keep up {_flow(band.curtail_below_kw)}."
    elif case.site.pv.curtailable:
        yield f"Curtail PV to keep export within {kw(band.curtail_below_kw)}."


def _flow(grid_kw: float) -> str:
    return by_sign(grid_kw, f"{kw(grid_kw)} of import", f"{kw(grid_kw)} of export", "0 kW")
