"""The policies that `gridhelm backtest` knows by name."""

from collections.abc import Callable, Collection

from gridhelm.dispatch.arrays import Weights
from gridhelm.plant.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.registry.loading import StoredModel
from gridhelm_training.baselines import mpc_policy, myopic_policy, self_consumption_policy
from gridhelm_training.closed_loop import Policy, model_policy
from gridhelm_training.dqn.policies import actor_policy, critic_policy

BASELINES: dict[str, Callable[[Site], Policy]] = {
    "myopic": myopic_policy,
    "self-consumption": self_consumption_policy,
    "mpc": mpc_policy,
}
PARTS_OF_MIP_DQN: dict[str, Callable[[Site, Weights], Policy]] = {
    "actor": actor_policy,
    "critic": critic_policy,
}


def named_policies(
    site: Site, models: list[StoredModel], kinds: Collection[str] | None = None
) -> dict[str, Policy]:
    """The policies of the given kinds; by default all that there are."""
    found: dict[str, Policy] = {}
    for model in models:
        version = model.manifest.version
        if kinds is None or "model" in kinds:
            found[version] = model_policy(model.dispatcher)
        for part, make in PARTS_OF_MIP_DQN.items():
            if model.manifest.algorithm == "mip-dqn" and (kinds is None or part in kinds):
                found[f"{version} {part}"] = make(model.dispatcher.site, model.weights)
    _refuse_missing(models, kinds or ())
    return found | {name: make(site) for name, make in BASELINES.items() if kinds is None or name in kinds}


def _refuse_missing(models: list[StoredModel], kinds: Collection[str]) -> None:
    if "model" in kinds and not models:
        raise InputError("--policy model needs a --registry")
    for part in PARTS_OF_MIP_DQN:
        if part in kinds and all(model.manifest.algorithm != "mip-dqn" for model in models):
            raise InputError(f"--policy {part} needs a MIP-DQN model; name one with --registry and --model")
