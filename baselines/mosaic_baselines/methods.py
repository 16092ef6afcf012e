"""Every comparison method, by the name that tables and plots give it."""

from mosaic_baselines import (
    corrkd,
    federated,
    if_mmin,
    imputation,
    m3care,
    medfuse,
    pattern_submodels,
    shaspec,
    site_alone,
    spsm,
    tfr_net,
)
from mosaic_baselines.task import Method

METHODS: dict[str, Method] = {
    "M3Care": m3care.METHOD,
    "MedFuse": medfuse.METHOD,
    "ShaSpec": shaspec.METHOD,
    "IF-MMIN": if_mmin.METHOD,
    "TFR-Net": tfr_net.METHOD,
    "CorrKD": corrkd.METHOD,
    "PatternSub": pattern_submodels.METHOD,
    "SPSM": spsm.METHOD,
    "FedAvg": federated.FEDAVG,
    "FedProx": federated.FEDPROX,
    "Site alone": site_alone.METHOD,
    "Raw imputation": imputation.METHOD,
}
