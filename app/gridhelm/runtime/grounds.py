"""A decision's grounds, and what it leaves standing, as they are stored."""

import zlib

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from gridhelm.dispatch.dispatcher import Grounds
from gridhelm.dispatch.standing import Standing

CARRIED = "carried"
"""The part that holds, as JSON, all but the critic's arrays."""


class _Carried(BaseModel):
    standing: Standing | None
    notes: dict[str, list[float]]
    news: int


def packed_grounds(grounds: Grounds) -> bytes:
    carried = _Carried.model_construct(
        standing=grounds.standing, notes=dict(grounds.notes), news=grounds.news
    )
    text = np.frombuffer(carried.model_dump_json(exclude_defaults=True).encode(), np.uint8)
    return zlib.compress(safetensors.numpy.save({**grounds.context, CARRIED: text}), level=1)


def unpacked_grounds(content: bytes) -> Grounds:
    context = safetensors.numpy.load(zlib.decompress(content))
    return Grounds(context, **dict(_Carried.model_validate_json(context.pop(CARRIED).tobytes())))
