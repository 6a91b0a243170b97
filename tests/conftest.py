import os

import pytest

from absent import skip_if_something_is_absent

# Any message from Vulkan's validation layers then becomes an error. It is read when the driver is first opened.
os.environ["STRATIR_VULKAN_VALIDATION"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    skip_if_something_is_absent(report := (yield))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    skip_if_something_is_absent(report := (yield))
    return report
