"""`mosaic serve`: the coordinator on the direct Grid."""

import logging
from pathlib import Path

from cryptography import x509
from threadpoolctl import threadpool_limits

from mosaic.run_folder import Run
from mosaic_server.consortium import Consortium
from mosaic_server.coordinator import coordinate
from mosaic_server.direct import DirectGrid
from mosaic_server.job import Job
from mosaic_server.results import load_results
from mosaic_shared.errors import MosaicError
from mosaic_shared.protocol.tls import days_left, is_loopback, warn_if_expiring
from mosaic_shared.study.documents import Proposal, load_document


def serve_study(folder: Path, file: Path, out: Path, listen: str | None, patience: float) -> Run:
    consortium, study = Consortium(folder), load_document(file, Proposal).study
    consortium.check_roster(study)
    register = consortium.register()
    own = x509.load_pem_x509_certificate(consortium.certificate.read_bytes())
    if days_left(own) < 0:
        raise MosaicError(
            "The coordinator's certificate has expired. Run `mosaic coordinator renew`."
        )
    warn_if_expiring(own, "The coordinator's")
    for site in study.sites:
        certificate = register.sites[site].certificate.encode()
        warn_if_expiring(x509.load_pem_x509_certificate(certificate), f"{site}'s")
    local = is_loopback(register.hosts[0])
    listen = listen or (register.address if local else f"[::]:{register.port}")
    grid, finished = DirectGrid(consortium, study.sites, listen), False
    logging.getLogger("mosaic").info("Listening on %s", listen)
    try:
        with threadpool_limits(1):
            coordinate(grid, Job(study, str(out), patience))
        finished = True
    finally:
        grid.close(finished=finished)
    return Run(out, load_results(out), {})
