"""Pictures and sounds keep what they show however they were saved, and find their labels."""

import io
import json

import numpy as np
import pyarrow
import pytest
import soundfile
from onnxq._measure.inputs import load_data
from onnxq.errors import Error
from PIL import Image
from pyarrow import parquet

GREY = np.arange(0, 256, 17, dtype=np.uint8).reshape(4, 4)


def save_picture(path, level=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (4, 4), level).save(path)


def wave_bytes():
    stream = io.BytesIO()
    soundfile.write(stream, np.full(80, 0.5), 8000, format="WAV")
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("8.png", GREY),
        ("16.png", GREY.astype(np.uint16) * 257),
        ("16.tif", GREY.astype(np.uint16) * 257),
        ("big-endian.tif", (GREY.astype(np.uint16) * 257).astype(">u2")),
        ("32.tif", GREY.astype(np.int32) * 257),
        ("float.tif", GREY / np.float32(255)),
    ],
)
def test_grey_of_any_depth(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    np.testing.assert_array_equal(load_data(tmp_path / name, 1).images[0], np.dstack([GREY] * 3))


def test_floats_without_a_known_white_are_refused(tmp_path):
    Image.fromarray(GREY.astype(np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(Error, match="not from 0 to 1"):
        load_data(tmp_path, 1)


@pytest.mark.parametrize("form", ["RGBA.png", "LA.png", "RGBA.webp", "P.png", "P.gif", "RGB.png"])
def test_what_is_transparent_is_white(tmp_path, form):
    """A black mark on a transparent ground, which is black too."""
    mode = form.partition(".")[0]
    image, options = Image.fromarray(np.uint8([[[0, 0, 0, 255], [0, 0, 0, 0]]])), {"lossless": True}
    if mode == "P":
        image, options = Image.frombytes("P", (2, 1), b"\0\1"), {"transparency": 1}
        image.putpalette([0, 0, 0, 1, 1, 1])
    elif mode == "RGB":
        image, options = Image.fromarray(np.uint8([[[0, 0, 0], [1, 1, 1]]])), {"transparency": (1, 1, 1)}
    image.convert(mode).save(tmp_path / form, **options)
    assert load_data(tmp_path, 1).images[0].tolist() == [[[0] * 3, [255] * 3]]


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=exif)
    assert load_data(tmp_path, 1).images[0].shape == (8, 4, 3)


def test_each_class_folder_gets_its_turn(tmp_path):
    for name in ("cat/1.png", "cat/2.png", "cat/3.png", "dog/1.png", "dog/2.png"):
        save_picture(tmp_path / name)
    records = load_data(tmp_path, 3).records["images"]
    assert [(one.where, one.folder) for one in records] == [
        ("cat/1.png", "cat"),
        ("dog/1.png", "dog"),
        ("cat/2.png", "cat"),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,label\nall/b.png,dog\nall\\a.png,cat\n"),
        ("metadata.jsonl", '{"image": "all/b.png", "label": "dog"}\n{"image": "all/a.png", "label": "cat"}\n'),
    ],
)
@pytest.mark.parametrize("given", ["folder", "table"])
def test_a_table_labels_the_pictures_that_it_names(tmp_path, name, content, given):
    save_picture(tmp_path / "all/a.png", 1)
    save_picture(tmp_path / "all/b.png", 2)
    (tmp_path / name).write_text(content)
    data = load_data(tmp_path if given == "folder" else tmp_path / name, 16)
    assert [image[0, 0, 0] for image in data.images] == [2, 1]
    assert ([one.label for one in data.records["images"]], data.texts, data.notes) == (["dog", "cat"], [], [])


def test_a_missing_picture_is_named_unless_it_only_says_where_a_text_is_from(tmp_path):
    (tmp_path / "a.csv").write_text("file_name,label\nabsent.png,cat\n")
    with pytest.raises(Error, match=r"line 2 names .*absent\.png"):
        load_data(tmp_path / "a.csv", 1)
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "she left", "source": "absent.png"}))
    assert [str(text) for text in load_data(tmp_path / "a.jsonl", 1).texts] == ["she left"]


def test_a_clip_finds_its_transcript(tmp_path):
    (tmp_path / "a.wav").write_bytes(wave_bytes())
    (tmp_path / "a.txt").write_text("she\nleft\n")
    rows = {"audio": [{"bytes": wave_bytes(), "path": None}], "sentence": ["he came"]}
    parquet.write_table(pyarrow.table(rows), tmp_path / "b.parquet")
    data = load_data(tmp_path, 16)
    assert [(one.where, one.label) for one in data.records["audio"]] == [
        ("b.parquet, row 1", "he came"),
        ("a.wav", "she left"),
    ]
    assert [(clip.rate, clip.wave.tolist()) for clip in data.clips] == [(8000, [0.5] * 80)] * 2


@pytest.mark.parametrize(
    ("name", "message"), [("a.png", "not a picture"), ("a.wav", "not recognised"), ("a.npz", "archive")]
)
def test_a_broken_file_is_named(tmp_path, name, message):
    (tmp_path / name).write_text("no")
    with pytest.raises(Error, match=f"{name} cannot be read: .*{message}"):
        load_data(tmp_path, 1)
