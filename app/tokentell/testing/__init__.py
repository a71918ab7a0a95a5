"""The checks of `tokentell plugins check`, for a plugin's own tests.

@pytest.mark.parametrize("check", checks("pantry"), ids=str)
def test_plugin(check):
    check()
"""

from tokentell.testing.suite import Check, checks
from tokentell.testing.trial import CheckFailed

__all__ = ["Check", "CheckFailed", "checks"]
