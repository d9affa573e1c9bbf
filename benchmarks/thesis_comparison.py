"""The thesis's comparison of the actor, the critic and MIP-DQN, beside gridhelm's default critic.

    python -m benchmarks.thesis_comparison SITE_FOLDER [--work FOLDER] [--registry FOLDER]

SITE_FOLDER holds site.toml and history.csv. Stop it at any time: the same command goes on from --work.
"""

import argparse
import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import safetensors.numpy

from benchmarks.case import LAST_TRAINING_DAY, Case
from benchmarks.thesis_runs import SEEDS, dqn_weights
from gridhelm.dispatch.arrays import Weights
from gridhelm.plant.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.registry.files import write_atomically
from gridhelm.registry.loading import load_model
from gridhelm.registry.store import Registry
from gridhelm_training.backtest.period import select_stretches
from gridhelm_training.backtest.run import backtest
from gridhelm_training.backtest.what_if import with_pv_noise
from gridhelm_training.baselines import myopic_policy
from gridhelm_training.closed_loop import Policy, weights_policy
from gridhelm_training.dqn.policies import actor_policy, critic_policy
from gridhelm_training.dqn.settings import PRESETS
from gridhelm_training.learners import choose_learner
from gridhelm_training.pipeline import train

LONG_RATES = (1e-4, 6.1e-5)
PV_NOISE = 0.3
FIGURES = {"Reward": 2, "Operating cost": 0, "Unbalance (kWh)": 0, "Above the bound (%)": 1}
"""With their decimals. The first three are per day."""

Row = dict[str, str | float]


def mip_dqn_policy(site: Site, weights: Weights) -> Policy:
    return weights_policy(site, "mip-dqn", weights)


THE_THREE = {"actor": actor_policy, "critic": critic_policy, "MIP-DQN": mip_dqn_policy}


class Trial:
    """Scores policies on the same test days, with and without PV noise, and keeps the scores on disk."""

    def __init__(self, case: Case, days: str, months: str) -> None:
        self._work, plain = case.scratch, case.timeline
        self._stretches = select_stretches(plain, days=days, months=months)
        self._timelines = {0.0: plain, PV_NOISE: with_pv_noise(plain, PV_NOISE, seed=0)}
        self._setting = f"{case.site!r}{self._stretches}".encode() + plain.values.tobytes()
        self.days = sum(map(len, self._stretches)) / case.site.steps_per_day

    def rows(self, model: str, name: str, make: Callable[[], Policy], weights: Weights) -> Iterator[Row]:
        for noise in self._timelines:
            bound = self._kept(f"bound {noise}", {}, partial(self._bound, noise))[0]
            reward, cost, unbalance_kwh, total = self._kept(
                f"{name} {noise}", weights, partial(self._score, make, noise)
            )
            figures = (
                reward / self.days,
                cost / self.days,
                unbalance_kwh / self.days,
                100 * (total - bound) / abs(bound),
            )
            yield {"Model": model, "Policy": name, "noise": noise, **dict(zip(FIGURES, figures, strict=True))}

    def _bound(self, noise: float) -> list[float]:
        return [backtest(self._timelines[noise], {}, self._stretches).bound or 0.0]

    def _score(self, make: Callable[[], Policy], noise: float) -> list[float]:
        result = backtest(self._timelines[noise], {"it": make()}, self._stretches, bound=False).results["it"]
        return [result.reward, result.cost - result.costs.unbalance, result.unbalance_kwh, result.cost]

    def _kept(self, name: str, weights: Weights, compute: Callable[[], list[float]]) -> list[float]:
        key = hashlib.sha256(self._setting + name.encode())
        for _, array in sorted(weights.items()):
            key.update(array.tobytes())
        path = self._work / f"score-{key.hexdigest()[:16]}.json"
        if not path.exists():
            write_atomically(path, json.dumps(compute()).encode())
        figures: list[float] = json.loads(path.read_text())
        return figures


def dqn_models(case: Case, long_episodes: int) -> Iterator[tuple[str, Weights]]:
    for preset in ("authors", "default"):
        for seed in SEEDS:
            yield (
                f"`{preset}`, {len(SEEDS)} seeds",
                dqn_weights(case, PRESETS[preset], seed),
            )
    for rate in LONG_RATES if long_episodes else ():
        settings = PRESETS["authors"].model_copy(update={"episodes": long_episodes, "learning_rate": rate})
        yield (
            f"`authors`, {long_episodes:,} episodes at {rate:g}",
            dqn_weights(case, settings, SEEDS[0]),
        )


def default_critic(case: Case, registry: Path | None) -> Weights:
    if registry:
        model = load_model(Registry(registry), case.site)
        if model.manifest.algorithm != "convex":
            raise InputError(f"{registry}: the active model is {model.manifest.algorithm}, not convex")
        return model.weights
    path = case.scratch / "convex.safetensors"
    if not path.exists():
        trained = train(case.site, case.training_days, choose_learner(), progress=True)
        write_atomically(
            path, safetensors.numpy.save({name: array.copy() for name, array in trained.weights.items()})
        )
    return safetensors.numpy.load_file(path)


def compare(case: Case, trial: Trial, registry: Path | None, long_episodes: int) -> Iterator[Row]:
    site = case.site
    for model, weights in dqn_models(case, long_episodes):
        for name, make in THE_THREE.items():
            yield from trial.rows(model, name, partial(make, site, weights), weights)
    convex = default_critic(case, registry)
    yield from trial.rows(
        "`convex`", "default critic", partial(weights_policy, site, "convex", convex), convex
    )
    yield from trial.rows("none", "myopic rule", partial(myopic_policy, site), {})


def table(rows: pd.DataFrame) -> str:
    """Markdown. Several seeds give their mean and standard deviation."""
    lines = [["Model", "Policy", *FIGURES, f"The same, {PV_NOISE:.0%} PV noise"], ["---"] * 2 + ["---:"] * 5]
    for (model, policy), group in rows.groupby(["Model", "Policy"], sort=False):
        plain, noisy = group[group.noise == 0], group[group.noise > 0]
        cells = [_spread(plain[name], decimals) for name, decimals in FIGURES.items()]
        lines.append([str(model), str(policy), *cells, _spread(noisy["Above the bound (%)"], 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _spread(values: "pd.Series[float]", decimals: int) -> str:
    return f"{values.mean():,.{decimals}f}" + (f" ± {values.std():,.{decimals}f}" if len(values) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path("thesis-work"), help="checkpoints and scores")
    parser.add_argument(
        "--registry", type=Path, help="take the default critic from here instead of training it"
    )
    parser.add_argument(
        "--long-episodes", type=int, default=1000, help="of the two long runs; 0 leaves them out"
    )
    parser.add_argument(
        "--days", default=f"{LAST_TRAINING_DAY + 1}-{LAST_TRAINING_DAY + 4}", help="test days"
    )
    parser.add_argument("--months", default="1,3,5,8,10,12", help="test months")
    args = parser.parse_args()
    case = Case(args.folder, args.work)
    trial = Trial(case, args.days, args.months)
    rows = pd.DataFrame(compare(case, trial, args.registry, args.long_episodes))
    rows.to_csv(args.work / "results.csv", index=False)
    print(f"Per day, over {trial.days:g} test days:\n\n{table(rows)}")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
