"""The Flower ClientApp. Its node config names the `site`, its `data` and its own `folder`."""

import logging
from functools import cache
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from mosaic_client.site import Site
from mosaic_shared.protocol.flower import unwrap, wrap
from mosaic_shared.protocol.messages import Refusal, Reply
from mosaic_shared.records import to_bytes


def client_app() -> ClientApp:
    """Each app keeps its sites' rows in memory for as long as it lives."""
    app, site_at = ClientApp(), cache(Site)

    @app.query()
    def reply(message: Message, context: Context) -> Message:
        config = {key: str(value) for key, value in context.node_config.items()}
        try:
            site = site_at(config["site"], Path(config["data"]), Path(config["folder"]))
            data = site.reply(unwrap(message))
        except Exception:  # Flower would send the exception's text to the coordinator
            logging.getLogger("mosaic").exception("The site cannot use its own folder.")
            data = to_bytes(Reply(config.get("site", ""), Refusal("internal"), None))
        return Message(wrap(data), reply_to=message)

    return app


app = client_app()
