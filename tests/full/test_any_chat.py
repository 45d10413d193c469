"""Any chat reaches any real template whole."""

import os
from pathlib import Path

import pytest

from tests.e2e.support.chats import every_order, faults
from tests.e2e.support.serving import Server
from tests.e2e.support.tool_models import write_tool_model

TEMPLATES = os.environ.get("ROPEWALK_TEST_TEMPLATES")
pytestmark = pytest.mark.skipif(not TEMPLATES, reason="ROPEWALK_TEST_TEMPLATES is not set")

NAMES = sorted(path.stem for path in Path(TEMPLATES).glob("*.jinja")) if TEMPLATES else [""]
# In transformers too, this one renders nothing without these.
VARIABLES = {"fireworks-ai-llama-3-firefunction-v2": {"functions": "[]", "datetime": "noon"}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tool_model(tmp_path_factory.mktemp("chat") / "m.gguf", "")


@pytest.mark.parametrize("name", NAMES)
def test_every_order_of_turns_is_answered_and_no_text_is_lost(name, model):
    with Server(model, "--chat-template", Path(TEMPLATES) / f"{name}.jinja") as server:
        found = faults(server, list(every_order(3, 200)), VARIABLES.get(name))
    assert not found, f"{len(found)} chats, such as {list(found.items())[:6]}"
