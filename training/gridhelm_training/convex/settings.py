"""The convex learner's settings. The defaults suit any site."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class ConvexSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    forecast_starts: PositiveInt = Field(10_000, description="Most times from which the forecaster learns")
    forecast_updates: PositiveInt = Field(3000, description="Most updates of the forecaster's weights")
    rounds: int = Field(4, ge=0, description="Of labelling, then fitting. Each sees 36 hours further")
    steps_per_round: PositiveInt = Field(300, description="Most steps of history labelled in a round")
    updates_per_round: PositiveInt = Field(400, description="Of the value network's weights")
    width: PositiveInt = Field(32, description="Neurons in the value network's hidden layer")
    learning_rate: float = Field(1e-2, gt=0, le=1, description="AdamW's, as a round begins")
    weight_decay: float = Field(1.0, ge=0, le=100, description="AdamW's")
    input_noise: float = Field(1.0, ge=0, le=100, description="On the features, in standard deviations")


PRESETS = {
    "default": ConvexSettings(),
    "quick": ConvexSettings(
        forecast_starts=500, forecast_updates=200, rounds=1, steps_per_round=40, updates_per_round=100
    ),
}
