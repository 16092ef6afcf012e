"""The one way out of a site: finite values, any noise, the mask, then the ledger."""

from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec.structs import replace

from mosaic_client.folder import RunState, SiteFolder
from mosaic_client.ledger import Event, Kind
from mosaic_shared.errors import FitError, ProtocolError
from mosaic_shared.privacy.masking import Masks, SignedKey
from mosaic_shared.protocol.messages import (
    Body,
    Declaration,
    Refusal,
    Reply,
    Request,
    Sum,
    body_digest,
    octets,
)
from mosaic_shared.protocol.private_queries import PrivateEvaluate, PrivateLevels
from mosaic_shared.protocol.queries import Calibrate, Describe, Evaluate
from mosaic_shared.protocol.query import PrivateSum, SumQuery
from mosaic_shared.protocol.statistics import flatten, leaves
from mosaic_shared.records import to_bytes

if TYPE_CHECKING:
    from mosaic_client.private.budget import Budget


class Gate:
    def __init__(self, site: str, folder: SiteFolder) -> None:
        self.site, self.folder = site, folder
        self._masks: tuple[object, Masks] | None = None

    def admit(self, request: Request, digest: bytes) -> RunState:
        """The run's state so far. Each round is answered once, and in its turn."""
        _check_mode(request)
        state = self.folder.run_state(request.study)
        if state is None and request.round == 1:
            self.folder.ledger.events()
            return RunState(X25519PrivateKey.generate().private_bytes_raw())
        if state and digest == state.request:
            return state
        if state and state.key and state.answer and request.round == state.round + 1:
            self.folder.ledger.check_holds(state.answer[1])
            return state
        raise ProtocolError(
            f"Round {request.round} is out of turn, or was answered for another request. If the "
            "coordinator's journal or this site's folder was lost, start a new run."
        )

    def release(
        self, request: Request, state: RunState, answer: Any, withheld: tuple[str, ...]
    ) -> tuple[Body, Event]:
        """The reply, kept for any retry. It has not left until `send` has recorded it."""
        query, key = request.query, X25519PrivateKey.from_private_bytes(state.key)
        body: Body
        spend = None
        if request.study.settings.privacy.epsilon:
            from mosaic_client.private import release

            spend = release.spend_of(request.study, query)
            if spend and isinstance(query, PrivateLevels):
                answer = release.common_levels(answer, spend)
        if isinstance(query, SumQuery):
            body = self._sum(request, query, answer, state.request, key)
            kind: Kind = "masked sum" if request.study.masked else "unmasked sum"
            shapes, content = tuple(leaf.shape for leaf in leaves(answer)), None
        else:
            signed = SignedKey.of(key, request.study, self.site, self.folder.identity())
            body = Declaration(octets(to_bytes(answer)), signed if request.round == 1 else None)
            kind, shapes, content = "declaration", (), msgspec.to_builtins(answer)
        event = replace(
            _event(request, kind, body),
            shapes=shapes,
            content=content,
            withheld=withheld,
            spend=spend,
        )
        if isinstance(query, Evaluate | PrivateEvaluate):
            state, self._masks = replace(state, key=b""), None
        state = replace(state, round=request.round, answer=(body, event))
        self.folder.remember(request.study, state)
        return body, event

    def refuse(self, request: Request | None, refusal: Refusal) -> bytes:
        event = _event(request, "refusal", refusal)
        return self.send(refusal, replace(event, content=refusal))

    def send(self, body: Body, event: Event, budget: "Budget | None" = None) -> bytes:
        if budget:
            budget.check(event)
        receipt = self.folder.ledger.record(event, self.site, self.folder.identity())
        if budget:
            budget.mark(event)
        return to_bytes(Reply(self.site, body, receipt))

    def _sum(
        self,
        request: Request,
        query: SumQuery[Any],
        answer: Any,
        digest: bytes,
        key: X25519PrivateKey,
    ) -> Sum:
        if [part.shape for part in leaves(answer)] != [z.shape for z in leaves(query.zeros())]:
            raise ProtocolError(f"The answer to {type(query).__name__} has the wrong shape.")
        values = flatten(answer)
        if not np.isfinite(values.astype(float, copy=False)).all():
            raise FitError(
                f"A value became infinite or undefined while {query.purpose}, so nothing was "
                "sent. Look for values far out of range in this site's files."
            )
        ring = request.fixed_point(query)
        if isinstance(query, PrivateSum):
            from mosaic_client.private.release import noised_words

            words = noised_words(request.study, query, values, ring)
        else:
            words = ring.encode(values)
        if request.study.masked:
            basis = (request.study, request.keys, key.public_key())
            if self._masks is None or self._masks[0] != basis:
                self._masks = basis, Masks(request.study, request.keys, self.site, key)
            words = self._masks[1].apply(words, ring, request.round, digest)
        return Sum(octets(ring.to_bytes(words)))


def _check_mode(request: Request) -> None:
    """Under differential privacy, a query states its sensitivity or reads no row."""
    query, private = request.query, bool(request.study.settings.privacy.epsilon)
    noisy = isinstance(query, PrivateSum | PrivateLevels)
    if noisy != private and not isinstance(query, Describe | Calibrate):
        raise ProtocolError(
            f"{type(query).__name__} runs only with{'' if noisy else 'out'} privacy.epsilon."
        )


def _event(request: Request | None, kind: Kind, body: Body) -> Event:
    data = to_bytes(body)
    if request is None:
        return Event(kind, purpose="a malformed request", bytes=len(data), digest=body_digest(data))
    query = request.query
    return Event(
        kind,
        query.purpose,
        request.study.run,
        request.round,
        type(query).__name__,
        len(data),
        body_digest(data),
    )
