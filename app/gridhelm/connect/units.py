"""Between a sensor's or a device's unit and gridhelm's. A field's name says what it measures."""

from typing import Literal, NamedTuple

Quantity = Literal["power", "energy", "price", "temperature", "fraction", "duration"]


class Scale(NamedTuple):
    """gridhelm's value = the other value × `factor` + `offset`"""

    factor: float
    offset: float = 0.0


OWN_UNITS = {"power": "kW", "energy": "kWh", "temperature": "°C", "duration": "min"}
CELSIUS, FAHRENHEIT = Scale(1), Scale(5 / 9, -160 / 9)
SCALES: dict[Quantity, dict[str, Scale]] = {
    "power": {"W": Scale(1e-3), "kW": Scale(1), "MW": Scale(1e3)},
    "energy": {"Wh": Scale(1e-3), "kWh": Scale(1), "MWh": Scale(1e3)},
    "temperature": {"°C": CELSIUS, "C": CELSIUS, "°F": FAHRENHEIT, "F": FAHRENHEIT, "K": Scale(1, -273.15)},
    "fraction": {"%": Scale(0.01), "fraction": Scale(1)},
    "duration": {"s": Scale(1 / 60), "min": Scale(1), "h": Scale(60)},
}
HUNDREDTHS = ("c", "¢", "ct", "cent", "cents", "eurocent", "p", "pence", "øre", "öre", "ore", "rp", "gr")


def quantity_of(name: str) -> Quantity | None:
    if name.endswith(("import_price", "export_price", "_per_kwh")):
        return "price"
    if name.startswith(("soc", "state_of_")):
        return "fraction"
    if name.startswith("minutes"):
        return "duration"
    endings: dict[str, Quantity] = {"kw": "power", "kwh": "energy", "c": "temperature"}
    return endings.get(name.rpartition("_")[2])


def scale_of(name: str, unit: str | None) -> Scale:
    """With no unit, the value is in gridhelm's own."""
    quantity = quantity_of(name)
    if not unit or quantity is None:
        return Scale(1)
    if quantity == "price":
        return _price_scale(unit)
    # Letter case may be wrong, as in KWH, except where it tells milli from mega.
    for known, scale in SCALES[quantity].items():
        if known.lower() == unit.lower() and not unit.startswith("mW"):
            return scale
    raise ValueError(f"{unit[:20]!r} is no unit of {quantity}, such as {' or '.join(SCALES[quantity])}")


def _price_scale(unit: str) -> Scale:
    """The currency must be the site's. Only its hundredths, such as ct or p, are converted."""
    money, _, energy = (part.strip() for part in unit.replace("per_", "/").partition("/"))
    is_hundredths = money.lower().rstrip(".") in HUNDREDTHS or money == "GBp"
    return Scale((0.01 if is_hundredths else 1) / scale_of("energy_kwh", energy).factor)
