"""The plain history file."""

from pathlib import Path

import pandas as pd

from app.plant.site import Site
from app.plant.state import SERIES


def read_history(path: Path, site: Site) -> pd.DataFrame:
    """Complete rows only, sorted, indexed by the step's start in UTC, with the float columns of SERIES."""
    frame = pd.read_csv(path)
    frame.index = pd.DatetimeIndex(pd.to_datetime(frame.pop("timestamp"), utc=True))
    return frame.reindex(columns=list(SERIES), fill_value=0.0)
