"""All input is read through this layer. Each item comes after its place, for error messages."""

from foresight.io.lists import read_pair_list, read_word_list
from foresight.io.records import check_format, parse, parse_line, read_json, read_models, read_records
from foresight.io.section import Section
from foresight.io.sources import dataset_files
from foresight.io.tables import read_csv
from foresight.io.text import read_lines
from foresight.io.yamls import parse_yaml, read_yaml

__all__ = [
    "Section", "check_format", "dataset_files", "parse", "parse_line", "parse_yaml", "read_csv", "read_json",
    "read_lines", "read_models", "read_pair_list", "read_records", "read_word_list", "read_yaml",
]  # fmt: skip
