"""What every kind needs to refuse a reading by name."""

from collections.abc import Collection

from gridhelm.errors import FieldError, suggestion

ON_SHARE_OF_RATING = 0.02
WATTS_FACTOR = 10
LEAST_NOISE_KW = 0.5


def refuse_unknown(field: str, sent: Collection[str], known: Collection[str]) -> None:
    for name in sent:
        if name not in known:
            raise FieldError(
                f"{field}.{name[:64]}", f"the site has no such asset{suggestion(name[:64], known)}"
            )


def require_all(field: str, sent: Collection[str], known: Collection[str]) -> None:
    refuse_unknown(field, sent, known)
    for name in known:
        if name not in sent:
            raise FieldError(
                f"{field}.{name}", "is missing; send every asset, with `available: false` if it is out"
            )


def checked_kw(field: str, power_kw: float, lowest_kw: float, highest_kw: float) -> float:
    if power_kw > highest_kw:
        raise FieldError(field, f"{power_kw:g} is above {highest_kw:g} kW; it looks like watts, send kW")
    if power_kw < lowest_kw:
        raise FieldError(field, f"{power_kw:g} kW is too far below 0 for meter noise; check the sign")
    return power_kw
