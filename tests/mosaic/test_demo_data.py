from itertools import combinations

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.multivariate.cancorr import CanCorr

from mosaic.demo import MODALITIES, OUTCOME, write_demo_data


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_data(folder)
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.csv")}


def pooled(folder, stem):
    table = pl.concat(pl.read_csv(path) for path in sorted(folder.glob(f"*/{stem}.csv")))
    return table.to_dummies(cs.string() - cs.by_name("id"), drop_first=True)


def test_seed_decides_the_bytes(data, tmp_path):
    write_demo_data(tmp_path / "same", seed=0)
    write_demo_data(tmp_path / "other", seed=1)
    assert contents(tmp_path / "same") == contents(data)
    assert contents(tmp_path / "other") != contents(data)


def test_sites_are_unlike(data):
    labels = [pl.read_csv(path) for path in data.glob("*/labels.csv")]
    sizes, rates = [len(t) for t in labels], [t[OUTCOME].mean() for t in labels]
    assert max(sizes) > 8 * min(sizes)
    assert max(rates) > 1.5 * min(rates)
    assert sorted(len(list(site.iterdir())) for site in data.iterdir()) == [4, 5, 5, 5, 5]


def test_a_tenth_of_patients_are_unlabelled(data):
    patients = {patient for stem in MODALITIES for patient in pooled(data, stem)["id"]}
    labelled = set(pooled(data, "labels")["id"])
    assert labelled < patients
    assert len(labelled) / len(patients) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(("first", "second"), list(combinations(MODALITIES, 2)))
def test_modalities_share_three_strong_factors(data, first, second):
    left = pooled(data, first)
    both = left.join(pooled(data, second), on="id").drop_nulls().drop("id").to_numpy()
    correlations = CanCorr(*np.hsplit(both, [left.width - 1])).cancorr
    assert correlations[2] > 0.85
    assert 0.2 < correlations[3] < 0.5


def test_outcome_is_predictable(data):
    table = pooled(data, "labels").select("id", OUTCOME)
    for stem in MODALITIES:
        table = table.join(pooled(data, stem), on="id", how="left", maintain_order="left")
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(C=0.1))
    x, y = table.drop("id", OUTCOME).to_numpy(), table[OUTCOME].to_numpy()
    folds = StratifiedKFold(shuffle=True, random_state=0)
    assert 0.82 < cross_val_score(model, x, y, cv=folds, scoring="roc_auc").mean() < 0.88
