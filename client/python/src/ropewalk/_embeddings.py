"""Embeddings and reranking."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import grpc
import numpy as np
from numpy.typing import NDArray

from . import _wire
from ._connection import Connection
from ._errors import InvalidArgumentError
from ._retries import is_transient, unexpired

_POOLINGS = ("mean", "first", "last", "max")


@dataclass(frozen=True, eq=False)
class Embeddings:
    vectors: NDArray[np.float32]  # a row for each input, or one vector for a single string
    prompt_tokens: int
    model: str
    fingerprint: str


@dataclass(frozen=True)
class RankedDocument:
    index: int  # its place in the request
    score: float
    text: str


@dataclass(frozen=True)
class Ranking:
    results: list[RankedDocument]  # best first
    prompt_tokens: int
    model: str
    fingerprint: str


def _vector(embedding: Any) -> NDArray[np.float32]:
    # The message ends with its floats, and reading those one by one is many times slower.
    packed = embedding.SerializeToString()
    return np.frombuffer(packed, "<f4", offset=len(packed) - 4 * len(embedding.values))


class EmbeddingCalls(Connection):
    def embed(
        self,
        texts: str | Iterable[str] | None = None,
        *,
        token_ids: Iterable[Iterable[int]] | None = None,
        model: str | None = None,
        pooling: Literal["mean", "first", "last", "max"] | None = None,
        normalize: bool | None = None,
        dimensions: int | None = None,
        truncate: bool = False,
        timeout: float | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Embeddings:
        """Returns a vector for each text, or for each list of token ids.

        Pooling and normalizing default to what the model's files say. An input that is too long is
        an error unless `truncate` is set.
        """
        if (texts is None) == (token_ids is None):
            raise TypeError("give either texts or token_ids")
        if pooling is not None and pooling not in _POOLINGS:
            raise InvalidArgumentError(f"pooling is {pooling!r}, but must be one of {_POOLINGS}")
        request = _wire.message(
            "EmbedRequest",
            model=model,
            texts=[texts] if isinstance(texts, str) else texts,
            tokens=None if token_ids is None else [{"ids": list(ids)} for ids in token_ids],
            pooling=None if pooling is None else f"POOLING_{pooling.upper()}",
            normalize=normalize,
            dimensions=dimensions,
            truncate=truncate,
        )
        replies = self._embed(request, timeout, metadata)
        vectors = np.stack([_vector(one) for reply in replies for one in reply.embeddings])
        first = replies[0]
        return Embeddings(
            vectors[0] if isinstance(texts, str) else vectors,
            first.prompt_tokens,
            first.model,
            first.fingerprint,
        )

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        model: str | None = None,
        top_n: int | None = None,
        truncate: bool = False,
        timeout: float | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Ranking:
        """Scores each document against the query, with a cross-encoder."""
        if isinstance(documents, str):
            raise TypeError("documents must be a list of strings, not one string")
        texts = list(documents)
        request = _wire.message(
            "RerankRequest",
            model=model,
            query=query,
            documents=texts,
            top_n=top_n,
            truncate=truncate,
        )
        reply = self._call("GenerationService", "Rerank", request, timeout, metadata=metadata)
        results = [RankedDocument(one.index, one.score, texts[one.index]) for one in reply.results]
        return Ranking(results, reply.prompt_tokens, reply.model, reply.fingerprint)

    def _embed(
        self, request: Any, timeout: float | None, metadata: Mapping[str, str] | None
    ) -> list[Any]:
        attempts, headers = self._attempts(timeout), self._metadata_with(metadata)
        while True:
            call = self._method(attempts.replica, "GenerationService", "Embed")
            try:
                return list(call(request, timeout=unexpired(attempts.time_left), metadata=headers))
            except grpc.RpcError as failure:
                error = self._error(failure)
            if not (is_transient(error) and attempts.wait_for_next(error, self._closed)):
                raise error
