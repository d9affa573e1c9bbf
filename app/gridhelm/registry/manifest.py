"""What a model version says about itself."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, JsonValue, StringConstraints

from gridhelm.plant.site import FOLDER_NAME_PATTERN, Site

FORMAT_VERSION = 1

FolderName = Annotated[str, StringConstraints(pattern=FOLDER_NAME_PATTERN)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class TrainingData(Section):
    fingerprint: str = Field(description="SHA-256 of the history's times and values")
    rows: int
    periods: list[tuple[AwareDatetime, AwareDatetime]] = Field(
        description="Start and end of each stretch that the model learned from"
    )
    ranges: dict[str, tuple[float, float]] = Field(description="Lowest and highest value of each series")


class Score(Section):
    cost: float
    unbalance_kwh: float | None = Field(description="Null for the bound, which is no schedule")


class Validation(Section):
    """Closed-loop results on days that were held out of training."""

    days: float
    model: Score
    myopic: Score
    bound: Score
    day_one: Score | None = Field(None, description="Of the critic that needs no training")
    kept: str = Field(
        "all", description="Of what was learned: `all`, or `first estimate` or `day one` if more did not help"
    )


class Training(Section):
    """How a model was made. The same history, site, settings and seed give the same weights."""

    algorithm: str
    seed: int
    settings: dict[str, JsonValue]
    data: TrainingData
    validation: Validation
    curves: dict[str, list[float]] = Field(description="Figures per epoch or episode, by name")
    trained_for: Site = Field(description="The site as it was then. The site's current file owns the limits")
    state_variables: list[str] | None = Field(
        None,
        description="What the critic read, in models that recorded it",
    )


class Manifest(Training):
    format_version: int = FORMAT_VERSION
    site: FolderName
    version: FolderName
    created_at: AwareDatetime
    checksum: str = Field(description="SHA-256 of the weights file")
