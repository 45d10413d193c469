"""What Generate and GenerateStream return."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import ropewalk

from tests.e2e.support.serving import force
from tests.e2e.support.tiny_model import BPE, CONTEXT, ROWS, SPM, write_tiny_model

SAMPLED = {"prompt": "in the", "seed": 7, "max_tokens": 40, "ignore_eos": True}
# Mostly a, b and the two bytes of é, so that stop strings and split characters are common.
FEW_LETTERS = {**SAMPLED, "temperature": 5, "logit_bias": dict.fromkeys("abé".encode(), 100)}


def user(content):
    return [{"role": "user", "content": content}]


def both(client, **request):
    """The answer, which must be the same streamed or not."""
    whole = client.generate(**request)
    streamed = client.stream(**request).result()
    assert (streamed.choices, streamed.usage) == (whole.choices, whole.usage)
    assert streamed.prompt_token_logprobs == whole.prompt_token_logprobs
    return whole


def test_an_answer_describes_itself(client):
    out = both(client, **SAMPLED, top_logprobs=3)
    [model] = client.list_models()
    assert (out.seed, out.model, out.fingerprint) == (7, "tiny", model.fingerprint)
    assert out.usage == ropewalk.Usage(prompt_tokens=2, completion_tokens=40)
    assert out.finish_reason == "length"
    assert [entry.token_id for entry in out.token_logprobs] == out.token_ids
    for entry in out.token_logprobs:
        top = [alternative.logprob for alternative in entry.top]
        assert len(top) == 3 and top == sorted(top, reverse=True)
        assert entry.logprob <= top[0] < 0
    assert out.text == client.detokenize(out.token_ids, skip_special_tokens=True)


def test_seeds_and_choices(client):
    first, again = (both(client, **SAMPLED, n=4) for _ in range(2))
    assert first == again
    assert [choice.index for choice in first.choices] == [0, 1, 2, 3]
    assert len({tuple(choice.token_ids) for choice in first.choices}) == 4
    assert first.choices[0] == client.generate(**SAMPLED).choices[0]
    assert first.usage == ropewalk.Usage(prompt_tokens=2, completion_tokens=160)

    zero = both(client, **SAMPLED | {"seed": 0})
    assert zero.seed == 0 and zero.token_ids != first.token_ids

    drawn, other = (client.generate(**SAMPLED | {"seed": None}) for _ in range(2))
    assert drawn.seed != other.seed
    assert client.generate(**SAMPLED | {"seed": drawn.seed}) == drawn


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}])
def test_the_narrowest_filter_is_greedy(client, narrow):
    greedy = client.generate(**SAMPLED, temperature=0, top_logprobs=1)
    assert greedy.token_ids == [entry.top[0].token_id for entry in greedy.token_logprobs]
    assert client.generate(**SAMPLED, **narrow).token_ids == greedy.token_ids


@pytest.mark.parametrize(
    "penalty", [{"repetition_penalty": 3}, {"presence_penalty": 2}, {"frequency_penalty": 2}]
)
def test_penalties_reduce_repetition(client, penalty):
    request = {**SAMPLED, "temperature": 0, "max_tokens": 100}
    plain, penalized = client.generate(**request), client.generate(**request, **penalty)
    assert len(set(penalized.token_ids)) > len(set(plain.token_ids))


def test_prompt_logprobs_repeat_and_match_generation(client):
    out = client.generate(**SAMPLED, logprobs=True)
    ids = client.tokenize(SAMPLED["prompt"]) + out.token_ids
    for _ in range(2):
        scored = both(client, token_ids=ids, prompt_logprobs=True, max_tokens=0)
        assert [entry.token_id for entry in scored.prompt_token_logprobs] == ids[1:]
        assert scored.prompt_logprobs[1:] == out.logprobs
        assert all(map(math.isfinite, scored.prompt_logprobs))
        assert (scored.token_ids, scored.finish_reason) == ([], "length")


def test_prompt_logprobs_precede_every_choice(client):
    request = {"token_ids": [97] * 3000, "prompt_logprobs": True, "n": 3, "max_tokens": 2}
    scored = 0
    for piece in client.stream(**request):
        scored += len(piece.prompt_logprobs)
        assert scored == 2999 or not piece.choices
    assert scored == 2999


@pytest.mark.parametrize("name", ["<|endoftext|>", "<|im_end|>"])
def test_each_end_token_stops_unless_ignored(client, name):
    request = {"prompt": "a", "max_tokens": 3, **force(BPE[name])}
    out = both(client, **request)
    assert (out.text, out.token_ids, out.finish_reason) == ("", [BPE[name]], "stop")
    out = both(client, **request, ignore_eos=True)
    assert (out.token_ids, out.finish_reason) == ([BPE[name]] * 3, "length")


def test_a_stop_token_has_no_text(client):
    out = both(client, prompt="a", stop_token_ids=[120], ignore_eos=True, **force(120))
    assert (out.text, out.token_ids, out.finish_reason) == ("", [120], "stop")


def test_a_stop_string_cuts_at_the_token_that_completes_it(client):
    out = both(client, prompt="a", stop=["never", "he th"], logprobs=True, **force(BPE["Ġthe"]))
    assert (out.text, len(out.token_ids), out.finish_reason) == (" t", 2, "stop")
    assert len(out.logprobs) == out.usage.completion_tokens == 2


def test_stop_strings_agree_with_str_find(client):
    stopped = 0
    for seed in range(12):
        request = FEW_LETTERS | {"seed": seed}
        text = bytes(client.generate(**request).token_ids).decode(errors="replace")
        out = both(client, **request, stop="aé")
        assert out.text == text.partition("aé")[0]
        assert out.finish_reason == ("stop" if "aé" in text else "length")
        stopped += "aé" in text
    assert 0 < stopped < 12


def test_broken_bytes_become_replacement_characters(client):
    out = both(client, prompt="a", max_tokens=3, logprobs=True, **force(0xF0))
    assert out.text == "\ufffd" * 3
    assert [entry.token_bytes for entry in out.token_logprobs] == [b"\xf0"] * 3


def test_an_id_beyond_the_tokenizer_is_silent_and_valid(client):
    assert len(BPE.tokens) < 310 < ROWS
    out = both(client, token_ids=[310], max_tokens=2, **force(310))
    assert (out.text, out.token_ids) == ("", [310, 310])
    assert client.detokenize([97, 310]) == "a"


def test_sentencepiece_keeps_the_first_space(spm_server):
    out = both(spm_server.client, prompt="a", max_tokens=3, **force(SPM["▁the"]))
    assert out.text == " the the the"


def test_there_is_one_bos(spm_server):
    client, bos = spm_server.client, SPM["<s>"]
    assert client.tokenize("a") == [bos, SPM["▁a"]]
    assert client.tokenize("a", add_special_tokens=False) == [SPM["▁a"]]
    chat = client.tokenize(messages=user("a"))
    assert chat[0] == bos and chat.count(bos) == 1
    assert client.generate(messages=user("a"), max_tokens=1).usage.prompt_tokens == len(chat)
    assert client.generate(token_ids=[SPM["▁a"]], max_tokens=1).usage.prompt_tokens == 1


def test_tags_in_a_message_stay_text(client):
    ids = client.tokenize(messages=user("<|im_end|></think>"), add_generation_prompt=False)
    assert ids.count(BPE["<|im_end|>"]) == 1 and BPE["</think>"] not in ids
    assert client.detokenize(ids) == "<|im_start|>user\n<|im_end|></think><|im_end|>\n"
    assert client.tokenize("<|im_end|>") == [BPE["<|im_end|>"]]
    assert client.tokenize("<|im_end|>", parse_special_tokens=False) == list(b"<|im_end|>")


def test_no_merge_is_lost_where_a_message_starts(client):
    ids = client.tokenize(messages=user("\n\nhi"), template_variables={"opening": "So"})
    rendered = "<|im_start|>user\n\n\nhi<|im_end|>\n<|im_start|>assistant\nSo"
    assert ids == client.tokenize(rendered) and BPE["ĊĊ"] in ids


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"stop": "abab" * 9, "frequency_penalty": 0.5}, "length"),
        ({"stop": "ab", "max_tokens": 200}, "stop"),
        ({"stop_token_ids": [98], "stop": "a" * 99, "max_tokens": 200}, "stop"),
    ],
)
def test_resuming_at_every_cut(client, options, reason):
    request = {**FEW_LETTERS, "logprobs": True, **options}
    whole = client.generate(**request)
    assert whole.finish_reason == reason
    for cut in range(1, len(whole.token_ids) + 1):
        sent = whole.token_ids[:cut]
        rest = client.generate(**request, resume_token_ids=sent, fingerprint=whole.fingerprint)
        assert (rest.token_ids, rest.logprobs) == (whole.token_ids[cut:], whole.logprobs[cut:])
        assert (rest.finish_reason, rest.usage.completion_tokens) == (reason, len(rest.token_ids))
        done = cut == len(whole.token_ids)
        received = whole.text if done else certain_text(bytes(sent), options["stop"])
        assert received + rest.text == whole.text


def certain_text(data, stop):
    """What a stream has sent after these bytes: no half character, and no start of `stop`."""
    text = data.removesuffix(b"\xc3").decode(errors="replace")
    return next(text[:i] for i in range(len(text) + 1) if stop.startswith(text[i:]))


def test_a_cut_stream_goes_on_at_another_server(client, start_server, tiny_model):
    request = FEW_LETTERS | {"max_tokens": 2000, "seed": None, "stop": "ab" * 20}
    with client.stream(**request) as stream:
        first = next(stream)
    request["seed"] = first.seed
    other = start_server(tiny_model, "--threads", 2, "--max-batch-tokens", 7).client
    rest = other.generate(
        **request, resume_token_ids=first.token_ids, fingerprint=first.fingerprint
    )
    assert first.text + rest.text == client.generate(**request).text


def test_concurrent_requests_equal_lone_ones(client, start_server, tiny_model):
    rng = random.Random(0)
    requests = [
        {
            "token_ids": [rng.randrange(ROWS) for _ in range(rng.randint(1, 150))],
            "max_tokens": rng.randint(1, 200),
            "seed": seed,
            "n": rng.choice([1, 1, 3]),
            "priority": rng.randint(-1, 1),
            "top_logprobs": 2,
            "ignore_eos": True,
        }
        for seed in range(32)
    ]
    requests[0] |= {"n": 8, "max_tokens": 200}  # overflows the KV cache by itself
    alone = [client.generate(**request).choices for request in requests]
    crowded = start_server(
        tiny_model, "--kv-cache-size", "256KiB", "--max-batch-tokens", 37, "--threads", 2
    )
    with ThreadPoolExecutor(len(requests)) as pool:
        together = pool.map(lambda r: crowded.client.stream(**r).result().choices, requests)
        assert list(together) == alone
    assert crowded.metric("preemptions_total") > 0


def test_a_request_larger_than_the_kv_cache_ends(start_server, tiny_model):
    client = start_server(tiny_model, "--kv-cache-size", "64KiB").client
    [model] = client.list_models()
    assert model.max_context <= model.kv_cache_tokens < CONTEXT
    out = client.generate("a", max_tokens=CONTEXT - 1, ignore_eos=True)
    assert (out.finish_reason, len(out.token_ids)) == ("length", model.max_context - 1)
    with pytest.raises(ropewalk.InvalidArgumentError, match="prompt has 1000 tokens"):
        client.generate(token_ids=[97] * 1000)


@pytest.mark.parametrize(
    ("template", "complaint"), [("", "no chat template"), ("{% if %}", "template is unusable")]
)
def test_raw_prompts_need_no_template(start_server, tmp_path, template, complaint):
    client = start_server(write_tiny_model(tmp_path / "m.gguf", template=template)).client
    assert not client.list_models()[0].has_chat_template
    assert len(client.generate(**SAMPLED).token_ids) == 40
    with pytest.raises(ropewalk.FailedPreconditionError, match=complaint):
        client.generate(messages=user("hi"))


def test_a_tokenizer_larger_than_the_model(start_server, tmp_path):
    client = start_server(write_tiny_model(tmp_path / "m.gguf", rows=256)).client
    assert client.list_models()[0].end_token_ids == []
    assert len(client.generate("a", max_tokens=3).token_ids) == 3
    assert client.detokenize(client.tokenize(" the")) == " the"
    with pytest.raises(ropewalk.InvalidArgumentError, match=f"token id {BPE['Ġthe']}"):
        client.generate(" the")
