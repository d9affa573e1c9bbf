"""V as rows of the formulation. Every piece is convex, so it adds no binary."""

from typing import Any

from gridhelm.assets.battery import pool_shares
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.compiler import Model
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm.dispatch.estimate.job_worth import JOB_SEGMENTS
from gridhelm.dispatch.estimate.peak_worth import SPANS
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS
from gridhelm.plant.site import Site

FAR = 1e6


def add_value(site: Site, hinges: Array, m: Model) -> Any:
    """Each control is a + b × a column. The state sets b, and each a is folded into a constant."""
    columns = [m.component(name)[unit, 0] for name, unit in (each.column for each in state_variables(site))]
    controls, batteries = range(len(columns)), range(len(site.batteries))
    # V may leave part of a charge out of account, so more charge is never worth less than nothing.
    m.least_worth = m.parameter(batteries)
    m.idle_soc = m.variable(batteries)
    value = -sum(m.least_worth[b] * m.idle_soc[b] for b in batteries)
    for b in batteries:
        columns[b] = columns[b] - m.idle_soc[b]
        m.row("critic_idle", columns[b] >= 0)
    m.control_slope, m.control_cost, m.fixed_value = (
        m.parameter(controls),
        m.parameter(controls),
        m.parameter(),
    )
    value += m.fixed_value + sum(m.control_cost[i] * columns[i] for i in controls)
    moved = [m.control_slope[i] * columns[i] for i in controls]
    value += _hinges(m, hinges, moved) + _peaks(m, site) + _jobs(m, site)
    return value + (_segments(m, site, moved) if site.batteries else 0)


def _hinges(m: Model, hinges: Array, moved: list[Any]) -> Any:
    """Σⱼ cⱼ·hingeⱼ, with hingeⱼ ≥ Aⱼ·x + bⱼ and hingeⱼ ≥ 0"""
    each = range(len(hinges))
    m.hinge_weight, m.hinge_offset = m.parameter(each), m.parameter(each)
    m.hinge = m.variable(each, bounds=lambda _: (0, FAR))
    for j, row in enumerate(hinges.tolist()):
        total = sum(a * x for a, x in zip(row, moved, strict=True) if a)
        m.row("critic_hinge", m.hinge[j] >= total + m.hinge_offset[j])
    return sum(m.hinge_weight[j] * m.hinge[j] for j in each)


def _segments(m: Model, site: Site, moved: list[Any]) -> Any:
    """−Σₖ worthₖ·segmentₖ, which add up to the pool. The outer ones stretch, for a SOC out of range."""
    segments = range(SEGMENTS)
    beyond = SEGMENTS / min(battery.soc_max - battery.soc_min for battery in site.batteries)
    m.segment_worth, m.pool_offset = m.parameter(segments), m.parameter()
    m.segment = m.variable(segments, bounds=lambda k: (-beyond * (k == 0), 1 + beyond * (k == SEGMENTS - 1)))
    pooled = m.pool_offset + sum(share * fill for share, fill in zip(pool_shares(site), moved, strict=False))
    m.row("critic_segments", sum(m.segment[k] for k in segments) == SEGMENTS * pooled)
    return -sum(m.segment_worth[k] * m.segment[k] for k in segments)


def _peaks(m: Model, site: Site) -> Any:
    """Σₖ priceₖ·riseₖ, where the parts add up to the peak's rise. The first reaches the lowest span."""
    charges, parts = range(len(site.demand_charges)), range(1 + SPANS)
    m.rise_price, m.rise_kw = m.parameter(charges, parts), m.variable(charges, parts)
    for c in charges:
        m.row("critic_rise", sum(m.rise_kw[c, k] for k in parts) == m.peak_rise_kw[c, 0])
    return sum(m.rise_price[c, k] * m.rise_kw[c, k] for c in charges for k in parts)


def _jobs(m: Model, site: Site) -> Any:
    """−Σₖ worthₖ·servedₖ, where the parts add up to a job's power."""
    loads, parts = range(len(site.flexible_loads)), range(JOB_SEGMENTS)
    m.served_worth, m.served_kw = m.parameter(loads, parts), m.variable(loads, parts)
    for f in loads:
        m.row("critic_served", sum(m.served_kw[f, k] for k in parts) == m.flexible_kw[f, 0])
    return -sum(m.served_worth[f, k] * m.served_kw[f, k] for f in loads for k in parts)
