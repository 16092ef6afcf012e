"""A site's refusal, in words for the coordinator."""

from mosaic_shared.errors import MosaicError, RefusalCode
from mosaic_shared.protocol.messages import Refusal
from mosaic_shared.study.terms import PROTOCOL_VERSION

REASONS: dict[RefusalCode, str] = {
    "budget": "has too little privacy budget left, or bars this privacy mode (rule: epsilon)",
    "columns": "has other columns than the study; propose the study anew",
    "data": "cannot use its files",
    "diverged": "saw its neural training diverge; lower neural.learning_rate",
    "encoders": "does not allow an encoder in neural.modules (rule: encoders); ask it to list it",
    "expired": "approved this study, but the approval has expired; ask it to approve again",
    "fit": "met a value that is not finite, or is out of range",
    "internal": "met an unexpected error",
    "key": "was sent a key that the roster did not sign for; compare the fingerprints",
    "ledger": "cannot write its ledger, or found it changed",
    "masking": "requires masking (rule: require_masking); set privacy.masking=true",
    "min_sites": "requires at least {} sites (rule: min_sites); add sites to the roster",
    "outcome": "does not allow this outcome (rule: columns); ask it to list it",
    "policy": "cannot read its policy file",
    "protocol": "refused the request",
    "rerun": "finds this run too like an earlier one (rule: rerun); its officer can override that",
    "settings": "cannot follow one of the study's settings",
    "unapproved": "has not approved this study and roster, or has withdrawn its approval",
    "version": f"speaks protocol {{}}, and the coordinator {PROTOCOL_VERSION}; install one release",
}


class SitesRefusedError(MosaicError):
    def __init__(self, refusals: dict[str, Refusal]) -> None:
        self.sites = sorted(refusals)
        reasons = (
            f"Site {site!r} {REASONS[refusal.code].format(refusal.threshold)}."
            for site, refusal in sorted(refusals.items())
        )
        super().__init__(f"{' '.join(reasons)} The details are in problem.txt at each site.")
