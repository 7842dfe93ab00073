import subprocess
import sys
from pathlib import Path

import harness
import released_model
from calibrating import save_feeds


def test_a_program_for_the_first_release_still_runs(tmp_path):
    model = harness.save(released_model.build(), tmp_path / "float")
    feeds = save_feeds(released_model.feeds(8, seed=1), tmp_path / "feeds")
    program = Path(__file__).with_name("released_program.py")
    subprocess.run([sys.executable, program, model, feeds, tmp_path], check=True)
