"""Writes a model of one MatMul to the path given, for the consumer to quantize."""

import sys

import numpy as np
import onnx

model = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["": 14]> g (float[1, 256] x) => (float[1, 256] y) { y = MatMul(x, w) }'
)
weight = np.random.default_rng(0).standard_normal((256, 256), np.float32)
model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
onnx.save(model, sys.argv[1])
