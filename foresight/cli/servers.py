"""The servers that need no model."""

from argparse import Namespace
from contextlib import suppress

from foresight.cli.choices import task_from
from foresight.web.games import game_server
from foresight.web.server import JsonServer
from foresight.web.viewer import viewer


def view(args: Namespace) -> None:
    serve_forever(viewer(args.folder, args.host, args.port))


def host(args: Namespace) -> None:
    serve_forever(game_server(task_from(args), args.host, args.port))


def serve_forever(server: JsonServer, path: str = "") -> None:
    with server, suppress(KeyboardInterrupt):  # which is how a server is ended
        print(server.url + path, flush=True)
        server.serve_forever()
