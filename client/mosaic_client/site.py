"""A site: bytes of a request in, bytes of a reply out."""

import hashlib
from pathlib import Path

from mosaic_client.answers import answer
from mosaic_client.folder import LastRound, SiteFolder
from mosaic_client.gate import release
from mosaic_client.policy import read_policy
from mosaic_client.workspace import Workspace
from mosaic_shared.errors import (
    DataError,
    DivergenceError,
    FitError,
    PolicyError,
    ProtocolError,
    SettingsError,
)
from mosaic_shared.protocol.messages import Refusal, RefusalCode, Reply, Request, Study, octets
from mosaic_shared.records import from_bytes, to_bytes

REFUSAL_CODES: dict[type[Exception], RefusalCode] = {
    DataError: "data",
    DivergenceError: "diverged",
    FitError: "fit",
    PolicyError: "policy",
    SettingsError: "settings",
    ProtocolError: "protocol",
}


class Site:
    def __init__(self, name: str, data: Path, folder: Path) -> None:
        self.name, self.data, self.folder = name, data, SiteFolder(folder)
        self._open: tuple[Study, Workspace] | None = None

    def reply(self, data: bytes) -> bytes:
        try:
            return self._answer(from_bytes(data, Request), hashlib.sha256(data).digest())
        except Exception as error:  # whatever it is, its text may quote a patient's value
            self.folder.record_problem(error)
            return to_bytes(Reply(self.name, Refusal(REFUSAL_CODES.get(type(error), "internal"))))

    def _answer(self, request: Request, digest: bytes) -> bytes:
        read_policy(self.data).check(request)
        last = self.folder.last_round()
        if last is not None and last.run == request.study.run and request.round <= last.round:
            if digest != last.request_digest:
                raise ProtocolError(f"Round {request.round} was answered for another request.")
            return last.reply.tobytes()
        body = release(request, answer(request.query, self._workspace(request.study)))
        reply = to_bytes(Reply(self.name, body))
        self.folder.remember(LastRound(request.study.run, request.round, digest, octets(reply)))
        return reply

    def _workspace(self, study: Study) -> Workspace:
        if self._open is None or self._open[0] != study:
            self._open = study, Workspace(self.data, self.folder, study.settings)
        return self._open[1]
