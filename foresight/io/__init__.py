"""Reads and writes all files. Readers yield each item after its place, for error messages."""

from foresight.io.files import FORMAT, Input, Record, atomic, chunks, csv_text, hash_files, hash_input, move_files
from foresight.io.files import ROLES, role_folders, shipped, slug, write_json, write_models, write_text
from foresight.io.lists import read_pair_list, read_word_list
from foresight.io.records import check_format, fold_keys, parse, parse_json, parse_line, read_json, read_models
from foresight.io.records import read_records
from foresight.io.section import Section, setting
from foresight.io.sources import dataset_files
from foresight.io.tables import SHEETS, read_csv
from foresight.io.text import read_lines, read_text
from foresight.io.yamls import KEYLESS, keyless, map_texts, parse_yaml, read_yaml
