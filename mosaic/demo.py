"""Synthetic heart-failure admissions at five fictional hospitals. No real patient is used."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit

OUTCOME = "readmitted_30d"

# Every modality measures the first three factors; the last two are each modality's own.
CONGESTION, LOW_OUTPUT, FRAILTY, OWN_A, OWN_B = range(5)


class Measure(NamedTuple):
    factor: int
    median: float
    slope: float  # change per standard deviation, on the log scale if skewed
    decimals: int = 0
    skewed: bool = False
    ceiling: float = np.inf


class Grade(NamedTuple):
    factor: int
    levels: tuple[str, ...]


class Hospital(NamedTuple):
    patients: int
    case_mix: tuple[float, float, float]  # mean of each shared factor
    coverage: tuple[float, float, float, float]  # share of patients with each modality


HOSPITALS = {
    "north": Hospital(2500, (0.2, 0.3, -0.2), (0.97, 0.90, 0.70, 0.55)),
    "harbour": Hospital(1400, (0.0, -0.1, 0.1), (0.95, 0.85, 0.35, 0.60)),
    "lakeside": Hospital(800, (-0.4, -0.4, -0.3), (0.90, 0.60, 0.80, 0.30)),
    "meadow": Hospital(450, (0.3, 0.0, 0.7), (0.98, 0.80, 0.45, 0.00)),
    "summit": Hospital(250, (-0.2, 0.2, 0.3), (0.85, 0.70, 0.30, 0.40)),
}

MODALITIES: dict[str, dict[str, Measure | Grade]] = {
    "bedside": {
        "respiratory_rate_per_min": Measure(CONGESTION, 21, 0.18, skewed=True),
        "spo2_percent": Measure(CONGESTION, 93, -2.8, ceiling=100),
        "oedema": Grade(CONGESTION, ("absent", "ankle", "knee", "thigh")),
        "systolic_bp_mmhg": Measure(LOW_OUTPUT, 126, -17),
        "heart_rate_bpm": Measure(LOW_OUTPUT, 88, 14),
        "capillary_refill_s": Measure(LOW_OUTPUT, 2.2, 0.3, 1, skewed=True),
        "age_years": Measure(FRAILTY, 72, 9, ceiling=100),
        "grip_strength_kg": Measure(FRAILTY, 24, -0.28, 1, skewed=True),
        "gait_speed_m_s": Measure(FRAILTY, 0.85, -0.18, 2),
        "temperature_c": Measure(OWN_A, 36.9, 0.5, 1),
        "bmi_kg_m2": Measure(OWN_B, 28, 0.17, 1, skewed=True),
        "waist_cm": Measure(OWN_B, 99, 12),
    },
    "labs": {
        "nt_probnp_pg_ml": Measure(CONGESTION, 3200, 0.7, skewed=True),
        "ca125_u_ml": Measure(CONGESTION, 50, 0.5, skewed=True),
        "sodium_mmol_l": Measure(CONGESTION, 137, -4),
        "lactate_mmol_l": Measure(LOW_OUTPUT, 1.6, 0.4, 1, skewed=True),
        "creatinine_umol_l": Measure(LOW_OUTPUT, 112, 0.33, skewed=True),
        "bicarbonate_mmol_l": Measure(LOW_OUTPUT, 24, -3),
        "albumin_g_l": Measure(FRAILTY, 36, -4.5),
        "haemoglobin_g_l": Measure(FRAILTY, 122, -17),
        "lymphocytes_10e9_l": Measure(FRAILTY, 1.3, -0.35, 2, skewed=True),
        "crp_mg_l": Measure(OWN_A, 12, 0.9, 1, skewed=True),
        "white_cells_10e9_l": Measure(OWN_A, 8.4, 0.3, 1, skewed=True),
        "potassium_mmol_l": Measure(OWN_B, 4.3, 0.55, 1),
    },
    "echo": {
        "e_over_e_prime": Measure(CONGESTION, 15, 0.3, 1, skewed=True),
        "ivc_diameter_mm": Measure(CONGESTION, 21, 4),
        "pa_systolic_mmhg": Measure(CONGESTION, 42, 0.24, skewed=True),
        "lvef_percent": Measure(LOW_OUTPUT, 43, -9),
        "cardiac_index_l_min_m2": Measure(LOW_OUTPUT, 2.4, -0.2, 1, skewed=True),
        "lvot_vti_cm": Measure(LOW_OUTPUT, 17, -3.2, 1),
        "septal_e_prime_cm_s": Measure(FRAILTY, 5.6, -0.25, 1, skewed=True),
        "left_atrial_volume_ml_m2": Measure(FRAILTY, 44, 0.26, skewed=True),
        "aortic_velocity_m_s": Measure(FRAILTY, 1.6, 0.22, 2, skewed=True),
        "tapse_mm": Measure(OWN_A, 18, -3.5),
        "rv_diameter_mm": Measure(OWN_A, 39, 6),
        "mitral_regurgitation": Grade(OWN_B, ("trace", "mild", "moderate", "severe")),
    },
    "chest_ct": {
        "lung_density_hu": Measure(CONGESTION, -760, 50),
        "effusion_ml": Measure(CONGESTION, 180, 0.6, skewed=True),
        "pulmonary_artery_mm": Measure(CONGESTION, 30, 3.8, 1),
        "contrast_transit_s": Measure(LOW_OUTPUT, 10, 0.26, 1, skewed=True),
        "lv_diameter_mm": Measure(LOW_OUTPUT, 56, 7),
        "aortic_enhancement_hu": Measure(LOW_OUTPUT, 240, -45),
        "pectoralis_area_cm2": Measure(FRAILTY, 32, -0.27, 1, skewed=True),
        "vertebral_density_hu": Measure(FRAILTY, 140, -30),
        "coronary_calcium_agatston": Measure(FRAILTY, 280, 0.8, skewed=True),
        "consolidation": Grade(OWN_A, ("absent", "segmental", "lobar")),
        "lymph_node_mm": Measure(OWN_A, 9, 0.25, skewed=True),
        "emphysema_percent": Measure(OWN_B, 4, 0.7, 1, skewed=True),
    },
}


def write_demo_data(folder: Path, seed: int = 0) -> None:
    """Write `folder/<site>/<modality>.csv` and `labels.csv`, in which `OUTCOME` is 1 or 0."""
    rng = np.random.default_rng(seed)
    for name, hospital in HOSPITALS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for stem, table in _draw_hospital(rng, name, hospital).items():
            table.write_csv(folder / name / f"{stem}.csv")


def _draw_hospital(
    rng: np.random.Generator, name: str, hospital: Hospital
) -> dict[str, pl.DataFrame]:
    n = hospital.patients
    ids = [f"{name}-{row:04d}" for row in range(n)]
    shared = rng.normal(hospital.case_mix, size=(n, 3))
    # A common part correlates the modalities' own factors, so each pattern needs its own rule.
    own = 0.6 * rng.normal(size=(n, 2)) + 0.8 * rng.normal(size=(len(MODALITIES), n, 2))

    observed = rng.random((n, len(MODALITIES))) < hospital.coverage
    observed[~observed.any(axis=1), 0] = True
    tables = {}
    for index, (modality, columns) in enumerate(MODALITIES.items()):
        factors = np.hstack([shared, own[index]])
        cells = {column: _draw_column(rng, kind, factors) for column, kind in columns.items()}
        if observed[:, index].any():
            tables[modality] = pl.DataFrame({"id": ids, **cells}).filter(observed[:, index])

    risk = shared @ [1.2, 0.95, 0.8] + np.array([0.25, 0.5, 0.5, 0.35]) @ own[:, :, 0]
    # Body mass and potassium are dangerous at both extremes.
    risk += 0.25 * (own[:2, :, 1] ** 2 - 1).sum(axis=0)
    stay = 7 * np.exp(0.15 * risk + rng.normal(0, 0.25, n))
    readmitted = (rng.random(n) < expit(risk - 2.3)).astype(int)
    labels = pl.DataFrame({"id": ids, OUTCOME: readmitted, "length_of_stay_days": stay.round(1)})
    return {**tables, "labels": labels.filter(rng.random(n) > 0.1)}


def _draw_column(
    rng: np.random.Generator, kind: Measure | Grade, factors: NDArray[np.float64]
) -> pl.Series:
    n = len(factors)
    score = 0.94 * factors[:, kind.factor] + rng.normal(0, 0.34, n)
    if isinstance(kind, Grade):
        cuts = np.linspace(-0.5, 1.2, len(kind.levels) - 1)
        column = pl.Series(np.array(kind.levels)[np.digitize(score, cuts)])
    else:
        change = kind.slope * score.clip(-3.5, 3.5)  # keeps every value physically possible
        values = kind.median * np.exp(change) if kind.skewed else kind.median + change
        column = pl.Series(np.minimum(values, kind.ceiling).round(kind.decimals))
        if kind.decimals == 0:
            column = column.cast(pl.Int64)
    return column.scatter(np.flatnonzero(rng.random(n) < 0.02), None)
