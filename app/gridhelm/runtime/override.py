"""An override: a window of limits that an operator has set, and that joins each request of its site."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Annotated, Any, Required, cast

from pydantic import Field, with_config

from gridhelm.assets.records import STRICT, Notice, UtcTime
from gridhelm.assets.words import when
from gridhelm.errors import FieldError
from gridhelm.plant.limits_ahead import NAMED_KINDS, LimitsWindow, WindowReading, read_windows
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

LONGEST = timedelta(days=366)


@with_config(STRICT)
class Override(WindowReading, total=False):
    name: Required[str]
    set_by: Required[Annotated[str, Field(description="The role of the key that set it")]]
    set_at: Required[Annotated[UtcTime, Field(description="By the server's clock")]]


def reading_of(override: Override) -> WindowReading:
    return cast(WindowReading, {key: each for key, each in override.items() if key in _WINDOW_KEYS})


def window_of(site: Site, override: Override) -> LimitsWindow:
    return read_windows(site, [reading_of(override)])[0]


def joined(request: DispatchRequest, overrides: Sequence[Override]) -> DispatchRequest:
    if not overrides:
        return request
    return request.model_copy(update={"limits_ahead": [*request.limits_ahead, *map(reading_of, overrides)]})


def check(site: Site, override: Override) -> None:
    """Raises FieldError for one that could not do what its operator means."""
    try:
        window = window_of(site, override)
    except FieldError as error:
        raise FieldError(error.field.removeprefix("limits_ahead[0]."), error.reason) from None
    if window.until - window.start > LONGEST:
        raise FieldError(
            "until", f"an override may last {LONGEST.days} days; change the site file for longer"
        )
    if window.grid and site.grid is None:
        raise FieldError("grid", "the site has no grid")
    if all(limit.value is True for limit in window.announced()):
        raise FieldError("body", f"it sets no limit; give one under grid, {', '.join(NAMED_KINDS)}")


def fitted(site: Site, override: Override) -> tuple[Override, list[Notice]]:
    """Without the assets that have left the site file since, which must not get its requests refused."""
    fields, notices = dict[str, Any](override), []
    for kind in fields.keys() & NAMED_KINDS:
        names = {unit.name for unit in getattr(site, kind)}
        for name in sorted(fields[kind].keys() - names):
            message = f"The override {override['name']} names {name}, which the site file no longer has."
            notices.append(Notice(code="override_unused", message=message))
        fields[kind] = {name: limits for name, limits in fields[kind].items() if name in names}
    return cast(Override, fields), notices


def beginning_within_step(site: Site, state: State, overrides: Sequence[Override]) -> Iterator[Notice]:
    for override in overrides:
        if state.time < override["from"] < state.end(site):
            begins = f"The override {override['name']} begins at {when(override['from'], site.zone)}"
            yield Notice(code="window_within_step", message=f"{begins}, within this step; call again then.")


_WINDOW_KEYS = WindowReading.__annotations__.keys()
