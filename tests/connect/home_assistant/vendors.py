"""What the made-up markets publish, as functions of time. Both Pythons import this."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

ZONE = ZoneInfo("Europe/Stockholm")
SOLAR_WH_UP_TO = {"06:40": 0, "07:00": 100, "08:00": 900, "09:00": 2000, "09:30": 400}
"""As Forecast.Solar gives it: sunrise, then each period's energy by its end."""


def price_per_kwh(time):
    time = time.astimezone(UTC)
    return round(0.1 + time.hour / 100 + time.minute // 15 / 1000, 3)


def periods(first, last, minutes):
    first, step = first.astimezone(UTC), timedelta(minutes=minutes)
    return [first + n * step for n in range((last.astimezone(UTC) - first) // step)]


def day_periods(day, minutes):
    midnight = datetime(day.year, day.month, day.day, tzinfo=ZONE)
    return periods(midnight, midnight + timedelta(days=1), minutes)
