import pytest

from tests.kinds import sites


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return sites.tables(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session")
def study(files, tmp_path_factory):
    """A site's model of every kind under the default limits, and that site's folder."""
    folder = sites.write(files, tmp_path_factory.mktemp("kinds") / "data")
    return sites.fit(folder.parent) / "sites" / "site0" / "model", folder
