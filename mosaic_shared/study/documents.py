"""The files that a consortium passes round before a study. None holds a secret or a patient."""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from mosaic_shared.errors import MosaicError
from mosaic_shared.files import write_atomically
from mosaic_shared.privacy.identity import is_signed
from mosaic_shared.protocol.declarations import Description
from mosaic_shared.records import Record
from mosaic_shared.study.terms import PROTOCOL_VERSION, Member, Study

FORMAT_VERSION = 1
# A name goes into file names, certificates and command lines.
SITE_NAME = r"\A\w[\w .-]{0,47}\Z"
SiteName = Annotated[str, msgspec.Meta(pattern=SITE_NAME)]


class Document(Record, frozen=True, kw_only=True, tag=True, tag_field="document"):
    format_version: int = FORMAT_VERSION


class PublicKeys(Record, frozen=True):
    name: SiteName
    identity: bytes
    tls: str  # PEM, for the direct runtime's certificate
    flower: str  # OpenSSH, for Flower's node authentication


class Enrolment(Document, frozen=True):
    """From a site. Its identity signs the other keys, so one fingerprint vouches for all."""

    keys: PublicKeys
    signature: bytes

    @property
    def member(self) -> Member:
        return Member(self.keys.name, self.keys.identity)

    def is_signed(self) -> bool:
        return is_signed(self.keys.identity, self.keys, self.signature)


class Invitation(Document, frozen=True):
    """To a site: where the coordinator is, how to know it, and the site's own certificate."""

    site: SiteName
    address: str
    authority: str
    certificate: str


class DescribedColumns(Record, frozen=True):
    """What a site signs of its `SiteColumns`."""

    site: str
    outcome: str
    description: Description


class SiteColumns(Document, frozen=True):
    """From a site: its columns, levels and patterns, under the disclosure limits."""

    site: SiteName
    outcome: str
    description: Description
    signature: bytes
    protocol: int = PROTOCOL_VERSION

    def is_signed_by(self, identity: bytes) -> bool:
        statement = DescribedColumns(self.site, self.outcome, self.description)
        return is_signed(identity, statement, self.signature)


class Proposal(Document, frozen=True):
    """To every site, for its approval."""

    study: Study
    protocol: int = PROTOCOL_VERSION


D = TypeVar("D", bound=Document)


class _Envelope(msgspec.Struct):
    document: str
    format_version: int
    protocol: int = PROTOCOL_VERSION


def save_document(document: Document, path: Path) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def load_document(path: Path, kind: type[D]) -> D:
    data = path.read_bytes()
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
        if envelope.document != kind.__name__:
            raise MosaicError(
                f"{path} is {_kind(envelope.document)}. Give {_kind(kind.__name__)} instead."
            )
        if (envelope.format_version, envelope.protocol) != (FORMAT_VERSION, PROTOCOL_VERSION):
            raise MosaicError(
                f"{path} has format {envelope.format_version} and protocol {envelope.protocol}, "
                f"but this release has format {FORMAT_VERSION} and protocol {PROTOCOL_VERSION}. "
                "Install the same release of MOSAIC everywhere."
            )
        return msgspec.json.decode(data, type=kind)
    except ValueError as error:
        raise MosaicError(
            f"{path} cannot be read as {_kind(kind.__name__)} ({error}). Get it again, unedited."
        ) from error


def _kind(document: str) -> str:
    return {
        "Enrolment": "a site's enrolment.json",
        "Invitation": "an invitation from the coordinator",
        "SiteColumns": "a site's columns.json",
        "Proposal": "a study file from `mosaic coordinator propose`",
    }.get(document, f"MOSAIC's own {document} file")
