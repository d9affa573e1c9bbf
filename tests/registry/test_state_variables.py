import pytest

from gridhelm.registry.loading import MisfitError, dispatcher_for
from gridhelm.registry.store import Registry
from tests.api.support import PLANT, publish

NAMES = ["ess.fill", "gen.on", "gen.loading", "gen.up_time_left", "gen.down_time_left"]


def test_a_model_serves_only_if_the_state_variables_that_it_recorded_are_the_sites(tmp_path):
    registry = Registry(tmp_path)
    version = publish(registry, PLANT)
    manifest, weights = registry.manifest(PLANT.name, version), registry.weights(PLANT.name, version)

    def load(names):
        return dispatcher_for(PLANT, manifest.model_copy(update={"state_variables": names}), weights)

    assert load(None).site == load(NAMES).site == PLANT
    with pytest.raises(MisfitError, match="it reads"):
        load(NAMES[::-1])
