"""A site's ledger, in words for its privacy officer."""

from itertools import groupby
from pathlib import Path

import msgspec
from rich import box, filesize
from rich.table import Table

from mosaic.display import out, plain, say
from mosaic_client.ledger import Ledger, Line
from mosaic_client.report import ledger_words
from mosaic_shared.errors import LedgerError
from mosaic_shared.privacy.identity import fingerprint
from mosaic_shared.privacy.receipts import Receipt


def show_ledger(path: Path, receipts: Path | None) -> None:
    head, lines = Ledger(path).verified()
    if receipts:
        Ledger(path).verified(_coordinators_copy(receipts, head.site))
    say(f"What left {head.site}", "bold")
    for run, entries in groupby(lines, key=lambda line: line.event.run):
        _show_run(run, list(entries))
    out.line()
    for entry in ledger_words.glossary(lines):
        say(entry, "dim")
    for sentence in ledger_words.spending(lines, path.parent):
        say(sentence)
    total = filesize.decimal(sum(line.event.bytes for line in lines))
    agreed = " and with the coordinator's receipt" if receipts else ""
    say(
        f"The ledger is intact: its {len(lines)} lines ({total}) agree with its head{agreed}.",
        "bold",
    )
    say(f"It is signed by the key {fingerprint(head.identity)}.")
    if not receipts:
        say("Give --receipts to check too that it was not put back, head and all, to an older one.")


def _coordinators_copy(path: Path, site: str) -> Receipt:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Receipt])[site]
    except (ValueError, KeyError) as error:
        message = f"{path} holds no receipt from {site}. Give the receipts.json of one of its runs."
        raise LedgerError(message) from error


def _show_run(run: str, lines: list[Line]) -> None:
    out.line()
    say(f"{f'Run {run}' if run else 'Outside any run'}, from {lines[0].time}")
    table = Table("Round", "What for", "What left", "Size", box=box.SIMPLE_HEAD, show_edge=False)
    for each in ledger_words.sent(lines):
        cells = (str(each.round or ""), each.purpose, each.what, filesize.decimal(each.bytes))
        table.add_row(*map(plain, cells))
    for decision in ledger_words.decisions(lines):
        say(decision)
    if table.rows:
        out.print(table)
    for withheld in ledger_words.withheld(lines):
        say(withheld)
