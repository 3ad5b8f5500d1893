"""The commands and JSON fields of a release, in a form that can be stored."""

import argparse


def commands(parser):
    """For `COMMAND FLAG`, the values that the flag takes and its default."""
    (subparsers,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"{command} {name}": {
            "values": str(action.nargs),
            "choices": list(action.choices or ()),
            "default": action.default if isinstance(action.default, str | int | float) else None,
        }
        for command, subparser in subparsers.choices.items()
        for action in subparser._actions
        for name in action.option_strings or [action.metavar or action.dest]
    }


def leaves(document, path=()):
    """Every value in a JSON document, by its path."""
    if isinstance(document, dict | list) and document:
        items = document.items() if isinstance(document, dict) else enumerate(document)
        return {k: v for key, item in items for k, v in leaves(item, (*path, key)).items()}
    return {path: document}


def fields(document):
    """The paths of its fields, without the positions in lists."""
    names = ([key for key in path if isinstance(key, str)] for path in leaves(document))
    return {tuple(path[:end]) for path in names for end in range(1, len(path) + 1)}
