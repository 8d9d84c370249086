"""The servers that need no model, and so start without PyTorch: `view` and `host`."""

from argparse import Namespace
from contextlib import suppress

from foresight.cli.choices import task_from
from foresight.web.games import game_server
from foresight.web.launching.jobs import Permissions
from foresight.web.launching.routes import launch_routes
from foresight.web.server import Server
from foresight.web.viewer import viewer


def view(args: Namespace) -> None:
    """Run `foresight view`, which serves a page over a folder of runs."""
    if not args.launch:
        serve_forever(viewer(args.folder, args.host, args.port))
        return
    args.folder.mkdir(parents=True, exist_ok=True)
    scenarios = args.scenarios or args.folder / "scenarios"
    permissions = Permissions(args.folder.resolve(), scenarios.resolve(), args.allow)
    server = viewer(args.folder, args.host, args.port, launch=launch_routes(permissions))
    serve_forever(server, f"/?token={server.made_token}" if server.made_token else "")


def host(args: Namespace) -> None:
    """Run `foresight host`, which serves a game to remote trainers."""
    serve_forever(game_server(task_from(args), args.host, args.port))


def serve_forever(server: Server, path: str = "") -> None:
    """Print the server's address with `path` after it, and answer requests until a signal arrives."""
    with suppress(KeyboardInterrupt), server:  # which is how a server is ended
        print(server.url + path, flush=True)
        server.wait()
