import numpy as np
import pytest

from gridhelm.errors import InputError
from gridhelm_training.history import write_history
from gridhelm_training.inspection import Report, inspect, read_trainable_history, require_trainable
from tests.files.builders import make_site, plausible_history

SITE = make_site()
USUAL = plausible_history()
WIND_KW = np.random.default_rng(1).weibull(2, len(USUAL)) * 20


def scaled(**factors):
    return USUAL.assign(**{name: USUAL[name] * factor for name, factor in factors.items()})


@pytest.mark.parametrize(
    ("site", "history"),
    [
        (SITE, USUAL),
        (SITE, USUAL.assign(pv_kw=WIND_KW)),
        (SITE, scaled(pv_kw=0)),
        (SITE, scaled(pv_kw=8)),
        (SITE, scaled(load_kw=0.05, pv_kw=0.1)),
        (SITE, scaled(import_price=0, export_price=0)),
        (SITE, USUAL.assign(import_price=0.3, export_price=-0.1)),
        (make_site(unbalance_cost_per_kwh=5e5), scaled(import_price=1e5, export_price=1e5)),
    ],
)
def test_ordinary_histories_pass_in_silence(site, history):
    assert inspect(site, history) == Report([], [])


@pytest.mark.parametrize(
    ("history", "warning"),
    [
        (USUAL[: 24 * 4], "only 4.0 days"),
        (scaled(load_kw=np.where(np.arange(len(USUAL)) == 3, 9, 1)), "in 1 of 720 steps"),
        (scaled(load_kw=0.001), "in MW"),
        (scaled(load_kw=0), "0 throughout"),
        (scaled(pv_kw=50), "in watts"),
        (scaled(import_price=1000), "per MWh"),
        (scaled(import_price=-1, export_price=-1), "mostly above import_price"),
        (USUAL.shift(6, freq="h"), "centred on 18:00"),
        (USUAL.assign(load_kw=USUAL["load_kw"] - USUAL["pv_kw"]), "net reading"),
        (plausible_history(60).iloc[np.arange(1440) % 10 > 0], "less than a day"),
    ],
)
def test_odd_histories_train_with_a_warning(history, warning):
    (only,) = require_trainable(SITE, history, "the database")
    assert warning in only


@pytest.mark.parametrize(
    ("history", "error"),
    [
        (USUAL[:0], "0 complete rows are too few"),
        (USUAL[:95], "95 complete rows are too few"),
        (scaled(load_kw=1000, pv_kw=1000), "load_kw .* in watts"),
        (scaled(pv_kw=1000), "pv_kw .* in watts"),
        (scaled(load_kw=10), "above all supply"),
        (scaled(load_kw=-1), "negative"),
        (scaled(pv_kw=np.nan), "not finite"),
    ],
)
def test_impossible_histories_are_refused(history, error):
    with pytest.raises(InputError, match=f"the database: .*{error}"):
        require_trainable(SITE, history, "the database")


def test_a_file_is_read_and_inspected(tmp_path):
    write_history(USUAL[:120], tmp_path / "history.csv")
    history, warnings = read_trainable_history(tmp_path / "history.csv", SITE)
    assert (len(history), len(warnings)) == (120, 1)
