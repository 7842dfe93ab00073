"""Text and tables as people save them give the clean file's samples, or a message that names the cause."""

import json
import tracemalloc

import pyarrow
import pytest
from onnxq._measure.inputs import Text, load_data
from onnxq.errors import Error
from pyarrow import parquet

TEXTS = [
    "It was long, but never dull.",
    "Nobody in the café stayed.",
    'She said "no" and left.',
    "A quiet story; good.",
]
LABELS = ["good", "bad", "bad", "good"]
ROWS = [
    {"id": number, "text": text, "label": label} for number, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
]
LINES = "".join(f"{text}\n" for text in TEXTS)
JSON_LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)
CHAT = [{"role": "user", "content": "Who left?"}, {"role": "assistant", "content": "She did."}]


def table(separator=",", header=("id", "text", "label")):
    def cell(text):
        return '"' + text.replace('"', '""') + '"' if separator[0] in text or '"' in text else text

    rows = [header] * bool(header) + [map(str, row.values()) for row in ROWS]
    return "".join(separator.join(map(cell, row)) + "\n" for row in rows)


@pytest.fixture
def load(tmp_path):
    def save_and_load(name, content, columns=(), limit=16):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_data(tmp_path / name, limit, columns)

    return save_and_load


def texts(data):
    return [str(text) for text in data.texts]


def labels(data):
    return [record.label for record in data.records["text"]]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", LINES),
        ("a.csv", table()),
        ("A.TSV", table("\t")),
        ("a.jsonl", JSON_LINES),
        ("a.json", json.dumps(ROWS, indent=1)),
    ],
    ids=["txt", "csv", "tsv", "jsonl", "json"],
)
def test_line_endings_and_byte_order_marks(load, name, content, encoding, ending):
    data = load(name, content.replace("\n", ending).encode(encoding))
    assert (texts(data), data.notes) == (TEXTS, [])


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Reviews of 2024\n\n" + LINES, "title"),
        ("\n\n# Reviews\nexported today\n\n" + LINES + "\n\n", "title"),
        ("Reviews\n\n" + LINES.replace("\n", "\n\n"), "title"),
        (LINES.replace("stayed.\n", "stayed.\n \n"), "each line is a sample"),
        (LINES.replace("\n", "\n\n"), ""),
        (LINES.replace("\n", "\n\n").replace(" but", "\nbut").replace("the café", "the\ncafé"), ""),
    ],
    ids=["title", "two lines of title", "title over paragraphs", "stray empty line", "double spaced", "wrapped"],
)
def test_titles_and_empty_lines(load, content, note):
    data = load("a.txt", content)
    assert texts(data) == TEXTS
    assert [note in one for one in data.notes] == [True] * bool(note)


@pytest.mark.parametrize(
    ("count", "samples", "note"), [(15, 30, "each line is a sample"), (4, 2, "remove the empty lines")]
)
def test_a_list_of_even_lines_is_not_joined_in_silence(load, count, samples, note):
    data = load("a.txt", "\n".join(["she had time\n" * count] * 2), limit=100)
    assert len(data.texts) == samples
    assert note in data.notes[0]


def test_verses_stay_together_and_a_note_says_so(load):
    data = load("a.txt", "One.\nTwo.\n\nThree.\nFour.\n\nFive.\nSix.\n\nSeven.\nEight.\n")
    assert texts(data) == ["One. Two.", "Three. Four.", "Five. Six.", "Seven. Eight."]
    assert "remove the empty lines" in data.notes[0]


TABLES = {
    "semicolons": table(";"),
    "bars": table("|"),
    "tabs": table("\t"),
    "spaces": table(", "),
    "capitals": table(header=("ID", " Text ", "LABEL")),
    "index of pandas": table(header=("", "sentence", "target")),
    "title": "Reviews, all of 2024\n\n" + table(),
    "title that is a column's name": "Text\n" + table(";"),
    "padded title": "Reviews;;\n;;\n" + table(";"),
    "separator line": "sep=;\n" + table(";"),
    "empty rows": table().replace("\n", "\n,,\n\n"),
    "trailing separators": table().replace("\n", ",,\n"),
    "repeated header": table().replace("\n2,", "\nid,text,label\n2,"),
    "unknown name": table(header=("Nr", "Meinung", "label")),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables(load, form):
    data = load("a.csv", TABLES[form])
    assert (texts(data), labels(data), data.notes) == (TEXTS, LABELS, [])


@pytest.mark.parametrize(
    "content",
    [table(header=None), table(";", header=None), "text\n" + LINES, LINES, table(", ", ("Nr", "Meinung", "Urteil"))],
    ids=["no header", "no header, semicolons", "one column", "one column, no header", "no known name"],
)
def test_tables_with_less_to_go_by(load, content):
    assert texts(load("a.csv", content)) == TEXTS


def test_cells_may_hold_lines_and_a_tsv_bare_quotes(load):
    assert texts(load("a.csv", 'text,label\r\n"one\r\ntwo",a\r\nthree,b\r\n')) == ["one\ntwo", "three"]
    assert texts(load("a.tsv", 'text\tlabel\n"No" she said\ta\n"Open\tb\n')) == ['"No" she said', '"Open']


DOCUMENTS = {
    "lines.json": JSON_LINES,
    "list.jsonl": json.dumps(ROWS),
    "indented list.jsonl": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "names": ["a"], "data": ROWS}, indent=2),
    "columns.json": json.dumps({"text": TEXTS, "label": LABELS}),
    "pandas.json": json.dumps({"text": dict(enumerate(TEXTS)), "label": dict(enumerate(LABELS))}),
    "indented objects.jsonl": "".join(json.dumps(row, indent=2) + "\n" for row in ROWS),
    "known key.jsonl": JSON_LINES.replace('"text"', '"Review"'),
    "other key.ndjson": JSON_LINES.replace('"text"', '"opinion"'),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_json(load, name):
    data = load(name, DOCUMENTS[name])
    assert (texts(data), labels(data), data.notes) == (TEXTS, LABELS, [])


def test_parquet_gives_the_names_of_its_classes(tmp_path):
    features = {"info": {"features": {"label": {"names": ["bad", "good"], "_type": "ClassLabel"}}}}
    columns = pyarrow.table({"text": TEXTS, "label": [1, 0, 0, -1]}, metadata={"huggingface": json.dumps(features)})
    parquet.write_table(columns, tmp_path / "a.parquet")
    data = load_data(tmp_path / "a.parquet", 16)
    assert (texts(data), labels(data)) == (TEXTS, ["good", "bad", "bad", None])
    assert data.records["text"][1].where == "a.parquet, row 2"


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.csv", "passage,query\nShe did.,Who left?\n", ()),
        ("a.jsonl", '{"sentence1": "Who left?", "sentence2": "She did."}', ()),
        ("a.jsonl", '["Who left?", "She did."]', ()),
        ("a.json", '[["Who left?", "She did."]]', ()),
        ("a.csv", "B,A\nShe did.,Who left?\n", ("a", "b")),
        ("a.csv", "She did.,Who left?\n", ("2", "1")),
    ],
)
def test_pairs(load, name, content, columns):
    assert load(name, content, columns).texts == [Text("Who left?", "She did.")]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.jsonl", {"prompt": "Who left?", "messages": CHAT}),
        ("a.json", {"messages": CHAT}),
        ("a.json", [CHAT]),
        ("a.json", CHAT),
        ("a.jsonl", CHAT),
        (
            "a.json",
            [{"conversations": [{"from": "human", "value": "Who left?"}, {"from": "gpt", "value": "She did."}]}],
        ),
        ("a.jsonl", {"messages": [{"role": "user", "content": [{"type": "text", "text": "Who left?"}]}, CHAT[1]]}),
    ],
)
def test_chats(load, name, row):
    data = load(name, json.dumps(row))
    assert ([list(text.messages) for text in data.texts], labels(data)) == ([CHAT], ["She did."])


def test_words_keep_their_tags(load):
    data = load("a.jsonl", '{"tokens": ["Ada", "left"], "ner_tags": ["B-PER", "O"]}')
    assert (texts(data), labels(data)) == (["Ada left"], [["B-PER", "O"]])
    assert data.records["text"][0].fields == {"tokens": ["Ada", "left"]}


def test_a_column_is_asked_for_only_where_it_is_ambiguous(load):
    content = "english,french,grade\nShe left.,Elle est partie.,1\n"
    with pytest.raises(Error, match='any of the columns "english", "french"'):
        load("a.csv", content)
    data = load("a.csv", content, ["French", "label=grade"])
    assert (texts(data), labels(data)) == (["Elle est partie."], ["1"])
    data = load("a.csv", content.replace("english", "text"))
    assert texts(data) == ["She left."]
    assert '--column can choose "french"' in data.notes[0]


def test_rows_without_a_text_are_named(load):
    data = load("a.jsonl", '{"text": "a"}\n{"text": null}\n\n{"id": 1}\n{"text": "b"}\n')
    assert texts(data) == ["a", "b"]
    assert "line 2, line 4" in data.notes[0]


LATE_LATIN = ("text,label\n" + "word " * 20_000 + ",a\ncafé,b\n").encode("latin-1")


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("a.jsonl", '"a"\n\n"b"\n{"text": "c",}\n', (), "line 4 is not JSON"),
        ("a.jsonl", '"a"\r"b"\r{\r', (), "line 3 is not JSON"),
        ("a.jsonl", '{"text": "a"}\n{"text": 7}\n', (), "line 2 has 7 where a text should be"),
        ("a.jsonl", '"a"\n"\\ud83d"\n', (), "line 2 has the escape"),
        ("a.json", '["a", "b", }', (), "is not JSON"),
        ("a.json", '{"text": ', (), "is not JSON"),
        ("a.jsonl", '{"messages": [{"role": "user", "content": [{"type": "image"}]}]}', (), "line 1 has a message"),
        ("a.csv", 'text,label\n"a\nb",c\nd, e,f\n', (), "line 4 has 3 cells"),
        ("a.csv", 'text,label\na,b\n"c,d\ne,f\n', (), "line 3 has quotes"),
        ("a.csv", "x,y\n1,2\n", (), 'none of the columns "x", "y"'),
        ("a.csv", table(), "body", 'no column "body"'),
        ("a.csv", table(), ("a", "b", "c"), "one input or a pair"),
        ("a.txt", LINES, "text", "holds no table"),
        ("a.txt", LINES.encode("cp1252"), (), r"not UTF-8 near .*caf\\xe9"),
        ("a.csv", LATE_LATIN, (), "not UTF-8"),
        ("a.csv", "text\nshe\n".encode("utf-16-le"), (), "NUL"),
        ("a.parquet", "not a table", (), "a.parquet cannot be read"),
        ("a.xlsx", "PK", (), "holds no data"),
        ("a.csv", "text,label\n", (), "holds no data"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_message_names_the_cause(load, name, content, columns, message):
    with pytest.raises(Error, match=message):
        load(name, content, columns)


def test_a_folder_says_what_was_left_out(tmp_path):
    for name, content in {
        "a.txt": LINES,
        "b.docx": "",
        "info.json": '{"rows": 4}',
        ".DS_Store": "",
        "c.csv": table(),
    }.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    (tmp_path / "README.md").write_text("Four reviews")
    (tmp_path / "gone.txt").symlink_to("absent")
    data = load_data(tmp_path, 16)
    assert texts(data) == TEXTS * 2
    assert len(data.notes) == 2
    assert "info.json: none of the columns" in data.notes[0]
    assert data.notes[1].endswith(": README.md, b.docx, gone.txt.")


SENTENCE = "She had more time than he had for the program."
LARGE = {
    "lines.txt": ("", f"{SENTENCE}\n", ""),
    "returns.txt": ("", f"{SENTENCE}\r", ""),
    "paragraphs.txt": ("", "She had more time than\nhe had.\n\n", ""),
    "one line.txt": ("", f"{SENTENCE} ", ""),
    "rows.csv": ("text,label\n", f"{SENTENCE},a\n", ""),
    "rows.jsonl": ("", f'{{"text": "{SENTENCE}"}}\n', ""),
    "list.json": ("[", f'{{"text": "{SENTENCE}"}},', '"end"]'),
    "wrapped.json": ('{"data": [', f'{{"text": "{SENTENCE}"}},', '"end"]}'),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_file_is_not_held_in_memory(tmp_path, load, name):
    start, unit, end = LARGE[name]
    load(name, start + unit + end)  # imports what it needs
    (tmp_path / name).write_bytes((start + unit * 300_000 + end).encode())
    tracemalloc.start()
    data = load_data(tmp_path / name, 16)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(data.texts) == (1 if name == "one line.txt" else 16)
    assert peak < (tmp_path / name).stat().st_size / 5
