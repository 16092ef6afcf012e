"""The Flower ClientApp. Its node config names the `site`, its `data` and its own `folder`."""

from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from mosaic_client.site import Site
from mosaic_shared.protocol.flower import unwrap, wrap

app = ClientApp()


@app.query()
def reply(message: Message, context: Context) -> Message:
    name, data, folder = (str(context.node_config[key]) for key in ("site", "data", "folder"))
    site = Site(name, Path(data), Path(folder))
    return Message(wrap(site.reply(unwrap(message))), reply_to=message)
