"""Files and Python objects, read into arrays."""

from ppl.data.dataset import Dataset, Datum
from ppl.data.json_text import write
from ppl.data.sources import DataSource, load, load_starts, parse_settings

__all__ = ["DataSource", "Dataset", "Datum", "load", "load_starts", "parse_settings", "write"]
