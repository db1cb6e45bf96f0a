"""Picture files give what a viewer would show."""

import json

import cv2
import numpy as np
import pytest
from label_files import noise
from PIL import Image, ImageOps

from edge_runtime.cli import main
from edge_runtime.images import ImageError, list_images, read_frames, read_header, read_image

RGB = noise("photo")
RGB[:4, :4], RGB[-4:, -4:] = 0, 255
BGR = np.ascontiguousarray(RGB[..., ::-1])


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


def save(path, pixels=RGB, **options):
    if path.suffix.lower() == ".heic":
        pytest.importorskip("pillow_heif").register_heif_opener()
    Image.fromarray(pixels).save(path, **options)
    return path


@pytest.mark.parametrize("name", ["a.jpg", "a.HEIC", "a.avif", "a.gif", "a.jp2", "a.tga", "a.webp", "a.tif", "a.bmp"])
def test_every_format_is_listed_measured_and_read(tmp_path, name):
    path = save(tmp_path / name, quality=95)
    assert list_images(tmp_path) == [path]
    assert read_header(path).upright == (100, 80)
    assert difference(read_image(path), BGR) < 10


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".heic", ".avif"])
@pytest.mark.parametrize("orientation", [2, 3, 5, 6, 7, 8])
def test_pictures_come_upright(tmp_path, suffix, orientation):
    stored = Image.fromarray(RGB)
    stored.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(stored))[..., ::-1]
    path = save(tmp_path / f"a{suffix}", exif=stored.getexif().tobytes(), quality=95) if suffix != ".tif" else None
    path = path or save(tmp_path / "a.tif", exif=stored.getexif())
    assert read_header(path).upright == upright.shape[1::-1]
    assert difference(read_image(path), upright) < 10


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("pixels", [BGR, BGR[..., 0]], ids=["colour", "grey"])
@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (64, 0), (16, 0), (4, 0), (1, 0), (4, 29000), (2, 7800)])
def test_sixteen_bit_files_use_the_range_that_their_samples_fill(tmp_path, suffix, pixels, gain, offset):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), pixels.astype(np.uint16) * gain + offset)
    assert np.abs(read_image(tmp_path / f"a{suffix}").astype(int) - np.atleast_3d(pixels)).max() <= 1


@pytest.mark.parametrize(("gain", "offset"), [(1 / 255, 0), (1, 0), (0.1, -12)])
def test_float_samples_are_scaled_and_gaps_are_black(tmp_path, gain, offset):
    samples = (RGB[..., 0] * float(gain) + offset).astype(np.float32)
    samples[0, 0] = np.nan
    assert np.abs(read_image(save(tmp_path / "a.tif", samples)).astype(int) - RGB[..., :1]).max() <= 1


def test_a_dead_pixel_does_not_darken_twelve_bit_data(tmp_path):
    grey = np.tile(RGB[..., 0], (3, 3))
    samples = grey.astype(np.uint16) * 16
    samples[9, 9] = 65535
    assert difference(read_image(save(tmp_path / "a.png", samples))[..., 0], grey) < 0.1


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_what_is_transparent_is_white(tmp_path, depth):
    alpha = np.full((80, 100), 255, np.uint8)
    alpha[:, 40:60] = 0
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([BGR, alpha]).astype(depth) * (np.iinfo(depth).max // 255))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), np.where(alpha[..., None], BGR, 255))


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.webp", "a.png"])
def test_every_page_or_frame_is_read_and_searched(tmp_path, name, capsys):
    frames = [noise(index) for index in range(3)]
    path = save(tmp_path / name, frames[0], save_all=True, append_images=list(map(Image.fromarray, frames[1:])))
    assert read_header(path).has_more_frames
    for pixels, frame in zip(read_frames(path), frames, strict=True):
        assert difference(pixels, frame[..., ::-1]) < 12
    assert main(["detect", "faces", str(path), "--json", "--draw", str(tmp_path / "drawn")]) == 0
    assert [json.loads(line)["frame"] for line in capsys.readouterr().out.splitlines()] == [0, 1, 2]
    assert len(list_images(tmp_path / "drawn")) == 3


def test_the_preview_inside_a_phone_photo_is_no_frame(tmp_path):
    path = save(tmp_path / "a.mpo", save_all=True, append_images=[Image.new("RGB", (10, 8))])
    assert len(list(read_frames(path))) == 1


def test_a_picture_without_a_suffix_is_found_by_its_content(tmp_path):
    (tmp_path / "LICENSE").write_text("words")
    assert [save(tmp_path / "frame1", format="JPEG")] == list_images(tmp_path)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.bmp", "a.gif", "a.heic", "a.avif"])
def test_the_header_check_refuses_what_the_decoder_refuses(tmp_path, name):
    path = save(tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    for read in (read_header, read_image):
        with pytest.raises(ImageError, match=f"{name}: .*damaged"):
            read(path)


def test_detect_names_each_picture_that_it_cannot_read_and_goes_on(tmp_path, capsys):
    save(tmp_path / "a.dng", format="TIFF")
    (tmp_path / "b.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    save(tmp_path / "c.jpg")
    assert main(["detect", "faces", str(tmp_path)]) == 1
    printed = capsys.readouterr()
    assert "a.dng: .dng pictures are not read" in printed.err and "b.heic" in printed.err and "c.jpg" in printed.out


def test_a_jpeg_that_lacks_only_its_last_bytes_is_read(tmp_path):
    path = save(tmp_path / "a.jpg")
    whole = read_image(path)
    path.write_bytes(path.read_bytes()[:-12])
    assert read_header(path).upright == (100, 80)
    np.testing.assert_array_equal(read_image(path)[:60], whole[:60])
