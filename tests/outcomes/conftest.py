from functools import cache

import pytest

from tests.mosaic.conftest import cli, predict_cli  # noqa: F401 (fixtures)
from tests.outcomes.cohorts import cohort, run, unlabelled


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A family's folder, with `data` and a default `run`. Tests must not change it.

    The last of its three sites has no labels.
    """

    @cache
    def folder(family):
        root = tmp_path_factory.mktemp(family)
        run(unlabelled(cohort(family), "site2"), root, family)
        return root

    return folder
