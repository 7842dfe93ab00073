"""Models that only look their outputs up in a table, so that a test can say what each word gives."""

import json

import numpy as np
import verify_models as models
from onnxq._verify import verify

WORDS = models.WORDS


def table(width, **rows):
    """A row for each token; those of the words that are not named are zero."""
    values = np.zeros((len(WORDS) + 1, width), np.float32)
    for word, row in rows.items():
        values[WORDS.index(word) + 1] = row
    return values


def lookup(pooled=False, **tables):
    """Each output is the rows of its table for the tokens, or their sum."""
    net, outputs = models.Net(), []
    for name, values in tables.items():
        rows = net.op("Gather", net.tensor(f"{name}.weight", values), "input_ids", out=None if pooled else name)
        if pooled:
            net.op("ReduceSum", rows, net.ints(1), keepdims=0, out=name)
        outputs.append(models.value(name, models.F32, 1, *["length"] * (not pooled), *values.shape[1:]))
    return net.model([models.value("input_ids", models.I64, 1, "length")], outputs)


def constants(source, **outputs):
    """For the sample whose input is ``source`` = [[i]], each output is item i of its list."""
    net, described = models.Net(), []
    for name, values in outputs.items():
        stacked = net.tensor(f"{name}.weight", np.array(values, np.float32))
        net.op("Gather", stacked, net.op("Reshape", source, net.ints(1)), out=name)
        described.append(models.value(name, models.F32, 1, *np.shape(values)[1:]))
    return net.model([models.value(source, models.I64, 1, 1)], described)


def verified(folder, model, variant, rows, config=None, tokenizer=None, **options):
    """The report and its one variant, on ``rows`` as JSON lines."""
    models.write_tokenizer(folder, **tokenizer or {})
    models.write_json(folder / "config.json", config or {})
    models.save(model, folder / "model.onnx")
    models.save(variant, folder / "model_q4.onnx")
    (folder / "data.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    report = verify(folder, data=folder / "data.jsonl", samples=len(rows), layers=False, threads=1, **options)
    return report, report["models"][0]["variants"][0]


def labels(*names):
    return {"id2label": dict(enumerate(names))}
