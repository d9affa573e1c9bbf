"""The convex learner's settings. The defaults suit any site."""

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt


class ConvexSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    forecast_starts: PositiveInt = Field(10_000, description="Most times from which the forecaster learns")
    forecast_updates: PositiveInt = 3000
    forecast_width: PositiveInt = 32
    rounds: int = Field(12, ge=0, description="Of labelling, then fitting")
    steps_per_round: PositiveInt = Field(2560, description="Steps of history labelled in a round")
    states_per_step: int = Field(4, ge=2)
    updates_per_round: PositiveInt = 1000
    hinges: PositiveInt = Field(32, description="On a site with generators or several batteries")
    width: PositiveInt = 64
    learning_rate: PositiveFloat = 3e-3
    weight_decay: float = Field(0.25, ge=0)
    discount_per_hour: float = Field(0.99, gt=0, le=1, description="On the learned part of the next value")


PRESETS = {
    "default": ConvexSettings(),
    "quick": ConvexSettings(
        forecast_starts=500, forecast_updates=200, rounds=2, steps_per_round=192, updates_per_round=200
    ),
}
