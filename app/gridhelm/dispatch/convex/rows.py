"""The critic as rows of the formulation. Every piece is convex, so it adds no binary.

On the state after the first step:  Σₖ riskₖ·missingₖ
On each scenario's last state:      −Σₖ worthₖ·storedₖ + price·owed + Σₖ priceₖ·riseₖ
"""

from gridhelm.assets.kind import PATH
from gridhelm.dispatch.compiler import Model
from gridhelm.dispatch.prior.days import cells_of
from gridhelm.dispatch.prior.peak_curves import spans_of
from gridhelm.plant.site import Site

END_PARTS = 4


def add_critic(site: Site, m: Model) -> float:
    _add_risk(m, site)
    _add_end_of_storage(m)
    _add_peaks(m, site)
    # Each new variable has its cost as an input.
    return 0.0


def _add_risk(m: Model, site: Site) -> None:
    """What is stored, and what is missing from each cell of the risk's curve, add up to its room."""
    first = m.steps[:1] if m.batteries else range(0)
    m.counted_kwh, m.room_kwh = m.parameter(m.batteries), m.parameter(first)
    m.missing_kwh = m.variable(range(cells_of(site)), first)
    for t in first:
        stored_kwh = sum(m.counted_kwh[b] * m.soc[b, t] for b in m.batteries)
        m.row("critic_risk", stored_kwh + sum(m.missing_kwh.values()) >= m.room_kwh[t])


def _add_end_of_storage(m: Model) -> None:
    m.is_last, m.end_soc = m.parameter(m.steps), m.variable(m.batteries, range(END_PARTS), m.whole_path)
    for b in m.batteries:
        last_soc = sum(m.is_last[t] * m.soc[b, t] for t in m.steps)
        m.row("critic_end", sum(m.end_soc[b, k, PATH] for k in range(END_PARTS)) <= last_soc)


def _add_peaks(m: Model, site: Site) -> None:
    """In place of the tariff's price, which the answer's cost keeps."""
    spans = range(spans_of(site))
    m.rise_kw = m.variable(m.demand_charges, m.periods, spans, m.whole_path)
    for c, p in m.billed_kw:
        rise_kw = sum(m.rise_kw[c, p, k, PATH] for k in spans)
        m.row("critic_peak", m.period_peak_kw[c, p, PATH] <= m.billed_kw[c, p] + rise_kw)
