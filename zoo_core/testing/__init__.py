"""For plugin authors: `check_part(role, name)` holds a part to its role's contract."""

from zoo_core.testing.contract import check_part, check_plugin

__all__ = ["check_part", "check_plugin"]
