"""The `push` command."""

import json
from argparse import Namespace

from foresight.cli.stages import planner_for
from foresight.hub.publish import export, export_data, stage_folder
from foresight.hub.upload import check_repo, logged_in_user
from foresight.stages.common.checkpoints import as_trained


def push(args: Namespace) -> None:
    """Runs `push`, which uploads a checkpoint or a dataset to the Hugging Face Hub."""
    check_repo(args.repo)
    run = planner_for(args).run
    folder = run.data.folder if args.checkpoint == "data" else stage_folder(run, args.checkpoint)
    run = run if args.checkpoint == "data" else as_trained(run, folder)
    user = "USER" if args.dry_run else logged_in_user()
    if args.checkpoint == "data":
        made = export_data(folder, user, args.repo)
    else:
        made = export(run, folder, user, args.repo, args.merged)
    found = {"repo": made.repo, "folder": str(made.folder)}
    found |= {} if args.dry_run else {"url": made.upload(args.public)}
    print(json.dumps(found) if args.json else found.get("url", found["folder"]))
