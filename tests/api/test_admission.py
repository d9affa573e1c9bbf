"""Under load each site has its share, and dry runs give way first."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from benchmarks.serving import wait_until
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.runtime.admission import Admission
from gridhelm.runtime.errors import UnavailableError
from tests.api.support import PLANT, body, decide, running

OTHER = PLANT.model_copy(update={"name": "other"})


def test_a_site_may_use_free_places_and_never_loses_its_share():
    admission = Admission(max_in_flight=16)
    with ExitStack() as in_flight:

        def admitted(site: str, dry_run: bool) -> int:
            places = 0
            with suppress(UnavailableError):
                while in_flight.enter_context(admission.place(site, 2, dry_run=dry_run)):
                    places += 1
            return places

        assert admitted("north", dry_run=True) == 4
        assert admitted("north", dry_run=False) == 16
        assert admitted("south", dry_run=True) == 0
        assert admitted("south", dry_run=False) == 8


def test_a_flood_of_slow_dry_runs_keeps_no_ems_from_its_decision(tmp_path, monkeypatch):
    go_on, sound = threading.Event(), Dispatcher.decide

    def slow_for_dry_runs(self, state, *arguments, **options):
        if state.load_kw == 77:
            go_on.wait()
        return sound(self, state, *arguments, **options)

    monkeypatch.setattr(Dispatcher, "decide", slow_for_dry_runs)
    with running(tmp_path, PLANT, OTHER, max_in_flight=24) as client, ThreadPoolExecutor(30) as pool:
        flood = [pool.submit(client.post, "/dispatch?dry_run=1", json=body(load_kw=77)) for _ in range(30)]
        try:
            wait_until(lambda: sum(call.done() for call in flood) == 24)
            assert [decide(client, each)["status"] for each in (OTHER, PLANT)] == ["optimal"] * 2
        finally:
            go_on.set()
        assert sorted(call.result().status_code for call in flood) == [200] * 6 + [503] * 24
