"""The values of the flags of `podfit backtest`, and which of them go together."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    file: Path | None
    prometheus: str
    namespace: str
    period: int
    step: int
    algorithm: str | None
    resize_budget: int
    output: str
    requests_out: Path | None
    html: Path | None
    plots: int

    def problem(self) -> str | None:
        if bool(self.file) == bool(self.prometheus):
            return "give either FILE or --prometheus URL"
        if self.prometheus and not self.namespace:
            return "--prometheus needs --namespace"
        if self.file and self.namespace:
            return "--namespace goes with --prometheus, not with FILE"
        if self.requests_out and not self.algorithm:
            return "--requests-out needs --algorithm=classic or --algorithm=adaptive"
        paths = [os.path.realpath(path) for path in (self.file, self.requests_out, self.html) if path]
        if len(set(paths)) < len(paths):
            return "FILE, --requests-out and --html must be different files"
        for path in filter(None, (self.requests_out, self.html)):
            if not path.parent.is_dir():
                return f"cannot write {path}: there is no folder {path.parent}"
        return None
