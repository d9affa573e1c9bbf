import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gridhelm.errors import InputError
from gridhelm.plant.schedule import scheduled
from gridhelm.plant.site_file import parse_site
from tests.files.test_site_file import TEXT
from tests.sites import generator, grid, site

QUIET = {"generators": {"gen": {"available": False}}}
BERLIN = ZoneInfo("Europe/Berlin")


def periods(row, since, days, **keys):
    plant = site(generator(), grid(holidays="DE"), schedule=[row | QUIET], timezone=BERLIN.key, **keys)
    start = datetime.fromisoformat(since).replace(tzinfo=BERLIN).astimezone(UTC)
    return [
        f"{each.start.astimezone(BERLIN):%d.%m %H:%M} +{(each.until - each.start) / timedelta(hours=1):g}"
        for each in scheduled(plant, start, start + timedelta(days=days))
    ]


@pytest.mark.parametrize(
    ("row", "since", "days", "expected"),
    [
        ({"from": "22:00", "to": "06:00"}, "2027-03-27T03:00", 1, ["26.03 22:00 +8", "27.03 22:00 +7"]),
        ({"from": "22:00", "to": "06:00"}, "2027-10-30T12:00", 1, ["30.10 22:00 +9"]),
        ({"from": "02:00", "to": "03:00"}, "2027-03-28", 1, []),
        ({"from": "10:15", "to": "10:45"}, "2027-01-04", 1, ["04.01 10:00 +1"]),
        ({"from": "22", "to": "6", "days": "Tue"}, "2027-01-04", 7, ["05.01 00:00 +6", "05.01 22:00 +2"]),
        ({"days": "Sat Sun"}, "2026-12-30", 7, ["01.01 00:00 +72"]),
        ({"months": "Feb"}, "2027-01-31", 2, ["01.02 00:00 +672"]),
        ({"days": "Fri", "week": "first"}, "2026-12-20", 50, ["01.01 00:00 +24", "05.02 00:00 +24"]),
        ({"days": "Fri", "week": "last"}, "2027-01-01", 59, ["29.01 00:00 +24", "26.02 00:00 +24"]),
        ({"days": "Fri", "week": "fourth"}, "2027-01-01", 31, ["22.01 00:00 +24"]),
    ],
)
def test_a_row_follows_the_local_calendar_in_whole_steps(row, since, days, expected):
    assert periods(row, since, days) == expected


@pytest.mark.parametrize("year", [1, 9999])
def test_an_unset_clock_has_no_schedule(year):
    assert scheduled(site(generator(), schedule=[QUIET]), datetime(year, 1, 1, tzinfo=UTC)) == []


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('from = "25:00"', "schedule[0].from: '25:00' is not a time of day"),
        ('days = "Mo-Xy"', "schedule[0].days: 'xy' is not one of Mon"),
        ('week = "1st"', "schedule[0].week: should be 'first', 'second'"),
        ('until = "06:00"', "unknown key 'schedule[0].until'; a time of day ends with 'to'"),
        ('days = "Sun"', "schedule[0]: it sets no limit"),
        (
            "generators.disel.max_kw = 5",
            "generators.disel: the site has no such asset; did you mean 'diesel'?",
        ),
        ("generators.diesel.run_at_kw = 41", "generators.diesel: run_at_kw (41) is above max_kw (40)"),
        ("generators.diesel.max_kw = -1", "schedule[0].generators.diesel.max_kw: should be greater"),
        ("generators.diesel.fuel_price = 2", "fuel_price'; it belongs under [[generators]]"),
        ("generators.diesel.unless_needed = true", "unless_needed'; it belongs under [[schedule]]"),
        ("generators.diesel = false", "write it as a table under generators.NAME in [[schedule]]"),
        ("soc_min = 0.5", "soc_min'; it belongs under batteries.NAME in [[schedule]]"),
        ("only_in_outages = true", "it belongs under [[generators]]"),
        (
            "batteries.ess.soc_min = 1",
            "soc_min (1) is above the battery's soc_max (0.9); to allow that, give",
        ),
    ],
)
def test_a_bad_row_is_refused_by_its_key(row, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_site(f"{TEXT}[[schedule]]\n{row}")
