"""The thesis's comparison of the actor, the critic and MIP-DQN.

    python -m benchmarks.thesis_comparison SITE_FOLDER [--work FOLDER] [--registry FOLDER] [--pv-noise 0.3]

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

from benchmarks.case import LAST_TRAINING_DAY, Case
from benchmarks.thesis_runs import SEEDS, dqn_weights
from gridhelm.dispatch.arrays import Weights
from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.registry.files import write_atomically
from gridhelm.registry.loading import load_model
from gridhelm.registry.store import Registry
from gridhelm_training.backtest.period import select_stretches
from gridhelm_training.backtest.run import backtest
from gridhelm_training.backtest.what_if import with_pv_noise
from gridhelm_training.baselines import myopic_policy
from gridhelm_training.closed_loop import Policy, day_one_policy, model_policy, weights_policy
from gridhelm_training.dqn.policies import actor_policy, critic_policy
from gridhelm_training.dqn.settings import PRESETS, DqnSettings

AUTHORS = PRESETS["authors"]
THESIS_COST_PER_REWARD = -2000
"""The thesis's "operation cost" is this times the reward, so it holds the unbalance penalty."""
DECIMALS = {"Operation cost": 0, "Unbalance (kWh)": 0, "Above the bound (%)": 1}

Row = dict[str, str | float]


def runs(long_episodes: int) -> Iterator[tuple[str, DqnSettings, tuple[int, ...]]]:
    """The second τ is the one that the authors' code notes beside its own."""

    def authors(**changes: float) -> DqnSettings:
        return AUTHORS.model_copy(update=changes)

    yield "`authors`, 10 episodes", authors(episodes=10), SEEDS
    yield "`authors`", AUTHORS, SEEDS
    if long_episodes:
        yield f"`authors`, {long_episodes:,} episodes", authors(episodes=long_episodes), SEEDS[:1]
    yield "`authors`, τ = 2⁻⁸", authors(target_share=2**-8), SEEDS[:1]
    yield "`default`", PRESETS["default"], SEEDS[:1]


def mip_dqn_policy(site: Site, weights: Weights) -> Policy:
    return weights_policy(site, "mip-dqn", weights)


THE_THREE = {"actor": actor_policy, "critic": critic_policy, "MIP-DQN": mip_dqn_policy}


class Trial:
    """Scores policies on the same test days, and keeps the scores on disk."""

    def __init__(self, case: Case, days: str, months: str, pv_noise: float) -> None:
        self._work = case.scratch
        self._timeline = with_pv_noise(case.timeline, pv_noise, seed=0) if pv_noise else case.timeline
        self._stretches = select_stretches(self._timeline, days=days, months=months)
        self._setting = f"{case.site!r}{self._stretches}".encode() + self._timeline.values.tobytes()
        self.days = sum(map(len, self._stretches)) / case.site.steps_per_day

    def figures(self, name: str, make: Callable[[], Policy], weights: Weights) -> Row:
        (bound,) = self._kept("bound", {}, self._bound)
        reward, unbalance_kwh, cost = self._kept(name, weights, partial(self._score, make))
        per_day = (THESIS_COST_PER_REWARD * reward / self.days, unbalance_kwh / self.days)
        return dict(zip(DECIMALS, (*per_day, 100 * (cost - bound) / abs(bound)), strict=True))

    def _bound(self) -> list[float]:
        return [backtest(self._timeline, {}, self._stretches).bound or 0.0]

    def _score(self, make: Callable[[], Policy]) -> list[float]:
        result = backtest(self._timeline, {"it": make()}, self._stretches, bound=False).results["it"]
        return [result.reward, result.unbalance_kwh, result.cost]

    def _kept(self, name: str, weights: Weights, compute: Callable[[], list[float]]) -> list[float]:
        key = hashlib.sha256(self._setting + name.encode())
        for _, array in sorted(weights.items()):
            key.update(array.tobytes())
        path = self._work / f"score-{key.hexdigest()[:16]}.json"
        if not path.exists():
            write_atomically(path, json.dumps(compute()).encode())
        figures: list[float] = json.loads(path.read_text())
        return figures


def compare(case: Case, trial: Trial, registry: Path | None, long_episodes: int) -> Iterator[Row]:
    for model, settings, seeds in runs(long_episodes):
        for seed in seeds:
            weights = dqn_weights(case, settings, seed)
            for name, make in THE_THREE.items():
                figures = trial.figures(name, partial(make, case.site, weights), weights)
                yield {"Model": model, "Policy": name, "Seed": seed, **figures}
    if registry:
        stored = load_model(Registry(registry), case.site)
        figures = trial.figures("stored", partial(model_policy, stored.dispatcher), stored.weights)
        yield {"Model": f"`{stored.manifest.algorithm}`", "Policy": "as served", **figures}
    for name, policy in {"day-one critic": day_one_policy, "myopic rule": myopic_policy}.items():
        yield {"Model": "none", "Policy": name, **trial.figures(name, partial(policy, case.site), {})}


def table(rows: pd.DataFrame) -> str:
    """Markdown. Several seeds give their mean and standard deviation."""
    lines = [["Model", "Seeds", "Policy", *DECIMALS], ["---", "---:", "---", *["---:"] * len(DECIMALS)]]
    for (model, policy), group in rows.groupby(["Model", "Policy"], sort=False):
        cells = [_spread(group[name], decimals) for name, decimals in DECIMALS.items()]
        lines.append([str(model), str(len(group)), str(policy), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _spread(values: "pd.Series[float]", decimals: int) -> str:
    return f"{values.mean():,.{decimals}f}" + (f" ± {values.std():,.{decimals}f}" if len(values) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path("thesis-work"), help="checkpoints and scores")
    parser.add_argument("--registry", type=Path, help="also score the site's active model from here")
    parser.add_argument("--long-episodes", type=int, default=1000, help="of the long run; 0 leaves it out")
    parser.add_argument("--pv-noise", type=float, default=0.0, help="on the test days, as in a backtest")
    parser.add_argument(
        "--days", default=f"{LAST_TRAINING_DAY + 1}-{LAST_TRAINING_DAY + 4}", help="test days"
    )
    parser.add_argument("--months", default="1,4,7,10", help="test months")
    args = parser.parse_args()
    case = Case(args.folder, args.work)
    trial = Trial(case, args.days, args.months, args.pv_noise)
    rows = pd.DataFrame(compare(case, trial, args.registry, args.long_episodes))
    rows.to_csv(args.work / "results.csv", index=False)
    print(f"Per day, over {trial.days:g} test days:\n\n{table(rows)}")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
