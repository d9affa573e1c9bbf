import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gridhelm.storage import queries, spool
from gridhelm.storage.tables import Receipt, decisions
from gridhelm.storage.writer import Writer
from tests.storage.conftest import stored_ids
from tests.storage.rows import row


def test_a_row_comes_through_the_spool_unchanged(store):
    sent = row(
        "a",
        context=bytes(range(256)),
        request='{"Büro": 1}',
        cost=0.1 + 0.2,
        time_ms=-1,
        site_definition="{}",
    )
    store.add_to_spool([sent])
    assert (store.spool.find("a"), store.spool_depth) == (sent, 1)
    assert (store.catch_up(), store.spool_depth) == (1, 0)
    with store.engine.connect() as connection:
        assert queries.find(connection, "a") == sent


def test_a_crash_between_delivery_and_its_note_delivers_nothing_twice(store):
    def deliver_and_crash(rows):
        Writer(store.engine).add_answered(rows)
        raise KeyboardInterrupt

    store.add_to_spool([row("a", idempotency_key="k"), row("b")])
    with pytest.raises(KeyboardInterrupt):
        store.spool.deliver(deliver_and_crash)
    assert (store.catch_up(), stored_ids(store)) == (2, ["a", "b"])


def test_a_spooled_decision_is_kept_though_another_replica_used_its_key(store):
    store.add_to_spool([row("ours", idempotency_key="k")])
    Writer(store.engine).add([row("theirs", idempotency_key="k")])
    store.catch_up()
    assert stored_ids(store) == ["theirs", "ours"]


@pytest.mark.parametrize("second_goes_to", ["add_to_database", "add_to_spool"])
@pytest.mark.parametrize("first_goes_to", ["add_to_database", "add_to_spool"])
def test_a_key_is_used_once_wherever_its_decision_is(store, first_goes_to, second_goes_to):
    first, twin, retry = (
        row(name, idempotency_key="k", request_hash=name) for name in ("first", "twin", "retry")
    )
    receipt = Receipt("first", first.answer)
    assert getattr(store, first_goes_to)([first, twin]) == {"twin": receipt}
    assert getattr(store, second_goes_to)([retry]) == {"retry": receipt}
    store.catch_up()
    assert stored_ids(store) == ["first"]


def test_the_spool_keeps_only_the_latest_receipts(store, monkeypatch):
    monkeypatch.setattr(spool, "RECEIPTS_KEPT", 2)
    store.add_to_database([row(key, idempotency_key=key) for key in "abc"])
    store.catch_up()
    assert set(store.spool.receipts([row(f"{key} again", idempotency_key=key) for key in "abc"])) == {
        "b again",
        "c again",
    }


def test_a_probe_for_space_leaves_nothing_behind(store):
    store.spool.probe()
    assert (store.catch_up(after_failure=True), stored_ids(store), store.spool.depth()) == (0, [], 0)


TIMES = st.integers(-2, 4)


@settings(derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck))
@given(
    made=st.lists(st.tuples(st.sampled_from("xyz"), TIMES), min_size=1, max_size=15),
    sites=st.none() | st.sets(st.sampled_from("xyz")),
    since_ms=st.none() | TIMES,
    until_ms=st.none() | TIMES,
    limit=st.integers(1, 4),
)
def test_pages_equal_a_sorted_and_filtered_list(store, made, sites, since_ms, until_ms, limit):
    with store.engine.begin() as connection:
        connection.execute(sa.delete(decisions))
    rows = [row(f"{n:02}", site=site, time_ms=time_ms) for n, (site, time_ms) in enumerate(made)]
    store.add_to_database(rows)
    period = range(-9 if since_ms is None else since_ms, 9 if until_ms is None else until_ms)
    wanted = [
        (each.time_ms, each.answer)
        for each in rows
        if each.time_ms in period and (sites is None or each.site in sites)
    ]
    found, before = [], None
    with store.engine.connect() as connection:
        while page := queries.newest_positions(connection, sites, limit, since_ms, until_ms, before):
            found += [(each.time_ms, each.answer) for _, each in queries.at_positions(connection, page)]
            before = page[-1]
    assert found == sorted(wanted, reverse=True)
