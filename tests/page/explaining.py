"""Explanations of hand-made set-points."""

import json
from datetime import UTC, datetime, timedelta

from gridhelm.api.page.case import Case
from gridhelm.api.page.explanation import explain
from gridhelm.dispatch.expected_plan import ExpectedPlan
from gridhelm.plant.request import DispatchRequest
from gridhelm.runtime.answer import Answer
from tests.sites import grid

NOON = datetime(2025, 1, 21, 12, tzinfo=UTC)
READINGS = {"timestamp": NOON.isoformat(), "load_kw": 50, "pv_kw": 0, "import_price": 0.2}
LINK = grid(export_price_factor=0.5)


def explained(of, sent, plan=(), jobs=(), **answered):
    request = DispatchRequest.model_validate_json(json.dumps(READINGS | sent))
    zeros = dict.fromkeys(("grid_kw", "pv_kw", "curtailed_kw", "unbalance_kw", "reserve_miss_kw", "cost"), 0)
    rest = {
        **dict.fromkeys(("id", "pv_limit_kw")),
        "model_version": "v1",
        "site": of.name,
        "status": "optimal",
        "valid_from": NOON,
        "valid_until": NOON + timedelta(minutes=of.step_minutes),
        "generators": {},
        "batteries": {},
        "costs": dict.fromkeys(("fuel", "starts", "grid", "wear", "unbalance"), 0),
        "warnings": [],
    }
    summary = {"jobs": dict(jobs), "costs": {}, "unserved_kwh": sum(row.unbalance_kw for row in plan[1:])}
    expected = ExpectedPlan(plan=plan, plan_summary=summary) if plan else None
    return explain(Case.of(of, request, Answer.model_validate(zeros | rest | answered), expected))


def with_generator(of, reading, power_kw, **answered):
    point = {"on": power_kw > 0, "power_kw": power_kw}
    return explained(of, {"generators": {"gen": reading}}, generators={"gen": point}, **answered)


def with_battery(of, reading, power_kw, value_per_kwh=None, sent=(), mode=None, **answered):
    point = {"power_kw": power_kw, "soc_after": 0.5, "value_per_kwh": value_per_kwh, "mode": mode}
    return explained(of, {"batteries": {"ess": reading}, **dict(sent)}, batteries={"ess": point}, **answered)
