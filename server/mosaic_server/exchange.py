"""One request to every site and one reply from each, over any Flower Grid."""

from collections.abc import Iterator

from flwr.serverapp import Grid

from mosaic_shared.errors import MosaicError, ProtocolError
from mosaic_shared.protocol.flower import instruction, unwrap
from mosaic_shared.protocol.messages import Refusal, RefusalCode, Reply
from mosaic_shared.records import from_bytes

REASONS: dict[RefusalCode, str] = {
    "data": "cannot use its files",
    "fit": "met a value that is not finite, or is out of range",
    "diverged": "saw its neural training diverge; lower neural.learning_rate",
    "policy": "has a policy that forbids this study",
    "settings": "cannot follow one of the study's settings",
    "protocol": "refused the request",
    "internal": "met an unexpected error",
}


class SitesRefusedError(MosaicError):
    def __init__(self, codes: dict[str, RefusalCode]) -> None:
        reasons = (f"Site {site!r} {REASONS[code]}." for site, code in sorted(codes.items()))
        super().__init__(f"{' '.join(reasons)} The details are in problem.txt at each site.")
        self.sites = sorted(codes)


def exchange(grid: Grid, sites: tuple[str, ...], request: bytes) -> Iterator[tuple[Reply, int]]:
    """Each site's reply and its size. Raises at the end unless every site has answered."""
    waiting, refusals = set(sites), {}
    messages = [instruction(request, node) for node in grid.get_node_ids()]
    for message in grid.send_and_receive(messages):
        data = unwrap(message)
        reply = from_bytes(data, Reply)
        if reply.site not in waiting:
            raise ProtocolError(f"{reply.site!r} is not a site of this study, or answered twice.")
        waiting.remove(reply.site)
        if isinstance(reply.body, Refusal):
            refusals[reply.site] = reply.body.code
        else:
            yield reply, len(data)
    if refusals:
        raise SitesRefusedError(refusals)
    if waiting:
        raise ProtocolError(f"No reply came from {', '.join(sorted(waiting))}.")
