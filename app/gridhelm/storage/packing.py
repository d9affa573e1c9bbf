"""A request or an answer, deflated to about a third. As Base64, it fits the column that held plain JSON."""

import zlib
from base64 import b64decode, b64encode

import sqlalchemy as sa

MARK = "z"
"""No JSON begins with it. Stored rows need the dictionary as it is, so another would need another mark."""
DICTIONARY = (
    b'"limits_ahead":null,"forecast":null,"pv_capped":true,"available":false,"minutes_in_state":'
    b'"state_of_health":"flexible_loads":{"energy_kwh":"deadline":"grid":{"peak_kw":{"interval_kwh":'
    b'"set_point_kw":"missed_kwh":0.0,"short_kwh":0.0},{"code":"message":"fallback"cover_load"hold"'
    b'{"site":"timestamp":"20:00+00:00","load_kw":"import_price":0."export_price":0."soc":0.'
    b'{"id":"","model_version":"v1-","status":"optimal","valid_from":"20:00:00Z","valid_until":"20'
    b'"generators":{"on":true,"power_kw":"on":false,"power_kw":0.0}},"batteries":{"power_kw":'
    b'"mode":"self_consume"charge_surplus"discharge","soc_after":0.,"value_per_kwh":0.}},'
    b'"flexible_loads":{},"grid_kw":"grid_band":{"low_kw":0.0,"high_kw":0.0,"curtail_below_kw":-'
    b'"follower":null,"pv_kw":0.0,"pv_limit_kw":null,"curtailed_kw":0.0,"unbalance_kw":0.0,'
    b'"reserve_miss_kw":0.0,"cost":"costs":{"fuel":0.0,"starts":0.0,"grid":0.0,"wear":0.0,'
    b'"unbalance":0.0,"demand":0.0,"missed_jobs":0.0},"warnings":[]}'
)
# No header, and a window of 4 kB: to set up a larger one takes longer than the deflating.
WINDOW_BITS, MEMORY_LEVEL = -12, 4


def pack(text: str) -> str:
    deflater = zlib.compressobj(wbits=WINDOW_BITS, memLevel=MEMORY_LEVEL, zdict=DICTIONARY)
    return MARK + b64encode(deflater.compress(text.encode()) + deflater.flush()).decode()


class PackedJson(sa.TypeDecorator[str]):
    """Reads as JSON, whether or not it was packed."""

    impl = sa.Text
    cache_ok = True

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value is None or not value.startswith(MARK):
            return value
        return zlib.decompressobj(WINDOW_BITS, DICTIONARY).decompress(b64decode(value[1:])).decode()
