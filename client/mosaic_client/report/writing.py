"""The report's two steps. Neither can fail a study, and the second may run in a new process."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import replace

from mosaic_client.folder import SiteFolder
from mosaic_client.report.figures import RunLedger, SiteFigures
from mosaic_client.workspace import Workspace
from mosaic_shared.files import write_atomically
from mosaic_shared.privacy.identity import fingerprint
from mosaic_shared.protocol.messages import Request
from mosaic_shared.protocol.private_queries import PrivateEvaluate
from mosaic_shared.protocol.queries import Calibrate, Evaluate
from mosaic_shared.study.terms import Study

FAULT = "This site's report could not be written; site.log says why. The study is not affected."


def write_figures(query: Calibrate, site: Workspace) -> None:
    """Once the site has kept its calibrated model."""
    if site.settings.report:
        with _contained(site.folder):
            from mosaic_client.report.analysis import analyse

            _save(analyse(query, site), site.folder)


def write_page(request: Request, name: str, folder: SiteFolder) -> None:
    """Once the reply to `request` is in the ledger. Only the last round's has a page."""
    if not (
        isinstance(request.query, Evaluate | PrivateEvaluate) and request.study.settings.report
    ):
        return
    with _contained(folder):
        from mosaic_client.report.page import site_page  # only this round pays for Jinja

        figures = msgspec.json.decode(folder.metrics.read_bytes(), type=SiteFigures)
        if figures.run != request.study.run:
            raise ValueError(f"{folder.metrics} is of another run.")
        figures = replace(figures, site=name, ledger=_run_ledger(folder, request.study))
        _save(figures, folder)
        write_atomically(folder.report, site_page(figures).encode(), durable=False)


def _run_ledger(folder: SiteFolder, study: Study) -> RunLedger:
    from mosaic_client.report import ledger_words

    head, whole = folder.ledger.verified()
    lines = [line for line in whole if line.event.run == study.run]
    return RunLedger(
        ledger_words.sent(lines),
        ledger_words.decisions(lines),
        ledger_words.withheld(lines),
        ledger_words.glossary(lines),
        fingerprint(head.identity),
        ledger_words.shares(lines, study.settings.privacy),
        ledger_words.spending(whole, folder.path),
    )


def _save(figures: SiteFigures, folder: SiteFolder) -> None:
    write_atomically(folder.metrics, msgspec.json.format(msgspec.json.encode(figures), indent=1))


@contextmanager
def _contained(folder: SiteFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        with suppress(Exception):
            folder.log(error)
            folder.write_notes(dict.fromkeys([*folder.notes(), FAULT]))
