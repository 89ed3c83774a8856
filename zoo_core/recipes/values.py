"""Values as they are typed after `--set KEY=`."""

import tomllib
from typing import Any


def parse_value(text: str) -> Any:
    """A TOML value; a plain word needs no quotes, and neither do the words of a list."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except tomllib.TOMLDecodeError:
        pass
    if text.startswith("[") and text.endswith("]"):
        return [parse_value(item) for item in text[1:-1].split(",")]
    return text
