"""Makes a cut stream and the one that continues it read as one."""

from __future__ import annotations

from typing import Any


class Resumption:
    """Follows a stream's messages, to be able to ask any replica for the rest."""

    def __init__(self, request: Any) -> None:
        self.complete = False
        self.started = False
        self._request = request
        self._header: Any = None
        self._tokens: dict[int, list[int]] = {}
        self._finished: set[int] = set()
        self._prompt_scores = 0
        self._scores_to_skip = 0
        self._resumed_tokens = 0

    @property
    def possible(self) -> bool:
        return not self.started or self._header is not None

    def next_request(self) -> Any:
        if self._header is None:
            return self._request
        request = type(self._request)()
        request.CopyFrom(self._request)
        request.sampling.seed, request.fingerprint = self._header
        if request.n > 1 or request.resume_choices:
            while len(request.resume_choices) < request.n:
                request.resume_choices.add()
            for index, tokens in self._tokens.items():
                request.resume_choices[index].ids.extend(tokens)
        else:
            request.resume_token_ids.extend(self._tokens.get(0, []))
        if self._tokens:  # the prompt's scores all come before the first token
            request.prompt_logprobs = False
        self._scores_to_skip = self._prompt_scores
        self._resumed_tokens = sum(map(len, self._tokens.values()))
        return request

    def take(self, message: Any) -> bool:
        """Removes from `message` what the reader has seen, and says if anything is left."""
        first, self.started = not self.started, True
        if not first:
            del message.warnings[:]
        if message.HasField("seed"):
            self._header = (message.seed, message.fingerprint)
        if skipped := min(self._scores_to_skip, len(message.prompt_logprobs)):
            del message.prompt_logprobs[:skipped]
            self._scores_to_skip -= skipped
        self._prompt_scores += len(message.prompt_logprobs)
        for place in reversed(range(len(message.choices))):
            if message.choices[place].index in self._finished:
                del message.choices[place]
        for choice in message.choices:
            self._tokens.setdefault(choice.index, []).extend(choice.token_ids)
            if choice.finish_reason:
                self._finished.add(choice.index)
        if message.HasField("usage"):
            message.usage.completion_tokens += self._resumed_tokens
            self.complete = True
        return bool(first or self.complete or message.choices or message.prompt_logprobs)
