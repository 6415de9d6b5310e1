"""The folders that ship with the package."""

from pathlib import Path


def shipped(folder: str) -> Path:
    """An installed package holds `grammar` and `stdlib`. In a clone they lie beside it."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
