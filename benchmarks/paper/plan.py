"""Which cells each grid runs, and in what order."""

from dataclasses import dataclass, replace
from itertools import product

from benchmarks.paper import prediction as two
from benchmarks.paper import recovery as one
from benchmarks.paper.cells import Cell
from benchmarks.simulation import Family, Regime

REGIMES: tuple[Regime, ...] = ("linear", "nonlinear")
GLMS: tuple[Family, ...] = ("binomial", "poisson")


@dataclass(frozen=True)
class Grid:
    recovery: tuple[tuple[int, float], ...]  # (N, q)
    neural_recovery: tuple[tuple[Regime, tuple[int, float]], ...]
    sizes: tuple[int, ...]  # n under the paper's preset
    compared_sizes: tuple[int, ...]  # n for every other arm
    dependence: tuple[tuple[float, int], ...]  # (ρ, n), besides ρ = 0
    glm_sizes: tuple[int, ...]
    random_starts: tuple[Regime, ...]
    methods: tuple[str, ...]  # besides raw imputation
    short: bool  # whether neural encoders train briefly from the linear start
    unlabelled: int = 5000
    regimes: tuple[Regime, ...] = REGIMES


_SIZES = (200, 500, 1000, 2000, 5000)
_POINTS = (*product((*_SIZES, 10000), [0.6]), *product([5000], (0.2, 0.4, 0.8, 1.0)))
GRIDS = {
    "full": Grid(
        recovery=_POINTS,
        neural_recovery=tuple(product(REGIMES, _POINTS)),
        sizes=_SIZES,
        compared_sizes=_SIZES,
        dependence=tuple(product((0.3, 0.6), _SIZES)),
        glm_sizes=_SIZES,
        random_starts=REGIMES,
        methods=(*two.EXTERNAL, *two.FURTHER),
        short=False,
    ),
    "docs": Grid(
        recovery=((200, 0.6), (1000, 0.6), (5000, 0.6), (5000, 0.2), (5000, 1.0)),
        neural_recovery=(("nonlinear", (5000, 0.6)),),
        sizes=(200, 1000, 5000),
        compared_sizes=(200, 1000),
        dependence=((0.3, 1000), (0.6, 200), (0.6, 1000), (0.6, 5000)),
        glm_sizes=(1000,),
        random_starts=(),
        methods=two.EXTERNAL,
        short=True,
    ),
}


def plan(grid: Grid, replications: int, neural_replications: int) -> list[Cell]:
    """Replication by replication, so that an interrupted run covers every sweep."""
    cells = [
        (seed / count, replace(cell, seed=seed))
        for group, count in ((_quick(grid), replications), (_slow(grid), neural_replications))
        for seed, cell in product(range(count), group)
    ]
    return [cell for _, cell in sorted(cells, key=lambda pair: pair[0])]


def _quick(grid: Grid) -> list[Cell]:
    cells = [
        Cell("recovery", arm, regime, rows, q)
        for arm, regime, (rows, q) in product(
            (one.LINEAR, one.UNSCALED, one.SPECTRAL), grid.regimes, grid.recovery
        )
    ]
    base = Cell("prediction", two.PUBLISHED, unlabelled=grid.unlabelled)
    points = [
        *(replace(base, regime=regime, n=n) for regime, n in product(grid.regimes, grid.sizes)),
        *(replace(base, rho=rho, n=n) for rho, n in grid.dependence),
        *(replace(base, family=family, n=n) for family, n in product(GLMS, grid.glm_sizes)),
    ]
    for point in points:
        cells.append(point)
        if point.n in grid.compared_sizes:
            cells.append(replace(point, arm=two.DEFAULT))
            if point.rho == 0:
                cells.append(replace(point, arm=two.IMPUTATION))
            if (point.regime, point.family) == ("linear", "gaussian"):
                cells.append(replace(point, arm=two.NO_REP))
    return cells


def _slow(grid: Grid) -> list[Cell]:
    cells = [
        Cell("recovery", arm, regime, rows, q, short=grid.short)
        for arm, (regime, (rows, q)) in product(one.TRAINED, grid.neural_recovery)
    ]
    cells += [
        Cell("recovery", arm, regime, grid.unlabelled)
        for arm, regime in product(one.FROM_RANDOM, grid.random_starts)
    ]
    return cells + [
        Cell(
            "prediction", arm, regime, grid.unlabelled, n=n, short=grid.short and arm == two.NEURAL
        )
        for arm, regime, n in product(
            (two.NEURAL, *grid.methods), grid.regimes, grid.compared_sizes
        )
        if (arm, regime) != (two.NEURAL, "linear")
    ]
