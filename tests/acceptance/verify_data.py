"""A little data for each task. The sentences and questions are model-written, and the labels model-labelled."""

import csv
import itertools
import json
import shutil
from pathlib import Path

from PIL import Image, ImageOps

DATA = Path(__file__).resolve().parents[2] / "bench" / "data"

# The words of Sense and Sensibility that each clip reads.
SPOKEN = {
    "austen-0870": "And Mr. John Dashwood had then leisure to consider how much there might prudently be in his power "
    "to do for them.",
    "austen-0890": "unless to be rather cold hearted and rather selfish is to be ill-disposed",
    "austen-0920": "Had he married a more amiable woman, he might have been made still more respectable than he was",
}
SENTENCES = [
    "PER joined ORG after ten years in LOC .",
    "Shares of ORG fell on Monday , when PER left for LOC .",
    "In LOC , nobody had heard of PER or of ORG .",
    "The prize went to PER , who teaches near LOC and advises ORG .",
]
NAMES = {
    "PER": ["Maria Okafor", "Tom Lindqvist", "Wei Zhang", "Priya Nair", "Jonas", "Amelia Hart", "Kofi Mensah"],
    "ORG": ["Siemens", "Amnesty International", "Toyota", "Deutsche Bank", "Nokia"],
    "LOC": ["Lisbon", "New Zealand", "Nairobi", "Lake Geneva", "Ohio", "Buenos Aires"],
}
QUESTIONS = {
    "how long to boil an egg": "An egg is soft after about five minutes in boiling water, and hard after ten.",
    "how long to cook rice": "White rice needs twice its volume of water and eighteen minutes on a low flame.",
    "why is the sky blue": "Air scatters short waves of sunlight more than long ones, which colours the sky.",
    "why is the sea salty": "Rivers wash minerals out of rocks, and these stay behind when sea water evaporates.",
    "what do bees eat": "Honey bees live on nectar and pollen, and on stored honey through the winter.",
    "what do owls eat": "Most owls hunt mice and voles at night, and some take birds, fish or insects.",
}
PICTURED = {
    "chelsea": (["tabby", "tiger cat", "Egyptian cat"], ["cat"]),
    "coffee": (["espresso", "cup"], ["cup", "spoon", "dining table"]),
    "astronaut": (None, ["person"]),
    "camera": (["tripod"], ["person"]),
    "rocket": (None, None),
    "coins": (None, None),
}


def _write_lines(file, rows):
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return file


def speech(folder):
    for name, words in SPOKEN.items():
        shutil.copy(DATA / "speech" / f"{name}.flac", folder)
        (folder / f"{name}.txt").write_text(words, encoding="utf-8")
    return folder


def tagged_sentences(folder):
    names = {kind: itertools.cycle(listed) for kind, listed in NAMES.items()}
    rows = []
    for sentence in SENTENCES * 8:
        words, tags = [], []
        for word in sentence.split():
            parts = next(names[word]).split() if word in names else [word]
            words += parts
            tags += [f"{'I' if at else 'B'}-{word}" if word in names else "O" for at in range(len(parts))]
        rows.append({"tokens": words, "ner_tags": tags})
    return _write_lines(folder / "sentences.jsonl", rows)


def paragraphs(folder):
    with (folder / "paragraphs.csv").open("w", newline="", encoding="utf-8") as stream:
        rows = csv.writer(stream)
        rows.writerow(["text", "label"])
        for name in ("calibration", "technical"):
            rows.writerows([line, name] for line in (DATA / f"{name}.txt").read_text("utf-8").splitlines()[:16])
    return folder / "paragraphs.csv"


def queries(folder):
    rows = [
        {"query": query, "passage": passage, "label": int(passage == answer)}
        for query, answer in QUESTIONS.items()
        for passage in QUESTIONS.values()
    ]
    return _write_lines(folder / "queries.jsonl", rows)


def prose(folder):
    return _write_lines(folder / "prose.jsonl", (DATA / "held-out.txt").read_text("utf-8").splitlines()[:3])


def classed_photos(folder):
    rows = []
    for (name, (label, _)), change in itertools.product(PICTURED.items(), (Image.Image.copy, ImageOps.mirror)):
        rows.append({"file_name": f"{name}-{change.__name__}.png", "label": label})
        change(Image.open(DATA / "photos" / f"{name}.jpg")).save(folder / rows[-1]["file_name"])
    _write_lines(folder / "metadata.jsonl", rows)
    return folder


def photos_with_objects(folder):
    rows = [{"file_name": f"{name}.jpg", "label": objects} for name, (_, objects) in PICTURED.items() if objects]
    for row in rows:
        shutil.copy(DATA / "photos" / row["file_name"], folder)
    _write_lines(folder / "metadata.jsonl", rows)
    return folder
