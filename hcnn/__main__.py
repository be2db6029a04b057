"""`python -m hcnn demo [IDX_FOLDER]` and `python -m hcnn info`."""

import argparse
from pathlib import Path

from hcnn import _demo, runtime_info

__all__: list[str] = []


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m hcnn", description="Convolutional networks on Boolean hypercubes."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the instruction set and the threads in use")
    demo = commands.add_parser("demo", help="train, test, save and reload a classifier")
    demo.add_argument(
        "folder",
        nargs="?",
        type=Path,
        metavar="IDX_FOLDER",
        help="a folder with four IDX files named like MNIST's (default: generated Boolean functions)",
    )
    arguments = parser.parse_args()
    if arguments.command == "info":
        print(runtime_info())
        return
    try:
        _demo.run(_demo.boolean_functions() if arguments.folder is None else _demo.images(arguments.folder))
    except (OSError, ValueError, MemoryError) as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "interrupted\n")


if __name__ == "__main__":
    _main()
