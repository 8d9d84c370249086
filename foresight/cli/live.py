"""The commands that keep a checkpoint loaded: `play` and `serve`."""

from argparse import Namespace

from foresight.cli import render
from foresight.cli.servers import serve_forever
from foresight.cli.stages import planner_for
from foresight.errors import UserError
from foresight.hardware import PLAY
from foresight.interactive import HumanGames
from foresight.io import slug
from foresight.planning.resources import check_resources
from foresight.rollout.players.model import ModelPlayer, RolePlayers
from foresight.rollout.players.scripted import HumanPlayer
from foresight.stages.common.checkpoints import find_playable, latest_checkpoint
from foresight.stages.common.run import Run
from foresight.web.completions import completion_server
from foresight.web.play import play_routes
from foresight.web.server import check_address
from foresight.web.viewer import viewer


def play(args: Namespace) -> None:
    """Runs `play`, in which a person meets a checkpoint in the terminal or on a page."""
    if args.web:
        check_address(args.host, args.port)
    human_games = HumanGames.open(_ready_run(args), args.checkpoint, args.seed)
    if args.web:
        args.out.mkdir(parents=True, exist_ok=True)
        serve_forever(viewer(args.out, args.host, args.port, play_routes(human_games, args.out)), "/#tab=play")
        return
    for _ in range(args.games):
        episode = human_games.play(human_games.deal(args.role), HumanPlayer())
        print(render.transcript(episode, f"The game, saved in {human_games.folder}:"))


def serve(args: Namespace) -> None:
    """Runs `serve`, which offers checkpoints under OpenAI's API."""
    check_address(args.host, args.port)
    run = _ready_run(args)
    models: dict[str, ModelPlayer] = {}
    for found in [find_playable(run, wanted) for wanted in args.checkpoint or [latest_checkpoint(run)]]:
        player = None if found.checkpoint.lookahead else found.source.load(1.0)
        if isinstance(player, RolePlayers):
            models |= {f"{found.name}-{slug(role)}": own for role, own in player.players.items()}
        elif isinstance(player, ModelPlayer):
            models[found.name] = player
        else:
            raise UserError("Looking ahead needs a game, and `serve` is sent only a chat. Leave out `lookahead:`.")
    serve_forever(completion_server(models, run.config.runtime.parallel_games, args.host, args.port), "/v1")


def _ready_run(args: Namespace) -> Run:
    run = planner_for(args).run
    if run.base_stage and run.base_stage.state != "done":
        raise UserError(f"{run.folder} has no tiny yet. Train one first: foresight sft tiny {args.task}")
    if run.config.runtime.workers:
        raise UserError(f"`{args.command}` runs on this machine. Leave out runtime.workers.")
    check_resources(run, [PLAY])
    return run
