"""Fills the templates. The HTML page escapes every value; a Markdown template has to say `| text`."""

import base64
from typing import Any

import jinja2

from harness.output.report.text import fenced, in_markdown, printable


def _data_address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.output.report"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": in_markdown, "fenced": fenced, "data_address": _data_address}
    return printable(environment.get_template(template).render(**values))
