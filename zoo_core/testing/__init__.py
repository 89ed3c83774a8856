"""For plugin authors: `check_part(role, name)` holds a part to its role's contract."""

from zoo_core.testing.contract import check_part, check_plugin
from zoo_core.testing.host import bench

__all__ = ["bench", "check_part", "check_plugin"]
