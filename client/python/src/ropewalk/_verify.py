"""The call that checks an answer."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from . import _requests, _wire
from ._connection import Connection
from ._requests import GenerateOptions
from ._results import Generation

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass
class Verdict:
    """It is true if the answer is verified. Otherwise the last four say where it first differs."""

    verified: bool
    tokens: int
    fingerprint: str
    difference: str = ""
    choice: int = 0
    token_index: int | None = None
    expected_token_id: int | None = None

    def __bool__(self) -> bool:
        return self.verified


def _as_mapping(answer: Generation) -> dict[str, Any]:
    choices = [
        {
            "index": choice.index,
            "text": choice.text,
            "reasoning": choice.reasoning,
            "token_ids": choice.token_ids,
            "logprobs": choice.logprobs,
            "tool_calls": [asdict(call) for call in choice.tool_calls],
            "finish_reason": choice.finish_reason,
        }
        for choice in answer.choices
    ]
    return {"choices": choices, "seed": answer.seed, "fingerprint": answer.fingerprint}


class VerifyCalls(Connection):
    def verify(
        self,
        answer: Generation | Mapping[str, Any],
        prompt: str | None = None,
        *,
        openai_request: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Verdict:
        """Checks that `answer` is what `generate` gives for the other arguments.

        For an answer of OpenAI's API, give the bodies of both; only `model` may go with them.
        """
        if openai_request is None:
            question = {"request": _requests.generate_request(prompt, options)}
        elif prompt is not None or options.keys() - {"model"}:
            raise TypeError("openai_request takes the place of the prompt and the options")
        else:
            question = {"openai_request_json": json.dumps(dict(openai_request))}
        claim = _as_mapping(answer) if isinstance(answer, Generation) else dict(answer)
        request = _wire.message(
            "VerifyRequest", answer_json=json.dumps(claim), model=options.get("model"), **question
        )
        reply = self._call("GenerationService", "Verify", request, timeout)
        place = ["token_index", "expected_token_id"]
        return Verdict(
            reply.verified,
            reply.tokens,
            reply.fingerprint,
            reply.difference,
            reply.choice,
            **{name: getattr(reply, name) for name in place if reply.HasField(name)},
        )
