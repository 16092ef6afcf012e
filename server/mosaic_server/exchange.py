"""One request to every site and one reply from each, over any Flower Grid."""

from collections.abc import Iterator

from flwr.serverapp import Grid

from mosaic_shared.errors import MosaicError, ProtocolError, RefusalCode, UnsignedKeyError
from mosaic_shared.protocol.flower import instruction, unwrap
from mosaic_shared.protocol.messages import Refusal, Reply
from mosaic_shared.records import from_bytes
from mosaic_shared.study.terms import Study

REASONS: dict[RefusalCode, str] = {
    "data": "cannot use its files",
    "diverged": "saw its neural training diverge; lower neural.learning_rate",
    "encoders": "does not allow an encoder in neural.modules (rule: encoders); ask it to list it",
    "fit": "met a value that is not finite, or is out of range",
    "internal": "met an unexpected error",
    "key": "was sent a key that the roster did not sign for; compare the fingerprints",
    "ledger": "cannot write its ledger, or found it changed",
    "masking": "requires masking (rule: require_masking); set privacy.masking=true",
    "min_sites": "requires at least {} sites (rule: min_sites); add sites to the roster",
    "outcome": "does not allow this outcome (rule: columns); ask it to list it",
    "policy": "cannot read its policy file",
    "protocol": "refused the request",
    "settings": "cannot follow one of the study's settings",
}


class SitesRefusedError(MosaicError):
    def __init__(self, refusals: dict[str, Refusal]) -> None:
        self.sites = sorted(refusals)
        reasons = (
            f"Site {site!r} {REASONS[refusal.code].format(refusal.threshold)}."
            for site, refusal in sorted(refusals.items())
        )
        super().__init__(f"{' '.join(reasons)} The details are in problem.txt at each site.")


def exchange(grid: Grid, study: Study, request: bytes, number: int) -> Iterator[tuple[Reply, int]]:
    """Each site's reply and its size. Raises at the end unless every site has answered."""
    waiting, refusals = {member.name: member.identity for member in study.roster}, {}
    messages = [instruction(request, node) for node in grid.get_node_ids()]
    for message in grid.send_and_receive(messages):
        data = unwrap(message)
        reply = from_bytes(data, Reply)
        if (identity := waiting.pop(reply.site, None)) is None:
            raise ProtocolError(f"{reply.site!r} is not a site of this study, or answered twice.")
        if isinstance(reply.body, Refusal):
            refusals[reply.site] = reply.body
        elif not reply.is_signed_by(identity):
            raise UnsignedKeyError(repr(reply.site))
        elif not reply.answers(study.run, number):
            raise ProtocolError(f"The reply from {reply.site!r} belongs to another round or run.")
        else:
            yield reply, len(data)
    if refusals:
        raise SitesRefusedError(refusals)
    if waiting:
        raise ProtocolError(f"No reply came from {', '.join(sorted(waiting))}.")
