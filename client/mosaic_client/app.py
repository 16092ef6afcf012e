"""The Flower ClientApp. Its node config names the `site`, its `data` and its own `folder`."""

from functools import cache
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from mosaic_client.site import Site
from mosaic_shared.protocol.flower import unwrap, wrap


def client_app() -> ClientApp:
    """Each app keeps its sites' rows in memory for as long as it lives."""
    app, site_at = ClientApp(), cache(Site)

    @app.query()
    def reply(message: Message, context: Context) -> Message:
        name, data, folder = (str(context.node_config[key]) for key in ("site", "data", "folder"))
        site = site_at(name, Path(data), Path(folder))
        return Message(wrap(site.reply(unwrap(message))), reply_to=message)

    return app


app = client_app()
