"""A streamed answer."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import grpc

from ._errors import from_rpc_error
from ._results import Choice, Generation, read_generation


class Stream:
    """Yields the pieces of an answer. Closing or dropping it cancels the request.

    One thread at a time may iterate; any thread may call `close`.
    """

    def __init__(self, call: Any, address: str, owner: object) -> None:
        self._call = call
        self._address = address
        self._owner = owner  # a dropped client would take its channel with it
        self._closed = False
        self._total = Generation()
        self._choices: dict[int, Choice] = {}
        self._texts: dict[int, list[str]] = {}

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Generation:
        if self._closed:
            raise StopIteration
        try:
            message = next(self._call)
        except grpc.RpcError as error:
            if self._closed:
                raise StopIteration from None
            raise from_rpc_error(error, self._address) from None
        piece = read_generation(message)
        if message.HasField("seed"):
            self._total.seed = piece.seed
        self._add(piece)
        total = self._total
        return replace(piece, seed=total.seed, fingerprint=total.fingerprint, model=total.model)

    def _add(self, piece: Generation) -> None:
        total = self._total
        total.fingerprint = piece.fingerprint or total.fingerprint
        total.model = piece.model or total.model
        total.usage = piece.usage
        total.prompt_token_logprobs += piece.prompt_token_logprobs
        for new in piece.choices:
            choice = self._choices.setdefault(new.index, Choice(new.index))
            self._texts.setdefault(new.index, []).append(new.text)
            choice.token_ids += new.token_ids
            choice.token_logprobs += new.token_logprobs
            choice.finish_reason = new.finish_reason or choice.finish_reason

    @property
    def received(self) -> Generation:
        """The pieces so far, added up. After an error, it has what a resumed request needs."""
        choices = [
            replace(
                choice,
                text="".join(self._texts[index]),
                token_ids=list(choice.token_ids),
                token_logprobs=list(choice.token_logprobs),
            )
            for index, choice in sorted(self._choices.items())
        ]
        prompt = list(self._total.prompt_token_logprobs)
        return replace(self._total, choices=choices, prompt_token_logprobs=prompt)

    def result(self) -> Generation:
        """Reads to the end, and returns the whole answer."""
        for _ in self:
            pass
        return self.received

    def close(self) -> None:
        """Cancels the request, if it is still running, and ends the iteration."""
        self._closed = True
        self._call.cancel()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()
