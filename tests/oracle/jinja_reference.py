"""Renders chat templates with transformers itself, at a fixed time."""

from datetime import datetime
from unittest import mock

from transformers.utils import chat_template_utils

# The middle of a month, so that the month and year are the same in every time zone.
NOW = datetime(2024, 7, 15, 12, 0, 0)


def render(source, messages, tools=None, **variables):
    """Returns the text, or None and the error."""
    with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: NOW)):
        try:
            template = chat_template_utils._compile_jinja_template(source)
            return template.render(
                messages=messages, tools=tools, documents=None, **variables
            ), None
        except Exception as error:
            return None, error
