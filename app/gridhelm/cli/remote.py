"""For commands that call a running service."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gridhelm.errors import InputError

if TYPE_CHECKING:
    from gridhelm.client import Client

LOCAL_URL = "http://127.0.0.1:8000"
TIMEOUT_S = 30

ServiceUrl = Annotated[str, Option(help="The service. A key goes in GRIDHELM_API_KEY.")]


@contextmanager
def connected(url: str) -> Iterator["Client"]:
    import httpx

    from gridhelm.client import Client, GridhelmError

    try:
        client = Client(url, os.environ.get("GRIDHELM_API_KEY"), timeout_s=TIMEOUT_S)
    except (ValueError, httpx.InvalidURL) as error:
        raise InputError(str(error)) from None
    try:
        with client:
            yield client
    except GridhelmError as error:
        raise InputError(f"the service: {error}") from None
