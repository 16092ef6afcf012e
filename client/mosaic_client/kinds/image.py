"""Images, as small grey thumbnails or through a pretrained model."""

from pathlib import Path

from mosaic_client.kinds.kind import Coded, Kind


class Image(Kind):
    kind = "image"

    def coded(self) -> Coded:
        from mosaic_client.images import thumbnails
        from mosaic_client.pretrained import embed_images

        paths = [Path(path) for path in self.table.cells["path"]]
        values = embed_images(self.pretrained, paths) if self.pretrained else thumbnails(paths)
        return self.measured(values)
