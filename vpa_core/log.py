"""Structured logging: a fixed message plus fields, as text or JSON."""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from types import TracebackType

from vpa_core.terminal import harmless

_OUR_PACKAGES = ("admission", "podfit", "recommender", "updater", "vpa_core")
_BARE_VALUE = re.compile(r"[\w./:@+,-]+")


class Logger:
    def __init__(self, name: str) -> None:
        self._logger = logging.getLogger(name)

    def debug(self, message: str, /, **fields: object) -> None:
        self._logger.debug(message, extra={"fields": fields})

    def info(self, message: str, /, **fields: object) -> None:
        self._logger.info(message, extra={"fields": fields})

    def warning(self, message: str, /, **fields: object) -> None:
        self._logger.warning(message, extra={"fields": fields})

    def error(self, message: str, /, **fields: object) -> None:
        self._logger.error(message, extra={"fields": fields})

    def bug(self, message: str, error: Exception, /, **fields: object) -> None:
        self._logger.error(message, exc_info=error, extra={"fields": fields})

    def surviving(self, message: str, /, **fields: object) -> "_Survival":
        """Guards the work on one object: a bug that it triggers is logged, and the rest carry on."""
        return _Survival(self, message, fields)


class _Survival:
    def __init__(self, logger: Logger, message: str, fields: dict[str, object]) -> None:
        self._logger, self._message, self._fields = logger, message, fields

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if isinstance(error, Exception):
            self._logger.bug(self._message, error, **self._fields)
        return isinstance(error, Exception)


def get_logger(name: str) -> Logger:
    return Logger(name)


class LineFormatter(logging.Formatter):
    """One line a record, whatever the fields contain."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        moment = moment.replace("+00:00", "Z")
        fields = {
            name: value if isinstance(value, int | float) else str(value)
            for name, value in getattr(record, "fields", {}).items()
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            head = {"time": moment, "level": record.levelname.lower(), "logger": record.name}
            return json.dumps({**fields, **head, "message": record.getMessage()})
        pairs = (f"{name}={_quoted(str(value))}" for name, value in fields.items())
        return " ".join((moment, f"{record.levelname:<7}", *harmless(record.getMessage()).split(), *pairs))


def _quoted(value: str) -> str:
    return value if _BARE_VALUE.fullmatch(value) else json.dumps(value)


def configure_logging(level: int, *, as_json: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(LineFormatter(as_json=as_json))
    # Libraries stay at WARNING at every verbosity: their debug output holds bodies and tokens.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in _OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
