"""One period of a demand charge as a problem of the formulation's rows, with its peaks left open."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyomo.core as pyo

from gridhelm.assets.bill_rows import add_bill, bill_inputs
from gridhelm.assets.peaks import Peaks, Slot
from gridhelm.dispatch.compiler import BUILDING, CompiledModel, Program
from gridhelm.dispatch.formulation import SiteModel
from gridhelm.plant.site import DemandCharge, Site
from gridhelm.plant.state import SOME_MONDAY

MOST_DAYS = {"month": 31, "year": 366}


@dataclass(frozen=True, slots=True)
class PeriodBill:
    problem: Program
    """Its objective is money, above what the floor bills."""
    peaks: list[int]
    own: int
    earlier: int
    """The columns of each slot's peak, of the period's, and of the highest that its ratchet reads."""


def period_bill(site: Site, charge: DemandCharge) -> PeriodBill:
    model = _model(charge.model_dump_json())
    slots = [Slot(SOME_MONDAY, 0, Peaks.empty(charge))] * len(model.columns["peak_kw"])
    problem = model.problem(bill_inputs(0, 0, slots, site.supply_kw))
    # At any duals, the problem must stay bounded.
    problem.upper[np.isinf(problem.upper)] = max(site.supply_kw, charge.floor_kw)
    own, earlier = (int(model.columns[name]) for name in ("own_kw", "earlier_kw"))
    return PeriodBill(problem, model.columns["peak_kw"].tolist(), own, earlier)


@lru_cache(maxsize=32)
def _model(charge_json: str) -> CompiledModel:
    charge = DemandCharge.model_validate_json(charge_json)
    with BUILDING:
        m = SiteModel()
        m.peak_kw = m.variable(range(MOST_DAYS[charge.period] if charge.mean_of_days > 1 else 1))
        m.own_kw, m.earlier_kw = (pyo.Var(bounds=(0, None)) for _ in range(2))
        bill = add_bill(m, 0, charge, 0, list(m.peak_kw.values()))
        m.row("own", m.own_kw >= bill.own_kw[0])
        m.row("ratchet", bill.level_kw[0] >= charge.ratchet_share * m.earlier_kw)
        m.objective = pyo.Objective(expr=bill.cost)
        return CompiledModel(m)
