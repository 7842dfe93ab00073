"""A pytest plugin (``-p no_skips``) that fails the run if any test is skipped or expected to fail."""

import pytest


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    assert reporter is not None
    left_out = [report for outcome in ("skipped", "xfailed") for report in reporter.stats.get(outcome, [])]
    for report in left_out:
        reporter.write_line(f"\nerror: {report.nodeid} did not run to the end, which counts as a failure", red=True)
    if left_out:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
