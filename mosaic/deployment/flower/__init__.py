"""Studies on Flower's deployment runtime: nginx, a SuperLink, and a SuperNode at each site."""

from mosaic.deployment.flower.runtime import FlowerRuntime

__all__ = ["FlowerRuntime"]
