"""Shares the end-to-end tests' harness and the web clients."""

import sys
from pathlib import Path

import pytest
import torch
import transformers

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("e2e", "webgpu")]
pytest.register_assert_rewrite("harness")
torch.set_num_threads(1)
transformers.logging.disable_progress_bar()
