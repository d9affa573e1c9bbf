"""Logs as one JSON object a line, on standard error. A record's `extra` becomes keys of its own."""

import logging
from typing import Any

from pythonjsonlogger.json import JsonFormatter


class _Formatter(JsonFormatter):
    def add_fields(self, line: dict[str, Any], record: logging.LogRecord, message: dict[str, Any]) -> None:
        super().add_fields(line, record, message)
        line["level"] = record.levelname.lower()


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(timestamp="time", rename_fields={"exc_info": "exception"}))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("gridhelm").setLevel(logging.INFO)
    logging.captureWarnings(True)
