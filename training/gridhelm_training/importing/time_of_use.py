"""A time-of-use tariff in a file of its own."""

import re
from pathlib import Path

import pandas as pd

from gridhelm.assets.tariff import MAX_RULES, Rule, RuleError, Tariff
from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm_training.history import tariff_prices
from gridhelm_training.importing.clock import Floats
from gridhelm_training.importing.export import Steps
from gridhelm_training.importing.request import ImportRequest
from gridhelm_training.importing.spelling import name_key
from gridhelm_training.importing.table import TextTable, quoted, table_headed
from gridhelm_training.importing.units import read_amounts


def read_time_of_use(path: Path, site: Site, request: ImportRequest, starts: Floats) -> Steps:
    """Each step's mean price, on the site's local clock."""
    if (table := table_headed(path, ("from", "to"), request)) is None:
        raise InputError(f"{path}: a time-of-use table needs the columns from, to and price")
    _refuse_misspelt_filters(table)
    if len(table.cells) > MAX_RULES:
        raise InputError(f"{path}: a time-of-use table may have at most {MAX_RULES:,} rows")
    column = table.column(request.columns[0] if request.columns else "price", partly=True)
    prices = read_amounts(table, column, request).values
    table.refuse(prices.isna(), column, "is not a price")
    texts = [_texts(table, name) for name in ("from", "to", "days", "months")]
    try:
        tariff = Tariff.of(list(map(Rule, prices, *texts)), site.holidays)
    except RuleError as error:
        if error.rule is None:
            raise InputError(f"{table.source}: {error}") from None
        raise table.error(table.cells.index[error.rule], str(error)) from None
    by_step = tariff_prices(tariff, request.zone or site.zone, site.step_minutes, starts)
    return Steps(pd.Series(by_step, starts), [f"Read a tariff of {len(prices)} rows."])


def _texts(table: TextTable, name: str) -> list[str]:
    column = table.find(name)
    return [""] * len(table.cells) if column is None else table.text(column).tolist()


def _refuse_misspelt_filters(table: TextTable) -> None:
    """A column that was meant to narrow the rows down must not be overlooked."""
    for name in table.names:
        if name_key(name) not in ("days", "months") and re.search("day|month|season", name_key(name)):
            raise InputError(f"{table.source}: rename column {quoted(name)} to 'days' or 'months'")
