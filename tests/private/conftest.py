import pytest

from tests.private.lone_site import LoneSite, cohort


@pytest.fixture
def site(tmp_path):
    return LoneSite(tmp_path, cohort("binomial", 40))
