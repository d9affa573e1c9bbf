"""What a user may say of a file that does not explain itself."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from gridhelm.errors import InputError

DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal["point", "comma"]
StampPosition = Literal["start", "end"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    encoding: str = "UTF-8"
    sheet: str | None = None
    header_row: int | None = None
    time_format: str | None = None
    year: int | None = None
    date_order: DateOrder | None = None
    timezone: str | None = None
    stamps: StampPosition | None = None
    decimal: DecimalMark | None = None

    @property
    def zone(self) -> tzinfo | None:
        name = self.timezone
        if name is None:
            return None
        try:
            if offset := re.fullmatch(r"(?:UTC)?([+-]\d\d:\d\d)", name):
                return datetime.strptime(offset[1], "%z").tzinfo
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise InputError(f"--timezone: {name!r} is not such as Europe/Berlin, UTC or UTC+01:00") from None


PLAIN_FILE = ReadOptions(stamps="start")
"""For history and jobs files, which commands read without options."""
