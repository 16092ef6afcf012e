"""A hospital's standing in a consortium: its own keys, and where its coordinator is."""

import hashlib
import re
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from msgspec import Struct

from mosaic_client.folder import SiteFolder
from mosaic_client.ledger import Event
from mosaic_shared.errors import MosaicError
from mosaic_shared.files import check_utf8, write_atomically
from mosaic_shared.privacy.identity import private_pem, sign
from mosaic_shared.protocol.declarations import Description
from mosaic_shared.study.documents import (
    SITE_NAME,
    DescribedColumns,
    Document,
    Enrolment,
    Invitation,
    PublicKeys,
    SiteColumns,
    load_document,
    save_document,
)

CERTIFICATE_NAME_BYTES = 64


class SiteSetup(Document, frozen=True):
    name: str
    data: str


class Hospital(Struct, frozen=True):
    name: str
    data: Path
    folder: SiteFolder

    @classmethod
    def create(cls, path: Path, name: str, data: Path) -> "Hospital":
        """Make the site's keys, and the enrolment file that holds their public halves."""
        hospital = cls(name, data.resolve(), SiteFolder(path.resolve()))
        check_utf8(str(hospital.data))
        if hospital.folder.state.exists():
            raise MosaicError(f"{path} already holds a site's keys. Give a new folder.")
        if not re.match(SITE_NAME, name):
            raise MosaicError(
                f"{name!r} cannot name a site. Use up to 48 letters, digits, spaces, dots, hyphens "
                "and underscores, beginning with a letter or a digit."
            )
        if len(name.encode()) > CERTIFICATE_NAME_BYTES:
            raise MosaicError(f"{name!r} is too long for a certificate. Give a shorter name.")
        hospital.folder.create_identity()
        tls, flower = (ec.generate_private_key(curve) for curve in (ec.SECP256R1(), ec.SECP384R1()))
        write_atomically(hospital.tls_key, private_pem(tls))
        write_atomically(hospital.flower_key, private_pem(flower, PrivateFormat.OpenSSH))
        keys = PublicKeys(
            name,
            hospital.folder.member(name).identity,
            tls.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode(),
            flower.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
        )
        save_document(Enrolment(keys, sign(hospital.folder.identity(), keys)), hospital.enrolment)
        save_document(SiteSetup(name, str(hospital.data)), path / "site.json")
        return hospital

    @classmethod
    def open(cls, path: Path) -> "Hospital":
        if not (path / "site.json").exists():
            raise MosaicError(f"{path} is not a site's folder. Make one with `mosaic site init`.")
        setup = load_document(path / "site.json", SiteSetup)
        return cls(setup.name, Path(setup.data), SiteFolder(path.resolve()))

    @property
    def tls_key(self) -> Path:
        return self.folder.state / "tls.key"

    @property
    def flower_key(self) -> Path:
        return self.folder.state / "flower.key"

    @property
    def enrolment(self) -> Path:
        return self.folder.path / "enrolment.json"

    @property
    def authority(self) -> Path:
        """The coordinator's certificate authority, as PEM."""
        return self.folder.path / "authority.crt"

    @property
    def node_config(self) -> dict[str, str]:
        """What the ClientApp needs to know."""
        return {"site": self.name, "data": str(self.data), "folder": str(self.folder.path)}

    def accept(self, invitation: Invitation) -> None:
        from cryptography import x509  # slow to load, and no simulation needs it

        try:
            authority = x509.load_pem_x509_certificate(invitation.authority.encode())
            certificate = x509.load_pem_x509_certificate(invitation.certificate.encode())
            certificate.verify_directly_issued_by(authority)
            certified = certificate.public_key()
        except (ValueError, TypeError, InvalidSignature) as error:
            raise MosaicError("The invitation is damaged. Get it again, unedited.") from error
        own = load_document(self.enrolment, Enrolment).keys.tls.encode()
        if certified.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo) != own:
            raise MosaicError(
                f"The invitation is for the keys of {invitation.site!r}, not this folder's. Send "
                f"the coordinator {self.enrolment}, and ask for the invitation that it gives."
            )
        write_atomically(self.authority, invitation.authority.encode())
        save_document(invitation, self.folder.path / "invitation.json")

    def invitation(self) -> Invitation:
        path = self.folder.path / "invitation.json"
        if not path.exists():
            raise MosaicError(f"{self.name} has no invitation yet. Run `mosaic site accept`.")
        return load_document(path, Invitation)

    def signed_columns(
        self, outcome: str, description: Description, withheld: tuple[str, ...]
    ) -> SiteColumns:
        """The file that the site hands to the coordinator. It too goes into the ledger first."""
        identity, text = self.folder.identity(), msgspec.json.encode(description)
        event = Event(
            "declaration",
            "describing the columns, in a file for the coordinator",
            bytes=len(text),
            digest=hashlib.sha256(text).hexdigest(),
            content=msgspec.to_builtins(description),
            withheld=withheld,
        )
        with self.folder.lock():
            self.folder.ledger.record(event, self.name, identity)
        signature = sign(identity, DescribedColumns(self.name, outcome, description))
        return SiteColumns(self.name, outcome, description, signature)
