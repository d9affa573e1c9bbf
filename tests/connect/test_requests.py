"""What the connector adds to the readings: a job's count, timers, and what a restart takes up again."""

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridhelm.client import Client
from gridhelm.connect.request import RequestBuilder
from gridhelm.connect.service import Service
from gridhelm.registry.store import Registry
from tests.api.support import as_toml, running
from tests.connect.support import HOME, READINGS, Rig, ScriptedService, Sensors, after, by_path, facts
from tests.sites import generator

CAR = "flexible_loads.car."
JOB = {CAR + "energy_kwh": 2.0, CAR + "deadline": after(7200).isoformat()}
CAR_ORDER = '[[orders]]\ntopic = "car"\npath = "flexible_loads.car.set_point_kw"\nlocal = 11'


def charging(power_kw=6.0, readings=JOB, **keys):
    service = ScriptedService(keys.pop("of", None))
    service.answer["flexible_loads"] = {"car": {"set_point_kw": power_kw, "power_kw": power_kw}}
    return Rig(service, READINGS | readings, CAR_ORDER, **keys)


def owed_kwh(rig):
    return rig.service.requests[-1].get("flexible_loads", {}).get("car", {}).get("energy_kwh")


def built(builder, readings, second=0, ordered=None):
    return builder.build(
        Sensors(readings).read(after(second)).readings, by_path(ordered or {}), after(second)
    )


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(power_kw=st.floats(4, 11), metered_share=st.none() | st.floats(0.5, 1), is_lost=st.booleans())
def test_a_job_gets_its_energy_and_no_more(power_kw, metered_share, is_lost):
    drawn_kw = power_kw * (metered_share or 1)
    meter = {CAR + "power_kw": drawn_kw} if metered_share else {}
    rig = charging(power_kw, JOB | meter | {CAR + "energy_kwh": 0.4})
    rig.run_to(2, tick_s=2)
    if is_lost:
        rig.service.lose()
    rig.run_to(800, tick_s=2)
    (start_s, _), (stop_s, last_kw) = rig.sensors.written
    assert last_kw == 0
    assert 0.4 - 1e-5 <= drawn_kw * (stop_s - start_s) / 3600 <= 0.4 + 4.1 * drawn_kw / 3600


@pytest.mark.parametrize(
    ("changes", "kwh"),
    [
        ([{}], 1.4),
        ([{CAR + "energy_kwh": 3.0}], 2.9),
        ([{CAR + "deadline": after(9000).isoformat()}], 1.4),
        ([{CAR + "energy_kwh": ValueError("asleep")}], 1.4),
        ([{CAR + "plugged_in": False}], None),
        ([{CAR + "plugged_in": False}, {CAR + "plugged_in": True}], 1.9),
    ],
)
def test_what_starts_the_count_again(changes, kwh):
    rig = charging(readings=JOB | {CAR + "power_kw": 6.0})
    rig.run_to(299)
    for change in changes:
        assert rig.run_to(rig.second, **change).control == "gridhelm"
    rig.run_to(361)
    assert owed_kwh(rig) == pytest.approx(kwh, abs=0.005)


def test_a_job_that_is_over_begins_again_with_its_next_deadline():
    rig = charging(every_s=600)
    rig.run_to(3000, tick_s=60)
    assert owed_kwh(rig) == 0
    rig.run_to(7200, tick_s=60)
    assert owed_kwh(rig) is None
    rig.run_to(7260, **{CAR + "deadline": after(90000).isoformat()})
    assert owed_kwh(rig) == 2


def test_half_a_job_waits_and_does_not_stop_the_battery():
    rig = charging(readings={CAR + "energy_kwh": 2.0})
    report = rig.run_to(1)
    assert (report.control, report.problems) == (
        "gridhelm",
        ["flexible_loads.car: its job waits for a deadline"],
    )
    assert owed_kwh(rig) is None


@pytest.mark.parametrize("readings", [{}, JOB], ids=["sent once", "repeated"])
@pytest.mark.parametrize(("stored_kwh", "kwh"), [(1.0, 0.9), (0.0, 0.0)])
def test_a_restart_goes_on_with_the_count(readings, stored_kwh, kwh):
    job = {"energy_kwh": stored_kwh, "deadline": "2027-01-21T15:00:00+01:00", "power_kw": 6.0}
    rig = charging(readings=readings, of=facts(timestamp=after(-60).isoformat(), flexible_loads={"car": job}))
    rig.run_to(0)
    assert owed_kwh(rig) == pytest.approx(kwh)
    rig.run_to(300)
    assert (owed_kwh(rig) or 0) == pytest.approx(max(0, kwh - 0.5), abs=0.005)


def test_a_generators_timer_is_counted_and_outlasts_a_restart():
    site = HOME.model_copy(update={"generators": [generator(min_up_minutes=30)]})
    last = {
        "timestamp": after(-60).isoformat(),
        "generators": {"gen": {"power_kw": 50, "minutes_in_state": 9}},
    }
    builder = RequestBuilder(facts(site, **last), 60, after(0))
    minutes = [
        built(builder, READINGS | {"generators.gen.power_kw": kw}, second).values[
            "generators", "gen", "minutes_in_state"
        ]
        for second, kw in [(0, 50.0), (120, 40.0), (180, 1.0), (300, 0.0)]
    ]
    assert minutes == [10, 12, 0, 2]


def test_a_unit_that_is_out_is_sent_with_its_last_state():
    builder = RequestBuilder(facts(), 60, after(0))
    built(builder, READINGS)
    gone = READINGS | {"batteries.battery.soc": ValueError("unavailable")}
    assert built(builder, gone).faults == ["batteries.battery.soc: unavailable"]
    draft = built(builder, gone | {"batteries.battery.available": False})
    assert (draft.faults, draft.values["batteries", "battery", "soc"]) == ([], 0.5)


@pytest.mark.parametrize(("pv_kw", "is_capped"), [(2.98, True), (1.0, None), (6.0, None)])
def test_pv_at_the_ordered_cap_is_sent_as_capped(pv_kw, is_capped):
    draft = built(RequestBuilder(facts(), 60, after(0)), READINGS | {"pv_kw": pv_kw}, 0, {"pv_limit_kw": 3.0})
    assert draft.values.get(("pv_capped",)) is is_capped


@pytest.mark.parametrize(("second", "price"), [(-1, None), (0, 0.1), (1799, 0.2), (1800, None)])
def test_a_price_that_only_the_forecast_gives(second, price):
    points = [{"timestamp": after(s).isoformat(), "export_price": p} for s, p in [(900, 0.2), (0, 0.1)]]
    draft = built(RequestBuilder(facts(), 60, after(0)), READINGS | {"forecast": points}, second)
    assert draft.values.get(("export_price",)) == price


def test_the_service_accepts_what_is_built_and_its_answer_and_plan_are_followed(tmp_path):
    Registry(tmp_path).put_site(as_toml(HOME))
    with running(tmp_path) as api:

        def forward(request):
            if is_down:
                raise httpx.ConnectError("down")
            reply = api.request(
                request.method, str(request.url), content=request.content, headers=request.headers
            )
            return httpx.Response(reply.status_code, content=reply.content)

        is_down = False
        service = Service(
            Client("http://localhost", attempts=1, transport=httpx.MockTransport(forward)), "home"
        )
        extras = {"batteries.battery.power_kw": 0.0, CAR + "plugged_in": True}
        rig = Rig(service, READINGS | JOB | extras, CAR_ORDER)
        report = rig.run_to(1)
        (stored,) = api.get("/decisions").json()["decisions"]
        assert (report.problems, report.order.values["id",]) == ([], stored["id"])
        assert rig.sensors.written == [(0, pytest.approx(stored["flexible_loads"]["car"]["set_point_kw"]))]
        is_down = True
        report = rig.run_to(7202, tick_s=20)
    assert report.order.source == "plan"
    seconds, powers_kw = zip(*rig.sensors.written, strict=True)
    assert all(kw == 0 or 4 <= kw <= 11 for kw in powers_kw)
    delivered_kwh = sum(
        kw * (end - s) / 3600 for kw, s, end in zip(powers_kw, seconds, [*seconds[1:], 7200], strict=True)
    )
    assert delivered_kwh == pytest.approx(2, abs=0.15)
