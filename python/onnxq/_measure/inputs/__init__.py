"""From a user's data to the feeds of a model. Nothing here knows about variants or errors.

builder = InputBuilder(load_data(path, limit))
for sample in builder.build(session).samples:
    for feed, outputs in sample.steps(session):
        ...
"""

from .builder import InputBuilder, Inputs
from .data import Data, load_data
from .records import Clip, Record, Text
from .sample import Sample

__all__ = ["Clip", "Data", "InputBuilder", "Inputs", "Record", "Sample", "Text", "load_data"]
