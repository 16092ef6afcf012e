"""The sites, as the coordinator sees them: something to ask for totals."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from mosaic_server.exchange import Exchange
from mosaic_server.journal import Journal, Result
from mosaic_shared.errors import ProtocolError, UnsignedKeyError
from mosaic_shared.privacy.masking import SignedKey, check_keys
from mosaic_shared.privacy.receipts import Receipt
from mosaic_shared.protocol.fixed_point import FixedPoint, fraction_bits_for
from mosaic_shared.protocol.messages import Body, Declaration, Reply, Request, Sum, octets
from mosaic_shared.protocol.queries import Query
from mosaic_shared.protocol.query import DeclarationQuery, SumQuery
from mosaic_shared.protocol.statistics import flatten, unflatten
from mosaic_shared.records import from_bytes, to_bytes
from mosaic_shared.study.terms import Study

T = TypeVar("T")
log = logging.getLogger("mosaic")


class Federation:
    """A round that the journal holds is replayed, not asked again: that is how a study resumes."""

    def __init__(self, exchange: Exchange, study: Study, journal: Journal) -> None:
        self.exchange, self.study, self.journal = exchange, study, journal
        self.settings = study.settings
        self.rounds = self.bytes_sent = 0
        self.receipts: dict[str, Receipt] = {}  # the last head of each site's ledger
        self.fraction_bits = 0
        self._keys: tuple[SignedKey, ...] = ()

    def expect_rows(self, rows: int) -> None:
        """Set the precision of later sums from the number of rows that go into them."""
        self.fraction_bits = fraction_bits_for(rows, len(self.study.sites))

    def total(self, query: SumQuery[T]) -> T:
        request, zeros = self._next_request(query), query.zeros()
        fixed_point, length = request.fixed_point(query), len(flatten(zeros))
        (total,) = self._round(request, lambda replies: _added(replies, fixed_point, length))
        words = fixed_point.from_bytes(cast(Sum, total).words.tobytes())
        return unflatten(fixed_point.decode(words), zeros)

    def declarations(self, query: DeclarationQuery[T]) -> dict[str, T]:
        result = self._round(self._next_request(query), lambda each: self._declared(each, query))
        bodies = cast(list[Declaration], result)
        if self.rounds == 1:
            self._keys = self._checked_keys(bodies)
        declared: list[T] = [from_bytes(b.content.tobytes(), query.declares) for b in bodies]
        return dict(zip(self.study.sites, declared, strict=True))

    def _next_request(self, query: SumQuery[Any] | DeclarationQuery[Any]) -> Request:
        self.rounds += 1
        log.info("Round %d: %s", self.rounds, query.purpose)
        return Request(self.study, self.rounds, cast(Query, query), self.fraction_bits, self._keys)

    def _round(
        self, request: Request, combine: Callable[[Iterable[Reply]], tuple[Body, ...]]
    ) -> tuple[Body, ...]:
        data = self._journalled(request)
        result = self.journal.result(request.round)
        if result is None:
            sizes: list[int] = []
            receipts: dict[str, Receipt] = {}

            def replies() -> Iterable[Reply]:
                for reply, size in self.exchange.replies(
                    data, request.round, request.query.purpose
                ):
                    sizes.append(size)
                    receipts[reply.site] = cast(Receipt, reply.receipt)
                    yield reply

            result = Result(combine(replies()), receipts, sum(sizes))
            self.journal.record_result(request.round, result)
        self.bytes_sent += result.bytes_sent
        self.receipts = result.receipts
        return result.bodies

    def _journalled(self, request: Request) -> bytes:
        """A resumed round resends its first bytes, which a site accepts and no others."""
        if (data := self.journal.request(request.round)) is None:
            data = to_bytes(request)
            self.journal.record_request(request.round, data)
            return data
        earlier = from_bytes(data, Request)
        if earlier.study != request.study or type(earlier.query) is not type(request.query):
            raise ProtocolError(
                f"{self.journal.folder} is the journal of another study. Give a new --out folder."
            )
        return data

    def _declared(
        self, replies: Iterable[Reply], query: DeclarationQuery[Any]
    ) -> tuple[Declaration, ...]:
        """Checked before the journal takes them, or a bad one would be replayed for ever."""
        contents = {}
        for reply in replies:
            if not isinstance(reply.body, Declaration):
                raise ProtocolError(f"Site {reply.site!r} sent a sum where none was asked for.")
            try:
                from_bytes(reply.body.content.tobytes(), query.declares)
            except ProtocolError as error:
                raise ProtocolError(f"Site {reply.site!r} sent a malformed declaration.") from error
            if self.rounds == 1 and not reply.body.key:
                raise UnsignedKeyError(repr(reply.site))
            contents[reply.site] = reply.body
        bodies = tuple(contents[site] for site in self.study.sites)
        if self.rounds == 1:
            self._checked_keys(bodies)
        return bodies

    def _checked_keys(self, bodies: Iterable[Declaration]) -> tuple[SignedKey, ...]:
        keys = tuple(body.key for body in bodies if body.key)
        check_keys(self.study, keys)
        return keys


def _added(replies: Iterable[Reply], fixed_point: FixedPoint, length: int) -> tuple[Sum]:
    size = length * fixed_point.word_bytes
    total = fixed_point.from_bytes(bytes(size))
    for reply in replies:
        if not isinstance(reply.body, Sum) or reply.body.words.nbytes != size:
            raise ProtocolError(f"Site {reply.site!r} sent a sum of the wrong shape.")
        total = total + fixed_point.from_bytes(reply.body.words.tobytes())
    return (Sum(octets(fixed_point.to_bytes(total))),)
