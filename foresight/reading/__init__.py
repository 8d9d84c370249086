"""The one layer through which all input is read. Each item comes after its place, for error messages."""

from foresight.reading.lists import read_pair_list, read_word_list
from foresight.reading.records import check_format, parse, parse_line, read_json, read_models, read_records
from foresight.reading.section import Section
from foresight.reading.tables import read_csv
from foresight.reading.text import read_lines
from foresight.reading.yamls import parse_yaml, read_yaml

__all__ = [
    "Section", "check_format", "parse", "parse_line", "parse_yaml", "read_csv", "read_json", "read_lines",
    "read_models", "read_pair_list", "read_records", "read_word_list", "read_yaml",
]  # fmt: skip
