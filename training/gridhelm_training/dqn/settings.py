"""Every choice in MIP-DQN's training. A field's default is the authors' value; PRESETS has the tuned ones."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=10_000_000)]


class DqnSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    episodes: Count = Field(100, description="Rounds of updates")
    hidden_layers: int = Field(
        3, ge=1, le=6, description="ReLU layers; the twin critics share all but the last"
    )
    width: int = Field(64, ge=1, le=256, description="Neurons in each of the critic's hidden layers")
    actor_width: int = Field(64, ge=1, le=1024, description="Neurons in each of the actor's hidden layers")
    learning_rate: float = Field(1e-4, gt=0, le=1, description="Adam's, in the first episode")
    final_rate_share: Share = Field(1.0, description="The share of that rate left in the last episode")
    discount: Share = Field(0.995, description="γ, per hour")
    target_share: float = Field(0.01, gt=0, le=1, description="τ: how far the target networks move at a time")
    target_every: Count = Field(2, description="Updates between moves of the target networks")
    huber_delta: Positive = Field(
        1.0, description="The critics' loss is quadratic up to this error, then linear"
    )
    batch_size: int = Field(256, ge=1, le=65_536, description="Transitions in an update")
    replay_size: Count = Field(50_000, description="Transitions that are kept")
    replay_passes: float = Field(
        8, gt=0, le=1000, description="An episode's updates, times batch over replay"
    )
    warm_up_steps: Count = Field(10_000, description="Steps before the first update")
    uniform_warm_up: bool = Field(
        False, description="Warm up with uniform actions; false: with the untrained actor plus noise"
    )
    collect_steps: Count = Field(1000, description="New steps in each collection")
    collect_every: Count = Field(10, description="Episodes between collections")
    exploration_noise: NotNegative = Field(0.5, description="Standard deviation of the noise on an action")
    exploration_decay: Share = Field(
        0.99, description="Per collection, of the chance that an action gets noise"
    )
    least_exploration: Share = Field(0.3, description="Where that chance stops falling")
    target_noise: NotNegative = Field(
        0.2, description="Standard deviation of the noise on the target's action"
    )
    target_noise_clip: NotNegative = Field(0.5, description="The most that noise may be")

    unbalance_penalty: NotNegative | None = Field(
        20, description="Per kWh in the reward; null: the site's price"
    )
    reward_scale: Positive | None = Field(
        2000, description="Money per unit of reward; null: a usual hour's cost"
    )
    shape_reward: bool = Field(
        False,
        description="Reward the saving against a cost that no action changes, and charge unbalance "
        "that cannot be avoided to the step before",
    )
    repair: bool = Field(
        False, description="Move each action to the least unbalance before the plant or Q sees it"
    )
    repair_pull: NotNegative = Field(
        0.5, description="With repair: how hard the actor is drawn to what was done"
    )
    switch_trials: int = Field(
        2, ge=0, le=64, description="With repair: random settings of the switches that each target tries"
    )
    whole_days: bool = Field(
        True,
        description="Play from midnight with generators off, and value nothing after the day's end; "
        "false: from any time and state, and value what follows",
    )
    outlook: bool = Field(False, description="Also observe the load and prices expected in the coming hours")


PRESETS: dict[str, DqnSettings] = {
    "authors": DqnSettings(),
    "default": DqnSettings(
        hidden_layers=2,
        width=32,
        actor_width=48,
        learning_rate=4e-3,
        final_rate_share=0.01,
        discount=0.98,
        target_share=0.02,
        huber_delta=20,
        replay_size=100_000,
        replay_passes=3,
        uniform_warm_up=True,
        collect_steps=600,
        collect_every=1,
        exploration_noise=0.6,
        least_exploration=0.7,
        target_noise=0.05,
        unbalance_penalty=None,
        reward_scale=None,
        shape_reward=True,
        repair=True,
        whole_days=False,
        outlook=True,
    ),
}
