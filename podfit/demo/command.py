"""The command line of `podfit demo`."""

import argparse
from collections.abc import Sequence

from podfit.sandbox import DEFAULT_VERSION


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="podfit demo",
        description="Watch podfit boost, learn, resize and fall back, on a real Kubernetes control plane "
        "with simulated nodes. It needs no cluster, Docker or root, and takes about a minute.",
    )
    parser.add_argument(
        "--keep", action="store_true", help="print the kubeconfig at the end, and stay up until Ctrl-C"
    )
    parser.add_argument(
        "--kubernetes-version", default=DEFAULT_VERSION, metavar="VERSION", help="default: %(default)s"
    )
    options = parser.parse_args(arguments)

    from rich.console import Console

    from podfit.demo.show import run_demo

    return run_demo(Console(highlight=False), options.kubernetes_version, keep=options.keep)
