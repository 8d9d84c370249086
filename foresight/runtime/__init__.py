"""Process-wide services: ranks, signals, progress, trackers, plugins and cleanup."""

from foresight.io.notices import notice_once
from foresight.runtime.cleanup import PLAN, STAGE
from foresight.runtime.cores import core_numbers, exit_with_parent, spread, usable_cores
from foresight.runtime.plugins import check_installed, environment, install_command, load_function, load_object
from foresight.runtime.plugins import require, short_name, trusts_remote_code
from foresight.runtime.progress import PROGRESS_SECONDS, log, printable, progress_bar
