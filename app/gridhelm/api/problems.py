"""The one shape of every error: application/problem+json (RFC 9457)."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from gridhelm.errors import InputError
from gridhelm.plant.layout import EACH, Path, advice, homes_of, layout_of
from gridhelm.plant.request import (
    METERS_TAG,
    NUMBER_TAG,
    DispatchRequest,
)
from gridhelm.plant.site import Site
from gridhelm.plant.telemetry import FieldError
from gridhelm.registry.store import NotFoundError
from gridhelm.runtime.errors import ConflictError, UnavailableError

MEDIA_TYPE = "application/problem+json"
MOST_FAULTS_SHOWN = 20
FRACTIONS = {"soc", "soc_min", "soc_max", "state_of_health"}


class Fault(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault] = []


def problem(
    status: int, detail: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(faults))
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def install_handlers(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, InputError, UnavailableError, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case RequestValidationError():
            faults = [_fault(each) for each in error.errors()[:MOST_FAULTS_SHOWN]]
            return problem(422, "; ".join(f"{fault.field}: {fault.message}" for fault in faults), faults)
        case FieldError():
            return problem(422, str(error), [Fault(field=error.field, message=error.reason)])
        case UnavailableError():
            return problem(503, str(error), headers={"Retry-After": "1"})
        case ConflictError():
            return problem(409, str(error))
        case InputError():
            return problem(404 if isinstance(error, NotFoundError) else 422, str(error))
    return problem(500, "The service failed; its log has the cause.")


def _fault(error: Mapping[str, Any]) -> Fault:
    """`loc` starts with the part of the request: body, query, path or header."""
    part, *path = (step for step in error["loc"] if step not in (NUMBER_TAG, METERS_TAG))
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:64]}" for step in path)
    return Fault(field=field.removeprefix(".") or part, message=_message(error, path))


def _message(error: Mapping[str, Any], path: list[Any]) -> str:
    if error["type"] == "extra_forbidden":
        return f"unknown field{_advice_on_unknown(error['model'], path)}"
    if error["type"] == "less_than_equal" and path[-1] in FRACTIONS:
        return "a fraction of 1 is expected, such as 0.65 for 65%"
    if error["type"] == "timezone_aware":
        return "needs a UTC offset, such as +01:00 or Z"
    return str(error["msg"]).removeprefix("Value error, ")


def _advice_on_unknown(model: Any, path: list[Any]) -> str:
    if found := advice(layout_of(model), path, _place):
        return found
    if homes := homes_of(layout_of(DispatchRequest), path[-1]):
        return f"; it belongs in a request, {_place(homes[0])}"
    return "; it belongs in the site file" if homes_of(layout_of(Site), path[-1]) else ""


def _place(path: Path) -> str:
    return f"in {'.'.join(path).replace(f'.{EACH}', EACH)}" if path else "at the top level"
