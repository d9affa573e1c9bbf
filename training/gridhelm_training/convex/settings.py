"""The convex learner's settings. The defaults suit any site."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class ConvexSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    forecast_starts: PositiveInt = Field(10_000, description="Most times from which the forecaster learns")
    forecast_updates: PositiveInt = Field(3000, description="Most updates of the forecaster's weights")
    rounds: int = Field(4, ge=0, description="Of labelling, then fitting")
    steps_per_round: PositiveInt = Field(1200, description="Most steps of history labelled in a round")
    states_per_step: int = Field(4, ge=2, description="States solved at each of those steps")
    updates_per_round: PositiveInt = Field(1000, description="Of the critic's weights")
    hinges: PositiveInt = Field(24, description="At most; a site gets four for each of its state variables")
    width: PositiveInt = Field(64, description="Neurons in each of the critic's hidden layers")
    learning_rate: float = Field(3e-3, gt=0, le=1, description="AdamW's, in the first round")
    weight_decay: float = Field(0.25, ge=0, le=100, description="AdamW's")
    input_noise: float = Field(0.5, ge=0, le=100, description="On the features, in standard deviations")
    discount_per_hour: float = Field(0.99, gt=0, le=1, description="On the learned part of the next value")


PRESETS = {
    "default": ConvexSettings(),
    "quick": ConvexSettings(
        forecast_starts=500, forecast_updates=200, rounds=2, steps_per_round=48, updates_per_round=200
    ),
}
