"""The official HTTP clients, each aimed at a test's server, and a tiny model that has tools."""

import json

import anthropic
import jinja2
import openai

from tests.e2e.support.serving import PATIENCE

MODEL = "agent"

# Tools, calls and reasoning in Qwen's format. It thinks only when asked to.
AGENT_TEMPLATE = (
    "{% if tools %}<|im_start|>system\n"
    "{% for tool in tools %}{{ tool | tojson }}\n{% endfor %}<|im_end|>\n{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }} {{ message.tool_call_id }}\n"
    "{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}"
    "{{ message.content }}"
    "{% for call in message.tool_calls or [] %}<tool_call>"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "</tool_call>{% endfor %}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n{% if enable_thinking %}<think>{% endif %}"
)

# Its keys are out of alphabetical order, and few values fit it.
SCHEMA = {
    "type": "object",
    "properties": {"unit": {"enum": ["é<b>", "knots"]}, "exact": {"type": "boolean"}},
    "required": ["unit", "exact"],
    "additionalProperties": False,
}
FUNCTION = {"name": "wind", "description": "Measures the wind", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}
QUESTION = [{"role": "user", "content": "How windy is it?"}]


def fits_schema(value, *, any_order=False):
    return (
        (sorted(value, reverse=True) if any_order else list(value)) == ["unit", "exact"]
        and value["unit"] in SCHEMA["properties"]["unit"]["enum"]
        and isinstance(value["exact"], bool)
    )


# One conversation as the template should see it, whichever API brings it.
HISTORY = [
    {"role": "system", "content": "Be brief.\nBe kind."},
    *QUESTION,
    {
        "role": "assistant",
        "content": "Let me see.",
        "reasoning_content": "A tool knows.",
        "tool_calls": [{"function": {"name": "wind", "arguments": {"unit": "knots", "a": 1.5}}}],
    },
    {"role": "tool", "content": "12", "tool_call_id": "call_1"},
    {"role": "user", "content": "And now?"},
]
HISTORY_ARGUMENTS = HISTORY[2]["tool_calls"][0]["function"]["arguments"]


def continue_history(server):
    """The likeliest token after HISTORY as Jinja2 renders it."""
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    prompt = environment.from_string(AGENT_TEMPLATE).render(messages=HISTORY, tools=[TOOL])
    return server.client.generate(prompt, max_tokens=1, temperature=0, logprobs=True)


def _options(**changes):
    return {
        "api_key": "unused",
        "max_retries": 0,
        "timeout": PATIENCE,
        # Checks every answer against the package's own types.
        "_strict_response_validation": True,
        **changes,
    }


def openai_client(server, *, scheme="http", verify=True, **changes):
    return openai.OpenAI(
        base_url=f"{scheme}://{server.http_address}/v1",
        http_client=openai.DefaultHttpxClient(trust_env=False, verify=verify),
        **_options(**changes),
    )


def anthropic_client(server, **changes):
    return anthropic.Anthropic(
        base_url=f"http://{server.http_address}",
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        **_options(**changes),
    )


def post(server, path, body, **options):
    """Returns the response, with its parsed body in `json`."""
    data = body if isinstance(body, bytes) else json.dumps(body)
    response = server.http(path, "POST", body=data, **options)
    response.json = json.loads(response.text)
    return response


def raw_post(path, body, headers=""):
    data = json.dumps(body)
    return f"POST {path} HTTP/1.1\r\n{headers}Content-Length: {len(data)}\r\n\r\n{data}".encode()
