"""The coordinator's folder: its authority, its own certificate and the roster of sites."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from msgspec import Struct
from msgspec.structs import replace

from mosaic_server.agreement import agree, agree_on_headers, column_conflicts, names_only
from mosaic_server.certificates import Authority, new_key, pem
from mosaic_shared.errors import MosaicError
from mosaic_shared.files import write_atomically
from mosaic_shared.privacy.identity import private_pem
from mosaic_shared.records import Record
from mosaic_shared.study.documents import (
    Document,
    Enrolment,
    Invitation,
    SiteColumns,
    load_document,
    save_document,
)
from mosaic_shared.study.settings import Settings
from mosaic_shared.study.terms import Study

CERTIFICATE_DAYS = 365


class Enrolled(Record, frozen=True):
    enrolment: Enrolment
    certificate: str  # the only one of the site's that is valid


class Register(Document, frozen=True):
    hosts: tuple[str, ...]  # sites connect to the first
    port: int
    sites: dict[str, Enrolled]

    @property
    def address(self) -> str:
        host = self.hosts[0]
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"


class Consortium(Struct, frozen=True):
    path: Path

    @classmethod
    def create(cls, path: Path, hosts: Sequence[str], port: int) -> "Consortium":
        consortium, authority = cls(path.resolve()), Authority.create()
        if consortium._register_path.exists():
            raise MosaicError(f"{path} already holds a coordinator's keys. Give a new folder.")
        write_atomically(consortium._authority_key, private_pem(authority.key))
        write_atomically(consortium.authority_certificate, pem(authority.certificate))
        consortium._certify_hosts(hosts, CERTIFICATE_DAYS)
        save_document(Register(tuple(hosts), port, {}), consortium._register_path)
        return consortium

    @property
    def authority_certificate(self) -> Path:
        return self.path / "authority.crt"

    @property
    def certificate(self) -> Path:
        return self.path / "server.crt"

    @property
    def key(self) -> Path:
        return self.path / "server.key"

    def register(self) -> Register:
        if not self._register_path.exists():
            raise MosaicError(
                f"{self.path} is no coordinator's folder. Make one with `mosaic coordinator init`."
            )
        return load_document(self._register_path, Register)

    def invitation_path(self, site: str) -> Path:
        return self.path / "invitations" / f"{site}.json"

    def enrol(self, enrolment: Enrolment, days: float = CERTIFICATE_DAYS) -> Invitation:
        """Add a site or renew its certificate, which revokes the one before."""
        register, name = self.register(), enrolment.keys.name
        if not enrolment.is_signed():
            raise MosaicError(
                f"The enrolment of {name!r} is not signed by its key. Get it again, unedited."
            )
        for other, enrolled in register.sites.items():
            same_name = other.casefold() == name.casefold()
            same_key = enrolled.enrolment.keys.identity == enrolment.keys.identity
            if (same_name or same_key) and enrolled.enrolment != enrolment:
                raise MosaicError(
                    f"{other!r} is already enrolled with this name or key. If it has new keys, "
                    "run `mosaic coordinator revoke` for it first."
                )
        key = cast(ec.EllipticCurvePublicKey, load_pem_public_key(enrolment.keys.tls.encode()))
        authority = self.authority()
        certificate = pem(authority.for_site(key, name, days)).decode()
        invitation = Invitation(
            name, register.address, pem(authority.certificate).decode(), certificate
        )
        save_document(invitation, self.invitation_path(name))
        sites = {**register.sites, name: Enrolled(enrolment, certificate)}
        save_document(replace(register, sites=sites), self._register_path)
        return invitation

    def enrolled(self, site: str) -> Enrolled:
        sites = self.register().sites
        if site not in sites:
            raise MosaicError(
                f"{site!r} is not enrolled in {self.path}. Its sites: {', '.join(sites) or 'none'}."
            )
        return sites[site]

    def revoke(self, site: str) -> None:
        self.enrolled(site)
        register = self.register()
        sites = {name: enrolled for name, enrolled in register.sites.items() if name != site}
        save_document(replace(register, sites=sites), self._register_path)
        self.invitation_path(site).unlink(missing_ok=True)

    def renew(self, hosts: Sequence[str] = (), days: float = CERTIFICATE_DAYS) -> None:
        """Give the coordinator itself a new key and certificate."""
        register = self.register()
        register = replace(register, hosts=tuple(hosts) or register.hosts)
        self._certify_hosts(register.hosts, days)
        save_document(register, self._register_path)

    def propose(
        self, columns: Sequence[SiteColumns], settings: Settings
    ) -> tuple[Study, list[str]]:
        """A new run for the sites that described themselves, with notes; or all their conflicts."""
        if not columns:
            raise MosaicError("Give the columns.json file of each site that is to take part.")
        roster = {each.site: self.enrolled(each.site).enrolment.member for each in columns}
        if len(roster) < len(columns):
            raise MosaicError("Two of the files describe the same site. Give one for each.")
        problems, descriptions = [], {}
        for each in columns:
            if not each.is_signed_by(roster[each.site].identity):
                problems.append(
                    f"The columns of {each.site!r} are not signed by its key. Get them again, "
                    "unedited."
                )
                continue
            descriptions[each.site] = each.description
            if each.outcome.casefold() != settings.outcome.casefold():
                problems.append(
                    f"{each.site!r} described its columns for the outcome {each.outcome!r}, not "
                    f"{settings.outcome!r}. Ask it to describe them again."
                )
        privacy = settings.privacy
        bare = [site for site, each in descriptions.items() if names_only(each)]
        # With min_count=1, a site that adds no rows declares as little.
        if not privacy.epsilon and (privacy.min_count > 1 or len(bare) == len(descriptions)):
            problems += [
                f"{site!r} described its columns with privacy.epsilon, so by name only. Give "
                "privacy.epsilon, or ask it to describe them again."
                for site in bare
            ]
        if problems:
            raise MosaicError("\n".join([*problems, *column_conflicts(descriptions)]))
        if privacy.epsilon:
            schema = agree_on_headers(descriptions, settings)
            notes = [
                f"{site!r} described its columns without privacy.epsilon. Its file's levels and "
                "patterns are outside the guarantee, and the study does not use them."
                for site in descriptions
                if site not in bare
            ]
        else:
            agreed = agree(descriptions, settings)
            schema, notes = agreed.schema, agreed.notes
        members = tuple(roster[site] for site in sorted(roster))
        return Study(secrets.token_hex(8), members, settings, schema), notes

    def check_roster(self, study: Study) -> None:
        for member in study.roster:
            if self.enrolled(member.name).enrolment.member != member:
                raise MosaicError(f"{member.name!r} has new keys since the study. Propose it anew.")

    @property
    def _register_path(self) -> Path:
        return self.path / "roster.json"

    @property
    def _authority_key(self) -> Path:
        return self.path / "authority.key"

    def authority(self) -> Authority:
        key = load_pem_private_key(self._authority_key.read_bytes(), None)
        certificate = x509.load_pem_x509_certificate(self.authority_certificate.read_bytes())
        return Authority(cast(ec.EllipticCurvePrivateKey, key), certificate)

    def _certify_hosts(self, hosts: Sequence[str], days: float) -> None:
        key = new_key()
        certificate = self.authority().for_coordinator(key.public_key(), hosts, days)
        write_atomically(self.key, private_pem(key))
        write_atomically(self.certificate, pem(certificate))
