"""Algorithm 1, line 11: the first stage of every pattern, from summed curvatures."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mosaic_server.federation import Federation
from mosaic_server.survey import Survey
from mosaic_shared.arrays import Array, Mask
from mosaic_shared.errors import FitError
from mosaic_shared.method.design import Design, Shape, Tail
from mosaic_shared.method.first_stage import FirstStage, GroupedRidge, OverlapRules
from mosaic_shared.method.newton import NewtonFit
from mosaic_shared.method.representation import Representation
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.method.weighting import Weighting, likeliest_weighting
from mosaic_shared.protocol.queries import Curvatures, Regression, ResidualNoise
from mosaic_shared.study.patterns import pattern_key

COMMON_PATTERNS = 15
# Eq. (2.8) has no penalty. This one only keeps a separated or singular fit finite.
PAPER_PENALTY = 1e-3
# The correlation assumed between one patient's rows, which must not count as independent evidence.
WITHIN_PATIENT = 0.5
OPTIONAL_WIDTH = 20  # a narrower group costs too little to be worth testing
SEPARATED_DEVIANCE_SHARE = 0.1
SEPARATED_COEFFICIENT = 5.0


class FirstStageFit(Struct, frozen=True):
    first_stage: FirstStage
    deviances: list[float]
    penalties: dict[str, float]
    notes: list[str]


def fit_first_stage(federation: Federation, survey: Survey, design: Design) -> FirstStageFit:
    estimator = _overlap_rules if federation.settings.preset == "paper" else _grouped_ridge
    stage, fit = estimator(_Rounds(federation, survey, design))
    groups = zip(stage.design.names(), fit.penalties.tolist(), fit.membership, strict=True)
    penalties = {name: penalty for name, penalty, columns in groups if columns.any()}
    return FirstStageFit(stage, fit.deviances, penalties, _separation_notes(fit))


def full_pattern_coef(
    federation: Federation, survey: Survey, representation: Representation
) -> Array:
    """One ridge regression on the zero-filled code, with which the supervised term starts."""
    rounds = _Rounds(federation, survey, Design(representation))
    fit = rounds.start(rounds.design.spans(), None)
    rounds.converge(_whole(fit))
    return fit.coef


class _Rounds(Struct, frozen=True):
    federation: Federation
    survey: Survey
    design: Design

    def start(self, groups: list[slice], penalty: float | None) -> NewtonFit:
        """A fit that begins at the pooled mean."""
        outcome = self.survey.outcome
        family, coef = outcome.family, np.zeros((*outcome.score_shape, groups[-1].stop))
        coef[..., 0] = family.link(self.survey.mean_target)
        repeats = self.survey.labelled_rows / self.survey.labelled_patients - 1
        tolerance = self.federation.settings.first_stage.tolerance
        return NewtonFit(family, coef, groups, penalty, tolerance, 1 + WITHIN_PATIENT * repeats)

    def step(self, *fits: tuple[Mask, NewtonFit], weighting: Weighting | None = None) -> None:
        """Step the fits together, each on its own columns of the design."""
        regressions = tuple(Regression(kept, fit.coef, fit.wants_hessian) for kept, fit in fits)
        query = Curvatures(self.design, self.survey.outcome, regressions, weighting)
        for (_, fit), curvature in zip(fits, self.federation.total(query), strict=True):
            fit.step(curvature)

    def converge(self, *fits: tuple[Mask, NewtonFit]) -> None:
        steps = self.federation.settings.first_stage.max_steps
        while fits := tuple(entry for entry in fits if not entry[1].converged):
            if len(fits[0][1].deviances) >= steps:
                raise FitError(
                    f"The first stage did not converge in {steps} Newton steps, so no model was "
                    "saved. Raise first_stage.max_steps, or first_stage.penalty if a column "
                    "separates the outcome."
                )
            self.step(*fits)


def _whole(fit: NewtonFit) -> tuple[Mask, NewtonFit]:
    return np.ones(fit.coef.shape[-1], dtype=bool), fit


def _grouped_ridge(rounds: _Rounds) -> tuple[FirstStage, NewtonFit]:
    design, outcome = rounds.design, rounds.survey.outcome
    fit = rounds.start(design.spans(), rounds.federation.settings.first_stage.penalty)
    rounds.step(_whole(fit))
    optional = np.array([isinstance(group, Tail | Shape) for group in design.groups])
    optional &= np.array(design.widths()) >= OPTIONAL_WIDTH
    design = design.with_groups(fit.drop_idle(optional))
    rounds, weighting = replace(rounds, design=design), None
    rounds.converge(_whole(fit))
    if outcome.family.squared_loss and len(rounds.survey.patterns) > 1:
        unweighted = GroupedRidge(design, fit.coef)
        noise = rounds.federation.total(ResidualNoise(unweighted, outcome))
        if weighting := likeliest_weighting(noise, unweighted.core_coef):
            rounds.step(_whole(fit), weighting=weighting)
    return GroupedRidge(design, fit.coef, Symmetric.of(fit.inverse), fit.dispersion, weighting), fit


def _overlap_rules(rounds: _Rounds) -> tuple[FirstStage, NewtonFit]:
    design, survey = rounds.design, rounds.survey
    given = rounds.federation.settings.first_stage.penalty
    complete = np.ones(len(survey.features), dtype=bool)
    common = survey.patterns[: 0 if survey.outcome.family.squared_loss else COMMON_PATTERNS]
    fits = {}
    for pattern in (complete, *common):
        columns = design.overlap(pattern)
        fit = rounds.start([slice(1, columns.sum())], PAPER_PENALTY if given is None else given)
        fits[pattern_key(pattern)] = columns, fit
    rounds.converge(*fits.values())
    _, full = fits.pop(pattern_key(complete))
    fitted: dict[str, Array] = {key: fit.coef for key, (_, fit) in fits.items()}
    return OverlapRules(design, full.coef, Symmetric.of(full.system), fitted, full.dispersion), full


def _separation_notes(fit: NewtonFit) -> list[str]:
    explained = fit.deviances[-1] < SEPARATED_DEVIANCE_SHARE * fit.deviances[0]
    steep = np.abs(fit.coef[..., 1:]).max(initial=0) > SEPARATED_COEFFICIENT
    if fit.family.squared_loss or fit.family.overdispersed or not (explained or steep):
        return []
    return [
        "The predictors separate the outcome completely or nearly so. The penalty keeps the fit "
        "finite; check that no column is recorded after the outcome, or derived from it."
    ]
