import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from mosaic_client import images
from mosaic_client.images import load_image, thumbnails
from mosaic_shared.errors import DataError

# Every grey level, and no symmetry that would hide a flip.
GREY = (np.add.outer(np.arange(64), 2 * np.arange(97))).astype(np.uint8)
COLOUR = np.dstack([GREY, 255 - GREY, GREY // 2])
WIDE = GREY.astype(np.uint16) * 16


def scan_of(pixels, meaning="MONOCHROME2", **tags):
    scan = Dataset()
    scan.SOPClassUID = uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(pixels, meaning, pixels.itemsize * 8)
    scan.update(tags)
    return scan


def saved(scan, path):
    scan.save_as(path, enforce_file_format=True)
    return path


def voi_table():
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 8])
    table.add_new("LUTData", "US", list(range(255, -1, -1)))
    return [table]


def test_thumbnails_are_block_means(tmp_path):
    Image.fromarray(GREY[:, :96]).save(tmp_path / "a.png")
    expected = GREY[:, :96].reshape(32, 2, 32, 3).mean((1, 3)).ravel() / 255
    assert_allclose(thumbnails([tmp_path / "a.png"]), [expected], atol=1e-6)
    assert thumbnails([]).shape == (0, 1024)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("16-bit.png", Image.fromarray(WIDE)),
        ("palette.png", Image.fromarray(GREY).convert("P")),
        ("alpha.png", Image.fromarray(GREY).convert("RGBA")),
        ("photo.jpg", Image.fromarray(GREY)),
        ("print.jpg", Image.fromarray(GREY).convert("CMYK")),
    ],
)
def test_every_form_of_a_picture_reads_alike(tmp_path, name, image):
    image.save(tmp_path / name, quality=95)
    assert_allclose(load_image(tmp_path / name).convert("F"), GREY, atol=3)


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert_allclose(load_image(tmp_path / "a.jpg").convert("F"), GREY, atol=3)


def test_transparent_pixels_are_black(tmp_path):
    Image.new("RGBA", (4, 4), (200, 10, 10, 0)).save(tmp_path / "a.png")
    assert not thumbnails([tmp_path / "a.png"]).any()


@pytest.mark.parametrize(
    ("scan", "expected"),
    [
        (scan_of(GREY), GREY),
        (scan_of(WIDE), GREY),
        (scan_of(WIDE.astype(np.int16) - 2000), GREY),
        (scan_of(4080 - WIDE, "MONOCHROME1"), GREY),
        (scan_of(COLOUR, "RGB"), COLOUR),
        (scan_of(255 - GREY, VOILUTSequence=voi_table()), GREY),
        (scan_of(GREY, WindowCenter=[256, 9], WindowWidth=[512, 9]), GREY / 2),
        (
            scan_of(
                WIDE, RescaleSlope=0.0625, RescaleIntercept=-100, WindowCenter=0, WindowWidth=100
            ),
            np.clip((GREY - 50.0) / 99, 0, 1) * 255,
        ),
    ],
)
def test_dicom_reads_as_a_viewer_shows_it(tmp_path, scan, expected):
    picture = load_image(saved(scan, tmp_path / "IM0001"))
    assert_allclose(np.asarray(picture, float), expected, atol=1)


def test_dicom_without_a_preamble_is_known_by_its_suffix(tmp_path):
    scan = scan_of(GREY)
    del scan.file_meta
    scan.save_as(tmp_path / "old.DCM", implicit_vr=True)
    assert_array_equal(load_image(tmp_path / "old.DCM"), GREY)


def test_multi_frame_and_undecodable_dicom_are_explained(tmp_path):
    with pytest.raises(DataError, match="holds 2 frames"):
        load_image(saved(scan_of(np.stack([GREY, GREY])), tmp_path / "a.dcm"))
    scan = scan_of(GREY)
    scan.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
    scan.PixelData = encapsulate([b"\xff\xd8\xff\xd9"])
    with pytest.raises(DataError, match=r"JPEG Lossless.*Export it uncompressed"):
        load_image(saved(scan, tmp_path / "b.dcm"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.dcm"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.6])
def test_a_cut_file_is_named(tmp_path, name, kept):
    path = tmp_path / name
    if name == "a.dcm":
        saved(scan_of(GREY), path)
    else:
        Image.fromarray(GREY).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(DataError, match=name):
        load_image(path)


def test_missing_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(DataError, match=r"gone\.png is missing"):
        load_image(tmp_path / "gone.png")
    Image.new("1", (8001, 8000)).save(tmp_path / "big.png")
    for path in tmp_path / "big.png", saved(scan_of(GREY, Rows=9000, Columns=9000), tmp_path / "b"):
        with pytest.raises(DataError, match="64 million pixels"):
            load_image(path)
    monkeypatch.setattr(images, "MAX_BYTES", 100)
    with pytest.raises(DataError, match="MB for an image"):
        load_image(tmp_path / "b")
