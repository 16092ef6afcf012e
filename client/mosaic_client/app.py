"""The Flower ClientApp. Its node config names the `site`, its `data` and its own `folder`."""

import logging
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from mosaic_client.site import Site
from mosaic_shared.protocol.flower import unwrap, wrap
from mosaic_shared.protocol.messages import Refusal, Reply
from mosaic_shared.records import to_bytes

app = ClientApp()


@app.query()
def reply(message: Message, context: Context) -> Message:
    config = {key: str(value) for key, value in context.node_config.items()}
    try:
        site = Site(config["site"], Path(config["data"]), Path(config["folder"]))
        data = site.reply(unwrap(message))
    except Exception:  # Flower would send its text to the coordinator, which would only ask again
        logging.getLogger("mosaic").exception("The node's config, or the message, is not MOSAIC's.")
        data = to_bytes(Reply(config.get("site", ""), Refusal("internal"), None))
    return Message(wrap(data), reply_to=message)
