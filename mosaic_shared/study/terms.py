"""All that the sites of one run agree to."""

import hashlib

import msgspec

from mosaic_shared.records import Record
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings

PROTOCOL_VERSION = 3


class Member(Record, frozen=True):
    name: str
    identity: bytes  # the site's public Ed25519 key


class Study(Record, frozen=True):
    run: str  # a random name for this run
    roster: tuple[Member, ...]
    settings: Settings
    schema: Schema | None = None  # the columns agreed beforehand; a simulation takes all

    @property
    def sites(self) -> tuple[str, ...]:
        return tuple(member.name for member in self.roster)

    @property
    def masked(self) -> bool:
        return self.settings.privacy.masking and len(self.roster) > 1

    def digest(self) -> bytes:
        return hashlib.sha256(msgspec.json.encode(self, order="deterministic")).digest()
