"""The parts of the OpenAPI document that FastAPI cannot derive from the routes."""

from typing import Any

from fastapi import APIRouter, FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from pydantic.json_schema import models_json_schema

from gridhelm.api.problems import MEDIA_TYPE, Problem
from gridhelm.plant.request import DispatchRequest

SCHEMAS = "#/components/schemas/"
IDEMPOTENCY_KEY_PATTERN = r"^[ -~]{1,255}$"

DESCRIPTION = """Tells a microgrid what to do next.

Power is kW at the AC bus, energy is kWh, SOC is a fraction of 1, and prices are per kWh in the site's
currency. **Positive power feeds the bus**: a battery discharging, the grid importing. Timestamps are ISO 8601
with an offset; answers are in UTC.
"""

EXAMPLE_REQUEST = {
    "site": "demo",
    "timestamp": "2027-01-21T14:00:00+01:00",
    "load_kw": 412.0,
    "pv_kw": 96.0,
    "import_price": 3.1,
    "batteries": {"ess": {"soc": 0.55}},
    "generators": {"dg1": {"power_kw": 150}, "dg2": {"power_kw": 120}, "dg3": {"power_kw": 0}},
}

DISPATCH_OPERATION = {
    "security": [{"HTTPBearer": []}],
    "parameters": [
        {
            "name": "dry_run",
            "in": "query",
            "description": "Solve without storing the decision or learning from the readings",
            "schema": {"type": "boolean", "default": False},
        },
        {
            "name": "plan",
            "in": "query",
            "description": "Add what the policy expects to do in the coming 24 hours or more",
            "schema": {"type": "boolean", "default": False},
        },
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "Sent again for a site, the same body gets the first answer and another gets 409",
            "schema": {"type": "string", "pattern": IDEMPOTENCY_KEY_PATTERN},
        },
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {"schema": {"$ref": f"{SCHEMAS}DispatchRequest"}, "example": EXAMPLE_REQUEST}
        },
    },
}

OVERRIDE_OPERATION = {
    "parameters": [
        {
            "name": "dry_run",
            "in": "query",
            "description": "Set nothing, and give what it is expected to cost",
            "schema": {"type": "boolean", "default": False},
        }
    ],
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"$ref": f"{SCHEMAS}WindowReading"}}},
    },
}

PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": {MEDIA_TYPE: {"schema": {"$ref": f"{SCHEMAS}Problem"}}}}
    for status, meaning in {
        "4XX": "Refused; nothing is stored",
        "503": "Try again after `Retry-After` seconds",
    }.items()
}


router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def docs() -> Response:
    """FastAPI's own page asks for /openapi.json from the root, which a proxy's sub-path does not hold."""
    return get_swagger_ui_html(openapi_url="openapi.json", title="gridhelm")


class DocumentedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        models = [(model, "validation") for model in (DispatchRequest, Problem)]
        _, schemas = models_json_schema(models, ref_template=SCHEMAS + "{model}")  # type: ignore[arg-type]
        document["components"]["schemas"].update(schemas["$defs"])
        return document
