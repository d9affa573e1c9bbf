"""The policies that `gridhelm backtest` knows by name."""

from collections.abc import Callable, Collection

from gridhelm.dispatch.arrays import Weights
from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.registry.loading import StoredModel
from gridhelm_training.backtest.owner import CHARGE_ON_ARRIVAL, NO_BATTERY, PEAK_SHAVER, SELF_CONSUMPTION
from gridhelm_training.backtest.peak_shaver import peak_shaver_policy
from gridhelm_training.backtest.run import Trial
from gridhelm_training.baselines import (
    charge_on_arrival_policy,
    mpc_policy,
    myopic_policy,
    self_consumption_policy,
)
from gridhelm_training.closed_loop import Policy, day_one_policy, model_policy
from gridhelm_training.dqn.policies import actor_policy, critic_policy
from gridhelm_training.ems import EXACT, Ems

DAY_ONE = "day-one"
BASELINES: dict[str, Callable[[Site], Policy]] = {
    SELF_CONSUMPTION: self_consumption_policy,
    CHARGE_ON_ARRIVAL: charge_on_arrival_policy,
    PEAK_SHAVER: peak_shaver_policy,
    "myopic": myopic_policy,
    "mpc": mpc_policy,
}
PARTS_OF_MIP_DQN: dict[str, Callable[[Site, Weights], Policy]] = {
    "actor": actor_policy,
    "critic": critic_policy,
}


def named_policies(
    site: Site, models: list[StoredModel], kinds: Collection[str] | None = None, ems: Ems = EXACT
) -> dict[str, Trial]:
    """The policies of the given kinds; by default all that suit the site. Only ours are called by `ems`."""
    _refuse_missing(models, kinds or ())
    if PEAK_SHAVER in (kinds or ()) and not site.batteries:
        raise InputError(f"--policy {PEAK_SHAVER} needs a site with a battery")
    kinds = _usual_kinds(site) if kinds is None else kinds
    found: dict[str, Trial] = {}
    for model in models:
        if "model" in kinds:
            found[model.version] = Trial(model_policy(model.dispatcher), ems)
        for part, make in PARTS_OF_MIP_DQN.items():
            if model.manifest.algorithm == "mip-dqn" and part in kinds:
                found[f"{model.version} {part}"] = Trial(make(model.dispatcher.site, model.weights))
    if DAY_ONE in kinds or ("model" in kinds and not models):
        found[DAY_ONE] = Trial(day_one_policy(site), ems)
    if NO_BATTERY in kinds:
        bare = site.model_copy(update={"batteries": []})
        found[NO_BATTERY] = Trial(charge_on_arrival_policy(bare), site=bare)
    return found | {name: Trial(make(site)) for name, make in BASELINES.items() if name in kinds}


def _usual_kinds(site: Site) -> set[str]:
    """Less the baselines that would only repeat another."""
    suits: dict[str, object] = {NO_BATTERY: site.batteries, CHARGE_ON_ARRIVAL: site.flexible_loads}
    suits[PEAK_SHAVER] = site.demand_charges and site.batteries
    suits[SELF_CONSUMPTION] = site.batteries or not site.flexible_loads
    return {kind for kind in ("model", *PARTS_OF_MIP_DQN, NO_BATTERY, *BASELINES) if suits.get(kind, True)}


def _refuse_missing(models: list[StoredModel], kinds: Collection[str]) -> None:
    for part in PARTS_OF_MIP_DQN:
        if part in kinds and all(model.manifest.algorithm != "mip-dqn" for model in models):
            raise InputError(f"--policy {part} needs a MIP-DQN model; name one with --registry and --model")
