"""A site: bytes of a request in, bytes of a reply out."""

import hashlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mosaic_client.answers import answer
from mosaic_client.approval import valid_approval
from mosaic_client.folder import SiteFolder
from mosaic_client.gate import Gate
from mosaic_client.policy import Policy, read_policy
from mosaic_client.private import answers as _private_answers  # noqa: F401 (registers them)
from mosaic_client.private import neural as _private_neural  # noqa: F401
from mosaic_client.releases import check_rerun, rerun_risks
from mosaic_client.report.writing import write_page
from mosaic_client.workspace import Workspace
from mosaic_shared.errors import LedgerError, MosaicError, PolicyError, ProtocolError
from mosaic_shared.files import write_atomically
from mosaic_shared.protocol.messages import Refusal, Reply, Request, Versioned
from mosaic_shared.records import from_bytes, to_bytes
from mosaic_shared.study.terms import PROTOCOL_VERSION, Study

if TYPE_CHECKING:
    from mosaic_client.private.budget import Budget


class Site:
    def __init__(self, name: str, data: Path, folder: Path) -> None:
        self.name, self.data, self.folder = name, data, SiteFolder(folder)
        self.gate = Gate(name, self.folder)
        self._open: tuple[tuple[Study, Policy], Workspace] | None = None

    def reply(self, data: bytes) -> bytes:
        """Never raises, as a runtime might send the exception's text to the coordinator."""
        try:
            return self._reply(data)
        except Exception:
            logging.getLogger("mosaic").exception("The site cannot use its own folder.")
            return to_bytes(Reply(self.name, Refusal("internal"), None))

    def _reply(self, data: bytes) -> bytes:
        request = None
        with self.folder.lock():
            try:
                request = _request(data)
                reply = self._answer(request, hashlib.sha256(data).digest())
                write_page(request, self.name, self.folder)
                return reply
            except Exception as error:  # whatever it is, its text may quote a patient's value
                self.folder.record_problem(error)
                return self._refuse(request, error)

    def _answer(self, request: Request, digest: bytes) -> bytes:
        approval = valid_approval(self.folder, request.study)
        if self.folder.member(self.name) not in request.study.roster:
            raise ProtocolError(f"The study's roster does not list {self.name!r} with its key.")
        policy = approval.narrowed(read_policy(self.data))
        policy.check(request.study, request.query)
        state = self.gate.admit(request, digest)
        budget = self._budget(request, policy)
        if state.answer and digest == state.request:
            return self.gate.send(*state.answer, budget)
        site = self._workspace(request.study, policy)
        if state.answer and state.rows != site.digest:
            raise ProtocolError(
                "The site's files or policy changed in the course of the run, and the difference "
                "between two rounds would reveal how. Put them back, or start a new run."
            )
        if request.round == 1:
            site.check_columns(request.study.schema)
        if not budget and not self.folder.release_file(request.study).exists():
            # Refusing in round 1 keeps the other sites' sums back too. Sums begin in round 2.
            release = site.own_release
            check_rerun(rerun_risks(self.folder, release, site.limits), approval.overridden)
            if request.round > 1:
                write_atomically(self.folder.release_file(request.study), to_bytes(release))
        state = replace(state, request=digest, rows=site.digest)
        statistic = answer(request.query, site)
        return self.gate.send(
            *self.gate.release(request, state, statistic, site.newly_withheld()), budget
        )

    def _budget(self, request: Request, policy: Policy) -> "Budget | None":
        if not request.study.settings.privacy.epsilon:
            return None
        from mosaic_client.private.budget import Budget

        budget = Budget(self.folder, policy, request.study)
        if request.round == 1:
            request.study.settings.check()
            budget.check_affordable()
        return budget

    def _refuse(self, request: Request | None, error: Exception) -> bytes:
        known = error if isinstance(error, MosaicError) else MosaicError()
        refusal = Refusal(known.code, known.threshold)
        try:
            return self.gate.refuse(request, refusal)
        except (LedgerError, OSError):
            return to_bytes(Reply(self.name, Refusal("ledger"), None))

    def _workspace(self, study: Study, policy: Policy) -> Workspace:
        if self._open is None or self._open[0] != (study, policy):
            self._open = (study, policy), Workspace(self.data, self.folder, study, policy)
        return self._open[1]


def _request(data: bytes) -> Request:
    """Another release's request may not parse, and its version is then the fault to name."""
    try:
        request = from_bytes(data, Request)
    except ProtocolError:
        _check_version(from_bytes(data, Versioned).protocol)
        raise
    _check_version(request.protocol)
    return request


def _check_version(version: int) -> None:
    if version != PROTOCOL_VERSION:
        raise PolicyError(
            f"The coordinator speaks protocol {version}, and this site {PROTOCOL_VERSION}. "
            "Install the same release of MOSAIC everywhere.",
            "version",
            PROTOCOL_VERSION,
        )
