"""The meter, from decisions, from stored minutes and after `prune`, against one that adds up each second."""

import random
from datetime import UTC, date, datetime, time, timedelta
from itertools import zip_longest

import numpy as np
import pytest
import sqlalchemy as sa

from gridhelm.runtime.past import Past
from gridhelm.storage import meter_days, pruning
from gridhelm.storage.calls import Place, StoredCalls
from gridhelm.storage.meter_reading import noted
from gridhelm.storage.peaks import Peaks
from gridhelm.storage.tables import MS_PER_DAY, decisions, from_ms, to_ms
from gridhelm.storage.writer import Writer
from tests.sites import charge, grid, site
from tests.storage.rows import row

NEVER_MS = 2**62


def works(minutes=15, zone="UTC", step_minutes=15):
    charges = [
        charge("month", minutes=minutes),
        charge("late", minutes=minutes, hours=[12, 24], period="year"),
        charge("days", minutes=minutes, period="year", mean_of_days=3),
        charge("ratchet", minutes=minutes, ratchet_share=1, ratchet_months=2),
    ]
    return site(grid(import_limit_kw=1000, demand_charges=charges), timezone=zone, step_minutes=step_minutes)


def call(of, at: datetime, grid_kw: float, created_ms=0, **sent):
    until = of.start_of(at, of.step_minutes) + of.step_length
    return row(
        f"{at} {created_ms}",
        time_ms=to_ms(at),
        created_ms=created_ms,
        valid_ms=to_ms(until) - to_ms(at),
        grid_kw=grid_kw,
        metered_kw=sent.get("power_kw"),
        demand=noted(at, at, sent, is_doubted=False),
        site_hash="works",
        site_definition=of.model_dump_json(),
    )


def meter_at(engine, of, at: datetime):
    with engine.connect() as connection:
        past = Past.read(StoredCalls(connection, "test"), of, to_ms(at))
    meter = past.before(Place(to_ms(at), to_ms(at))).meter
    meter.finish()
    meter.run_to(to_ms(at))
    return meter


def settle_all(engine):
    with engine.connect() as connection:
        days = meter_days.marked_days(connection)
    assert all(meter_days.settle(engine, *day) for day in days)


def by_the_second(of, calls, days: list[date]) -> list[tuple[date, dict, dict]]:
    """Each day's highest intervals and its peaks so far, by the manual's rules."""
    midnights = [int(datetime.combine(day, time(), of.zone).timestamp()) for day in days]
    import_kw, first_s = np.zeros(midnights[-1] - midnights[0]), midnights[0]
    for (at, grid_kw, sent), following in zip_longest(calls, calls[1:]):
        until, measured = of.start_of(at, of.step_minutes) + of.step_length, [sent.get("power_kw")]
        if following and following[0] <= until + timedelta(minutes=1):
            until, measured = following[0], [*measured, following[2].get("power_kw")]
        measured = [each for each in measured if each is not None]
        counted_kw = measured[0] if len(measured) == 1 else np.median([*measured, grid_kw])
        import_kw[int(at.timestamp()) - first_s : int(until.timestamp()) - first_s] = counted_kw
    found, peaks = [], {"month": 0, "late": 0}
    for day, since_s, until_s in zip(days, midnights, midnights[1:], strict=False):
        highest = {}
        peaks = peaks | {"month": 0} if day.day == 1 else dict(peaks)
        for start_s in range(since_s, until_s, 60 * of.interval_minutes):
            end_s, from_s, energy_kwh = min(until_s, start_s + 60 * of.interval_minutes), start_s, 0
            for at, _, sent in calls:
                if start_s <= at.timestamp() < end_s:
                    peaks |= sent.get("peak_kw", {})
                    if "interval_kwh" in sent:
                        from_s, energy_kwh = int(at.timestamp()), sent["interval_kwh"]
            energy_kwh += import_kw[from_s - first_s : end_s - first_s].sum() / 3600
            mean_kw = energy_kwh * 60 / of.interval_minutes
            for name in ["month", "late"][: 1 + (datetime.fromtimestamp(start_s, of.zone).hour >= 12)]:
                peaks[name] = max(peaks[name], mean_kw)
                highest |= {name: mean_kw} if mean_kw > highest.get(name, 0) else {}
        found.append((day, highest, peaks))
    return found


def random_calls(rng, of, at: datetime, until: datetime):
    while at < until:
        sent = {"power_kw": rng.uniform(0, 200)} if rng.random() < 0.4 else {}
        if rng.random() < 0.15:
            sent["interval_kwh"] = rng.uniform(0, 150) * of.interval_minutes / 60
        if rng.random() < 0.02:
            sent["peak_kw"] = {rng.choice(["month", "late"]): rng.uniform(0, 200)}
        yield at, rng.uniform(1, 200), sent
        at += timedelta(seconds=rng.choice([10, 70, 300, 600, 900, 930, 3600, 9000]))


@pytest.mark.parametrize(
    ("database_url", "seed"),
    [*(("sqlite", n) for n in range(10)), ("postgresql", 10)],
    indirect=["database_url"],
)
def test_it_is_the_same_from_decisions_from_stored_minutes_and_after_pruning(engine, seed):
    rng = random.Random(seed)
    zone = rng.choice(["Europe/Berlin", "Europe/Berlin", "Asia/Kolkata", "America/Los_Angeles"])
    of = works([5, 15, 60, 120, 1440][seed % 5], zone, rng.choice([15, 60]))
    days = [date(2027, 10, 30) + timedelta(days=n) for n in range(5)]
    start, *_, last, end = (datetime.combine(day, time(), of.zone).astimezone(UTC) for day in days)
    calls = list(random_calls(rng, of, start, last))
    expected = [each for each in by_the_second(of, calls, days) if each[1]]

    def check():
        month, late, of_days, ratchet = meter_at(engine, of, end).peaks
        assert {"month": month.peak_kw, "late": late.peak_kw} == pytest.approx(expected[-1][2])
        highest_kw = sorted((highest["month"] for _, highest, _ in expected), reverse=True)
        assert of_days.days_kw == pytest.approx([0, *highest_kw[:3]])
        assert of_days.peak_kw == pytest.approx(sum(highest_kw[:3]) / 3)
        by_month_kw = [max(each["month"] for day, each, _ in expected if day.month == m) for m in (11, 10)]
        assert ratchet.months_kw == pytest.approx([*by_month_kw, 0])
        assert ratchet.peak_kw == pytest.approx(max(by_month_kw))

    # Some are wrong at first, and some come only after their days were stored.
    late = rng.sample(range(len(calls)), 6)
    Writer(engine).add([call(of, at, kw, **sent) for n, (at, kw, sent) in enumerate(calls) if n not in late])
    Writer(engine).add(
        [call(of, calls[n][0], 900, -1, peak_kw={"late": 900}, interval_kwh=80) for n in late[::2]]
    )
    for n in late:
        settle_all(engine)
        Writer(engine).add([call(of, calls[n][0], calls[n][1], **calls[n][2])])
    check()
    with engine.connect() as connection:
        billed = Peaks("test", to_ms(start), to_ms(end)).between(connection, to_ms(start), to_ms(end))
    october, november = (
        [peaks for day, _, peaks in expected if day.month == month][-1] for month in (10, 11)
    )
    assert [each.peak_kw for each in billed if each.name in ("late", "month")] == pytest.approx(
        [november["late"], october["month"], november["month"]]
    )
    settle_all(engine)
    check()
    for cutoff in (*sorted(at for at, *_ in rng.sample(calls, 2)), end):
        pruning.delete(engine, pruning.older_than(None, to_ms(cutoff)))
        check()


def test_a_stored_day_is_read_without_its_decisions(engine):
    of, start = works(), datetime(2027, 1, 1, tzinfo=UTC)
    Writer(engine).add([call(of, start + timedelta(days=n), 90 - n) for n in range(20)])
    settle_all(engine)
    with engine.begin() as connection:
        connection.execute(sa.delete(decisions).where(decisions.c.grid_kw > 85))
    assert meter_at(engine, of, start + timedelta(days=20)).peaks_kw["month"] == 90


def test_a_call_that_is_stored_while_its_day_is_counted_is_not_lost(engine, monkeypatch):
    of, noon, count = works(), datetime(2027, 1, 1, 12, tzinfo=UTC), meter_days.count_minutes
    Writer(engine).add([call(of, noon, 50)])
    with monkeypatch.context() as patch:
        late = [call(of, noon + timedelta(hours=1), 80)]
        patch.setattr(meter_days, "count_minutes", lambda *given: Writer(engine).add(late) or count(*given))
        assert meter_days.settle(engine, "test", to_ms(noon.replace(hour=0)))
    with engine.connect() as connection:
        assert meter_days.marked_days(connection) == [("test", to_ms(noon.replace(hour=0)))]


def test_what_a_wrong_clock_stamped_goes_with_its_decisions_and_old_minutes_go_too(engine):
    of, now = works(), datetime(2027, 1, 9, tzinfo=UTC)
    right = [call(of, at, 50, to_ms(at)) for at in (now - timedelta(days=500), now - timedelta(days=3))]
    Writer(engine).add([*right, call(of, now - timedelta(days=5), 90, to_ms(now))])
    settle_all(engine)
    pruning.delete(engine, pruning.misstamped(None, MS_PER_DAY, None))
    pruning.delete(engine, pruning.older_than(None, to_ms(now)))
    assert meter_at(engine, of, now).peaks_kw["month"] == 50
    with engine.connect() as connection:
        kept = meter_days.minutes_by_day(StoredCalls(connection, "test"), 0, NEVER_MS)
        assert {from_ms(each.day_ms).year for each in kept} == {2027}
