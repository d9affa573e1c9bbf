"""The critic as rows of the formulation. Every piece is convex, so it adds no binary.

On the state after the first step:  Σₖ riskₖ·missingₖ + w·x + Σⱼ cⱼ·relu(Aⱼ·x + bⱼ)
On each scenario's last state:      −Σₖ worthₖ·storedₖ + price·owed + Σₖ priceₖ·riseₖ
"""

from typing import Any

from gridhelm.assets.kind import PATH
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.compiler import Model
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm.dispatch.prior.days import cells_of
from gridhelm.dispatch.prior.risk import SPANS
from gridhelm.plant.site import Site

END_PARTS = 4


def add_critic(site: Site, hinges: Array, m: Model) -> Any:
    _add_risk(m, site)
    _add_end_of_storage(m)
    _add_peaks(m)
    return _learned(m, site, hinges)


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


def _add_peaks(m: Model) -> None:
    """In place of the tariff's price, which the answer's cost keeps."""
    m.rise_kw = m.variable(m.demand_charges, m.periods, range(SPANS), m.whole_path)
    for c, p in m.billed_kw:
        rise_kw = sum(m.rise_kw[c, p, k, PATH] for k in range(SPANS))
        m.row("critic_peak", m.period_peak_kw[c, p, PATH] <= m.billed_kw[c, p] + rise_kw)


def _learned(m: Model, site: Site, hinges: Array) -> Any:
    """Each of x is a + b × a column. The state sets b, and each a is folded into an offset."""
    columns = [m.component(name)[unit, 0] for name, unit in (each.column for each in state_variables(site))]
    controls, each = range(len(columns)), range(len(hinges))
    m.control_slope, m.control_cost, m.hinge_offset = (
        m.parameter(controls),
        m.parameter(controls),
        m.parameter(each),
    )
    m.hinge, m.fixed_value = m.variable(each, m.steps[:1]), m.parameter()
    for j, row in enumerate(hinges.tolist()):
        total = sum(a * m.control_slope[i] * columns[i] for i, a in enumerate(row) if a)
        m.row("critic_hinge", m.hinge[j, 0] >= total + m.hinge_offset[j])
    return m.fixed_value + sum(m.control_cost[i] * columns[i] for i in controls)
