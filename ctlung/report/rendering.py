"""Fill the page templates. Whatever goes into them is escaped, so users' text stays text."""

import base64
import math
from functools import cache

import jinja2

from ctlung import __version__


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ctlung.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["nan"] = math.isnan
    environment.filters["css_text"] = _css_text
    return environment


def _css_text(text: str) -> str:
    """Text for a string in a style sheet, where HTML's escapes mean nothing."""
    return "".join(each if each.isalnum() else f"\\{ord(each):06x}" for each in text)


def render(template: str, **values: object) -> str:
    """The HTML of the page ``templates/<template>``."""
    return _templates().get_template(template).render(version=__version__, **values)


def data_url(content: bytes, media_type: str) -> str:
    """A URL that holds the content itself, so that a page needs no other file."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
