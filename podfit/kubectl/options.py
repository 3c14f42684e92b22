"""kubectl's flags. Help and completion import this, so it imports nothing heavy."""

import argparse
import re
from collections.abc import Sequence

from podfit.cli import COMMANDS

DATA_FORMATS = ("json", "yaml")


def cluster_parser(
    command: str, details: str, formats: Sequence[str] = DATA_FORMATS
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"podfit {command}", description=f"{COMMANDS[command].summary}. {details}", allow_abbrev=False
    )
    add = parser.add_argument
    add("--kubeconfig", default="", metavar="FILE", help="default: $KUBECONFIG, else ~/.kube/config")
    add("--context", default="", help="the kubeconfig's context to use")
    add("-n", "--namespace", type=_namespace, default="", help="default: the context's namespace")
    add("-o", "--output", choices=formats, help="print data in this format")
    parser.set_defaults(all_namespaces=False, selector="")
    return parser


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="only these VPAs; KIND/NAME selects those of a workload")
    add("-A", "--all-namespaces", action="store_true", help="look in every namespace")
    add("-l", "--selector", default="", help="only VPAs with these labels, such as team=shop,tier!=db")


def add_install_namespace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--podfit-namespace",
        type=_namespace,
        default="",
        metavar="NAMESPACE",
        help="where podfit runs (default: look for it)",
    )


def _namespace(text: str) -> str:
    """The API server answers some other names with a 404, which reads as a missing CRD."""
    if not re.fullmatch("[a-z0-9-]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a namespace")
    return text
