"""The SuperLink. Whoever reaches its port can run code at every site, so it stays on loopback."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from mosaic.deployment.flower.programs import environment
from mosaic.deployment.runtime import LOOPBACK
from mosaic_server.certificates import AUTHORITY_DAYS, new_key, pem
from mosaic_server.consortium import Consortium
from mosaic_shared.errors import MosaicError
from mosaic_shared.files import write_atomically
from mosaic_shared.privacy.identity import private_pem

TLS_NAME = "localhost"  # nginx verifies names, not addresses


@dataclass(frozen=True)
class Link:
    consortium: Consortium
    port: int

    @classmethod
    def open(cls, path: Path, port: int) -> "Link":
        link = cls(Consortium(path.resolve()), port)
        link.consortium.register()
        link.home.mkdir(exist_ok=True, mode=0o700)
        return link

    @property
    def home(self) -> Path:
        return self.consortium.path / "flower"

    @property
    def database(self) -> Path:
        return self.home / "link.db"

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def serve(self) -> NoReturn:
        """Become the SuperLink, so that signals reach it and its exit status is the command's."""
        try:
            socket.create_server((LOOPBACK, self.port)).close()
        except OSError as error:
            raise MosaicError(
                f"Cannot listen on {self.address}. Stop what runs there, or change --link-port."
            ) from error
        key, authority = new_key(), self.consortium.authority()
        issued = authority.for_coordinator(key.public_key(), [LOOPBACK, TLS_NAME], AUTHORITY_DAYS)
        write_atomically(self.home / "link.key", private_pem(key))
        write_atomically(self.home / "link.crt", pem(issued))
        command = [
            "flower-superlink",
            f"--host={LOOPBACK}",
            f"--port={self.port}",
            f"--database={self.database}",
            f"--ssl-ca-certfile={self.consortium.authority_certificate}",
            f"--ssl-certfile={self.home / 'link.crt'}",
            f"--ssl-keyfile={self.home / 'link.key'}",
            "--enable-supernode-auth",
            "--disable-runtime-dependency-installation",
        ]
        os.execvpe(command[0], command, environment(self.home))
