"""Whatever happens to the spool, what can be delivered is, and the rest is kept."""

import json
import multiprocessing
import sqlite3
from contextlib import closing

import pytest

from benchmarks.faults import garble_receipts
from gridhelm.errors import InputError
from gridhelm.storage.database import parse_url, sqlite_url
from gridhelm.storage.spool import Spool
from gridhelm.storage.store import Store
from tests.lifecycle.support import gridhelm, invoke
from tests.storage.conftest import stored_ids
from tests.storage.rows import row

SITE = {"site_definition": '{"name": "test", "timezone": "UTC", "generators": [], "batteries": []}'}


def without_cost(content: bytes) -> bytes:
    (fields,) = json.loads(content)
    del fields["cost"]
    return json.dumps([fields]).encode()


BAD_ROWS = {
    "a bad byte": lambda content: content[:40] + b"\xff" + content[41:],
    "a bad byte in the answer": lambda content: content.replace(rb"{\"id", rb"|\"id"),
    "another shape": without_cost,
    "refused by the database": lambda content: content.replace(b'"time_ms":0', b'"time_ms":' + b"9" * 30),
}


@pytest.mark.parametrize("spoil", BAD_ROWS.values(), ids=BAD_ROWS)
def test_a_bad_row_is_set_aside_and_the_others_are_delivered(store, spoil, caplog):
    store.add_to_spool([row(name) for name in "abc"])
    with closing(sqlite3.connect(store.spool.path)) as file:
        with file:
            spoilt = spoil(file.execute("SELECT decision FROM pending WHERE id = 'b'").fetchone()[0])
            file.execute("UPDATE pending SET decision = ? WHERE id = 'b'", [spoilt])
        assert {"a", "c"} <= {each.id for _, each in store.spool.pending_after(0)}
        store.catch_up()
        assert file.execute("SELECT decision FROM set_aside").fetchall() == [(spoilt,)]
    assert (stored_ids(store), store.spool_depth) == (["a", "c"], 0)
    assert "set_aside" in caplog.text


def test_a_file_that_is_no_spool_is_set_aside_at_the_start(tmp_path, caplog):
    (tmp_path / "spool").write_bytes(b"not a database" * 99)
    with closing(Store(sqlite_url(tmp_path / "db"), tmp_path / "spool")) as store:
        store.add_to_spool([row("a")])
        assert (store.catch_up(), stored_ids(store)) == (1, ["a"])
    assert [path.read_bytes() for path in tmp_path.glob("spool.damaged-*")] == [b"not a database" * 99]
    assert "the spool is damaged" in caplog.text


def test_a_damaged_page_costs_only_its_own_rows(tmp_path):
    path, names = tmp_path / "spool", [f"{number:03}" for number in range(100)]
    with closing(Spool(path)) as spool:
        spool.add([row(name) for name in names])
        last_seq = spool.pending_after(0)[-1][0]
    content = bytearray(path.read_bytes())
    start = content.rindex(b'[{"id":"050"') // 4096 * 4096
    on_page = {name for name in names if f'[{{"id":"{name}"'.encode() in content[start : start + 4096]}
    content[start : start + 4096] = bytes(4096)
    path.write_bytes(content)
    with closing(Spool(path)) as spool:
        assert [each.id for _, each in spool.pending_after(0)] == sorted(set(names) - on_page)
        assert spool.pending_after(0)[0][0] > last_seq


def test_a_spool_that_cannot_be_opened_does_not_hold_up_the_database(tmp_path):
    with closing(Store(sqlite_url(tmp_path / "db"), tmp_path / "gone" / "spool")) as store:
        (tmp_path / "gone").rename(tmp_path / "elsewhere")
        store.add_to_database([row("a", idempotency_key="k")])
        assert (store.catch_up(), store.find_in_spool("a"), stored_ids(store)) == (0, None, ["a"])
    assert not (tmp_path / "gone").exists()


def spool_some(path, worker, start, answered):
    start.wait()
    with closing(Spool(path)) as spool:
        rows = [row(f"{worker}-{key}", idempotency_key=str(key)) for key in range(15)]
        answered.put([each.id for each in rows if not spool.add([each])])


def test_processes_that_share_a_damaged_spool_lose_nothing_and_use_each_key_once(tmp_path):
    path, context = tmp_path / "spool", multiprocessing.get_context("fork")
    with closing(Spool(path)) as spool:
        spool.add([row("earlier")])
    garble_receipts(path)
    start, answered = context.Barrier(3), context.Queue()
    workers = [context.Process(target=spool_some, args=(path, n, start, answered)) for n in range(3)]
    for worker in workers:
        worker.start()
    ids = [each for _ in workers for each in answered.get(timeout=60)]
    for worker in workers:
        worker.join()
    with closing(Spool(path)) as spool:
        assert sorted(each.id for _, each in spool.pending_after(0)) == sorted(["earlier", *ids])
    assert len(ids) == 15


def test_waiting_decisions_are_named_at_a_stop_a_start_and_an_export_until_delivered(tmp_path, caplog):
    old, new = (parse_url(f"sqlite:///{tmp_path}/{name}.db") for name in ("old", "new"))
    orphan, answer = tmp_path / "old.db-spool", '{"pv_limit_kw": null, "warnings": []}'
    with closing(Store(old, orphan)) as store:
        store.add_to_spool([row("a", answer=answer, **SITE)])
    assert f"stopping while 1 decisions wait in {orphan}" in caplog.text
    (tmp_path / "printer-spool").write_text("not ours")
    with closing(Store(new, tmp_path / "new.db-spool")) as store:
        assert f"of another database URL: 1 decisions wait in {orphan}" in caplog.text
        store.add_to_database([row("b", answer=answer, **SITE)])
        assert f"wait in {orphan}" in invoke(f"export test --database-url {new}").stderr
        with pytest.raises(InputError, match="name of a spool"):
            gridhelm(f"deliver {old.database} --database-url {new}")
        assert "Took 1 decisions" in gridhelm(f"deliver {orphan} --database-url {new}")
        assert stored_ids(store) == ["b", "a"]
        assert invoke(f"export test --database-url {new}").stderr == ""
    assert [path.read_text() for path in tmp_path.glob("printer*")] == ["not ours"]
