"""A neural encoder as plain data: it names its code, and holds no import path."""

from mosaic_shared.arrays import Array
from mosaic_shared.method.ranks import CodeLayout
from mosaic_shared.records import Record


class Branch(Record, frozen=True):
    """The nonlinear branch beside an encoder's linear map."""

    width: int
    module: str | None = None  # an entry point in `mosaic.encoders`; None for the built-in one


class Architecture(Record, frozen=True):
    inputs: tuple[int, ...]
    layout: CodeLayout
    branches: tuple[Branch, ...]

    @property
    def output_shapes(self) -> list[tuple[int, int]]:
        """Of each encoder's output layer, each decoder's, then the head. The bias comes first."""
        hidden = [1 + branch.width for branch in self.branches] * 2
        layers = zip([*self.layout.widths, *self.inputs], hidden, strict=True)
        return [*layers, (1, 1 + self.layout.fused_width)]


class NeuralEncoder(Record, frozen=True, tag=True):
    branch: Branch
    parameters: dict[str, Array]
    code_centre: Array

    def centred(self, code_centre: Array) -> "NeuralEncoder":
        return NeuralEncoder(self.branch, self.parameters, code_centre)

    def encode(self, values: Array) -> Array:
        from mosaic_shared.method.neural.network import encode

        return encode(self.branch, self.parameters, values) - self.code_centre
