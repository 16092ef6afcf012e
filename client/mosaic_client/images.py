"""PNG, JPEG and DICOM files as 8-bit pictures, the way a viewer shows them."""

import logging
from collections.abc import Sequence
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from mosaic_shared.arrays import Array
from mosaic_shared.errors import DataError

if TYPE_CHECKING:
    from pydicom import Dataset

MAX_PIXELS = 64_000_000  # twice a large mammogram
MAX_BYTES = 500_000_000
THUMBNAIL_SIDE = 32
DICOM_SUFFIXES = (".dcm", ".dicom")
IMAGES_A_REPORT = 20

log = logging.getLogger("mosaic")


def thumbnails(paths: Sequence[Path]) -> Array:
    """Each picture as 32 x 32 grey levels in 0..1, shape (n, 1024)."""
    rows = np.empty((len(paths), THUMBNAIL_SIDE**2))
    for index, path in enumerate(paths):
        grey = load_image(path).convert("F")
        small = grey.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX)
        rows[index] = np.asarray(small).ravel()
        if (len(paths) - index - 1) % IMAGES_A_REPORT == 0:
            log.info("Reading images", extra={"done": index + 1, "total": len(paths)})
    return np.clip(rows / 255, 0, 1)


def load_image(path: Path) -> Image.Image:
    """The upright picture, in mode L or RGB."""
    with open_image_file(path) as file:
        is_dicom = file.read(132)[128:] == b"DICM"
        file.seek(0)
        try:
            return _read_dicom(path, file) if is_dicom else _read_by_content(path, file)
        except DataError:
            raise
        except Image.DecompressionBombError as error:
            raise _too_large(path) from error
        except Exception as error:  # decoders raise many types for a damaged file
            raise DataError(
                f"{path} is damaged, or is not a PNG, JPEG or DICOM image. "
                "Export it again in one of those formats, or remove its row."
            ) from error


def open_image_file(path: Path) -> BufferedReader:
    try:
        if not path.is_file():
            raise DataError(f"The image {path} is missing. Correct its path, or remove its row.")
        if path.stat().st_size > MAX_BYTES:
            raise DataError(
                f"{path} is over the limit of {MAX_BYTES // 10**6} MB for an image. "
                "Export one smaller picture from it."
            )
        return path.open("rb")
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}. Check the path and its permissions.") from error


def _too_large(path: Path) -> DataError:
    return DataError(
        f"{path} is over the limit of {MAX_PIXELS // 10**6} million pixels. Export a smaller copy."
    )


def _read_by_content(path: Path, file: BinaryIO) -> Image.Image:
    try:
        image: Image.Image = Image.open(file, formats=("PNG", "JPEG"))
    except UnidentifiedImageError:
        if path.suffix.lower() not in DICOM_SUFFIXES:
            raise
        file.seek(0)
        return _read_dicom(path, file)  # older equipment writes no preamble
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(path)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        return _picture(_stretched(np.asarray(image)))
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def _read_dicom(path: Path, file: BinaryIO) -> Image.Image:
    from pydicom import dcmread
    from pydicom.pixels.processing import apply_color_lut

    scan = dcmread(file, force=True)
    if "SOPClassUID" in scan and "Rows" not in scan:
        raise DataError(f"{path} is a DICOM file without a picture. Remove its row.")
    if (frames := int(scan.get("NumberOfFrames") or 1)) > 1:
        raise DataError(
            f"{path} holds {frames} frames, and only single pictures are read. "
            "Export the frame that you need as its own file."
        )
    if scan.Rows * scan.Columns > MAX_PIXELS:
        raise _too_large(path)
    pixels = _decoded(path, scan)
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(pixels, scan)[..., :3]
        return _picture(colours / np.iinfo(colours.dtype).max)
    if scan.SamplesPerPixel > 1:  # pydicom has already turned YBR into RGB
        return _picture(pixels / (2**scan.BitsStored - 1))
    grey = _windowed(pixels, scan)
    return _picture(1 - grey if scan.PhotometricInterpretation == "MONOCHROME1" else grey)


def _decoded(path: Path, scan: "Dataset") -> NDArray[Any]:
    from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

    if "TransferSyntaxUID" not in scan.file_meta:
        implicit, _ = scan.original_encoding
        syntax = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
        scan.file_meta.TransferSyntaxUID = syntax
    try:
        return scan.pixel_array
    except RuntimeError as error:  # includes NotImplementedError
        raise DataError(
            f"{path} is compressed as {scan.file_meta.TransferSyntaxUID.name!r}, and no installed "
            "decoder can read it. Export it uncompressed, or add decoders with "
            "`pip install pylibjpeg pylibjpeg-libjpeg pylibjpeg-openjpeg`."
        ) from error


def _windowed(stored: NDArray[Any], scan: "Dataset") -> NDArray[Any]:
    """Grey levels in 0..1, by the file's first VOI table or window (DICOM PS3.3, C.11.2)."""
    from pydicom.pixels.processing import apply_modality_lut, apply_voi, apply_windowing

    values = apply_modality_lut(stored, scan)
    if tables := scan.get("VOILUTSequence"):
        return apply_voi(values.astype(np.int64), scan) / (2 ** tables[0].LUTDescriptor[2] - 1)
    if scan.get("WindowWidth") and scan.get("WindowCenter") is not None:
        # pydicom's output range depends on the file, so ask it for black and white.
        black, white = apply_windowing(np.array([-np.inf, np.inf]), scan)
        return (apply_windowing(values, scan) - black) / (white - black)
    return values / 255 if values.dtype == np.uint8 and scan.BitsStored == 8 else _stretched(values)


def _stretched(values: NDArray[Any]) -> NDArray[Any]:
    """Darkest to brightest as 0..1: scanners fill only 10 to 14 of a file's 16 bits."""
    above = values.astype(np.float32) - float(values.min())
    return above / (above.max() or 1)


def _picture(levels: NDArray[Any]) -> Image.Image:
    return Image.fromarray(np.rint(np.clip(levels, 0, 1) * 255).astype(np.uint8))
