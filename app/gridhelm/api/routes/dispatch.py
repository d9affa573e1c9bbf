"""POST /dispatch. It reads its own parameters: FastAPI's injection would cost as much as the commit."""

import asyncio
import codecs
import re
from collections.abc import Callable
from typing import TypeVar

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from gridhelm.api.access import Role, site_for
from gridhelm.api.dependencies import grant_of, service_of
from gridhelm.api.openapi import DISPATCH_OPERATION, IDEMPOTENCY_KEY_PATTERN
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.telemetry import FieldError
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.plans import PlannedAnswer

MAX_BODY_BYTES = 1_000_000
BODY_TIMEOUT_S = 10
# Pydantic would read "2027012114" as Unix time. One search costs less than a validator on each point.
DIGITS_FOR_A_TIME = re.compile(rb'"(timestamp|from|until)"\s*:\s*"[-+]?[\d.]+"')
FLAGS = {"true": True, "1": True, "false": False, "0": False}

Body = TypeVar("Body")

router = APIRouter(tags=["dispatch"])


@router.post("/dispatch", response_model=PlannedAnswer, openapi_extra=DISPATCH_OPERATION)
async def dispatch(request: Request) -> Response:
    """Decide the rest of this step from live readings. The decision is stored before it is answered."""
    service = service_of(request)
    grant = grant_of(request)
    flags, key = read_flags(request, "dry_run", "plan"), _idempotency_key(request)
    body = await read_body(request)
    sent = parse_body(DispatchRequest.model_validate_json, DispatchRequest, body)
    served = site_for(service.fleet, grant, sent.site, Role.READ if "dry_run" in flags else Role.DISPATCH)
    served = await service.up_to_date(served)
    call = Intake.read(
        served, sent, body.decode(), key, service.overrides.joining(served.name, sent.timestamp)
    )
    answer = await service.dispatch(call, dry_run="dry_run" in flags, plan="plan" in flags)
    return Response(answer, media_type="application/json")


def read_flags(request: Request, *known: str) -> set[str]:
    """Those that are true. A misspelt flag must not turn a what-if into a stored decision."""
    given = request.query_params.multi_items() if request.scope["query_string"] else []
    for name, value in given:
        if name not in known or value.lower() not in FLAGS:
            flags = " and ".join(f"{each}=true" for each in known)
            raise FieldError(name[:64], f"the query may only hold {flags}, or false in place of true")
    return {name for name, value in given if FLAGS[value.lower()]}


def _idempotency_key(request: Request) -> str | None:
    key = request.headers.get("idempotency-key")
    if key is not None and not re.fullmatch(IDEMPOTENCY_KEY_PATTERN, key):
        raise FieldError("Idempotency-Key", "must be 1 to 255 printable ASCII characters")
    return key


async def read_body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"body: it did not arrive within {BODY_TIMEOUT_S} s.") from None
    return bytes(body).removeprefix(codecs.BOM_UTF8)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"body: it may hold at most {MAX_BODY_BYTES:,} bytes.")


def parse_body(validate: Callable[[bytes], Body], model: type[Body], body: bytes) -> Body:
    """The fields of `model` are suggested for a misspelt or misplaced one."""
    if found := DIGITS_FOR_A_TIME.search(body):
        raise FieldError(
            found[1].decode(), "must be ISO 8601 with an offset, such as 2027-01-21T14:00:00+01:00"
        )
    try:
        return validate(body)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False, include_context=False)
        raise RequestValidationError(
            [{**fault, "loc": ("body", *fault["loc"]), "model": model} for fault in faults]
        ) from None
