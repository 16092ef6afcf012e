"""What a site has spent. The ledger is the record: a line is on disk before its reply leaves."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from mosaic_client.folder import SiteFolder
from mosaic_client.ledger import Event, Spend
from mosaic_client.policy import POLICY_FILE, Policy
from mosaic_shared.errors import LedgerError, PolicyError
from mosaic_shared.files import write_atomically
from mosaic_shared.privacy.noise import NAMING_SHARE, epsilon_of, study_rho
from mosaic_shared.study.terms import Study

TOLERANCE = 1 + 1e-9


def total_epsilon(spends: Iterable[Spend], delta: float) -> float:
    """A study's training and test patients are different people, so its dearer side counts."""
    sides, rho, failure = defaultdict[tuple[str, str], float](float), dict[str, float](), 0.0
    for spend in spends:
        sides[spend.study, spend.side] += spend.rho
        rho[spend.study] = max(rho.get(spend.study, 0), sides[spend.study, spend.side])
        failure += spend.delta
    return epsilon_of(sum(rho.values()), delta - failure) if failure < delta else float("inf")


class Budget(Struct, frozen=True):
    folder: SiteFolder
    policy: Policy
    study: Study

    def spends(self) -> dict[str, Spend]:
        """By the draw of noise, oldest first, so that a reply sent twice counts once."""
        spends = {e.spend.draw: e.spend for e in self.folder.ledger.events() if e.spend}
        mark = self.folder.last_spend
        if mark.exists() and mark.read_bytes().decode(errors="replace") not in spends:
            raise LedgerError(
                f"{self.folder.ledger.path} lacks the spending that {mark} marks, so the privacy "
                "budget is unknown. Restore both from a backup, and tell the privacy officer."
            )
        return spends

    def check_affordable(self) -> None:
        """Before a study begins, so that it does not stop half paid for."""
        privacy, name = self.study.settings.privacy, self.study.digest().hex()
        others = [spend for spend in self.spends().values() if spend.study != name]
        whole = Spend(name, "training", study_rho(privacy), NAMING_SHARE * privacy.delta)
        self._check_total(others, whole)

    def check(self, event: Event) -> None:
        if (new := event.spend) is None or new.draw in (spends := self.spends()):
            return
        privacy = self.study.settings.privacy
        own = [s for s in (*spends.values(), new) if (s.study, s.side) == (new.study, new.side)]
        within_rho = sum(s.rho for s in own) <= study_rho(privacy) * TOLERANCE
        if not (within_rho and sum(s.delta for s in own) <= NAMING_SHARE * privacy.delta):
            raise PolicyError("The coordinator asked for more than the study's epsilon.", "budget")
        self._check_total(list(spends.values()), new)

    def mark(self, event: Event) -> None:
        """A second place, so that a ledger put back to an older one, or removed, is noticed."""
        if event.spend:
            *_, newest = self.spends()  # a retry may be of an older one
            write_atomically(self.folder.last_spend, newest.encode())

    def _check_total(self, spent: list[Spend], new: Spend) -> None:
        allowed, delta = self.policy.epsilon, self.policy.delta
        if (
            allowed is not None
            and (total := total_epsilon([*spent, new], delta)) > allowed * 1.000001
        ):
            raise PolicyError(
                f"The study would take this site's spending from ε = "
                f"{total_epsilon(spent, delta):.3g} to {total:.3g}, at δ = {delta:g}, and its "
                f"{POLICY_FILE} allows {allowed:g}. Lower privacy.epsilon, or privacy.delta.",
                "budget",
            )
