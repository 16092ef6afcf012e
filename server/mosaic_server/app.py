"""The Flower ServerApp. Its run config gives the `study`, as JSON, and the folder `out`."""

from pathlib import Path

import msgspec
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from mosaic_server.federation import Federation
from mosaic_server.journal import Journal
from mosaic_server.results import save_run
from mosaic_server.study import run_study
from mosaic_shared.study.terms import Study

app = ServerApp()


@app.main()
def coordinate(grid: Grid, context: Context) -> None:
    study = msgspec.json.decode(str(context.run_config["study"]), type=Study)
    out = Path(str(context.run_config["out"]))
    journal = Journal(out / "journal")
    federation = Federation(grid, study, journal)
    model, results = run_study(federation)
    save_run(model, results, federation.receipts, out)
    journal.discard()
