"""Which library a backbone's name belongs to."""

import re
from pathlib import Path

DEFAULT = "google/siglip-base-patch16-224"


def is_transformer(name: str) -> bool:
    """OWNER/NAME on the hub, or a folder. timm has plain names, `timm/NAME`, and names with a source in front."""
    if re.match(r"timm/|(hf[-_]hub|local-dir):", name):
        return False
    return "/" in name or (Path(name) / "preprocessor_config.json").is_file()


def reads_text(name: str) -> bool:
    """Whether a backbone has a text tower."""
    if name == DEFAULT or not is_transformer(name):
        return name == DEFAULT
    from zoo_core.data.photos.hub import has_text_tower

    return has_text_tower(name)
