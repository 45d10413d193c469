"""What real models' files hold beside their weights is honoured, or refused by name."""

import math

import numpy as np
import pytest
import ropewalk
from tokenizers import AddedToken, Tokenizer

from tests.e2e.support.model_files import fail, succeed
from tests.e2e.support.seeded_folder import (
    fingerprint,
    scores,
    seeded_tensors,
    with_keys,
    write_files,
    write_seeded_folder,
)
from tests.e2e.support.serving import ANY_GPU, force, refusal
from tests.e2e.support.tiny_bert import write_tiny_bert
from tests.e2e.support.tiny_model import ROWS, SPM
from tests.oracle.seeded_models import CASES

ALLOWED = {7, 40, 99}
SUPPRESSED = sorted(set(range(101)) - ALLOWED)
SAMPLINGS = [
    force(3),
    {"temperature": 1e30},
    {"temperature": 0.1, "top_k": 50, "repetition_penalty": 2},
    {"temperature": 5, "top_p": 0.99, "min_p": 1e-6},
]


def converted(folder):
    succeed("quantize", folder, folder / "model.gguf", "--type", "f32")
    return folder / "model.gguf"


@pytest.mark.parametrize(
    ("rules", "form"),
    [
        ({"suppress_tokens": [*SUPPRESSED, 5000]}, lambda folder: folder),
        ({"suppress_tokens": SUPPRESSED}, converted),
        ({"bad_words_ids": [[token] for token in SUPPRESSED]}, lambda folder: folder),
    ],
)
def test_suppressed_tokens_are_never_generated(start_server, tmp_path, rules, form):
    plain = start_server(write_seeded_folder(tmp_path / "plain", "llama2"))
    folder = write_seeded_folder(tmp_path, "llama2", files={"generation_config.json": rules})
    server = start_server(form(folder), "--prompt-lookup", "on")
    for options in SAMPLINGS:
        answer = server.client.generate("abcabc", max_tokens=60, seed=1, **options)
        assert len(answer.token_ids) == 60 and set(answer.token_ids) <= ALLOWED
    assert scores(server) == scores(plain)
    assert fingerprint(server) != fingerprint(plain)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_gguf_file_suppresses_tokens_on_each_device(start_server, tiny_model, tmp_path, device):
    keys = {"tokenizer.ggml.suppress_tokens": sorted(set(range(ROWS)) - ALLOWED)}
    path = with_keys(tiny_model, tmp_path / "m.gguf", keys)
    client = start_server(path, "--device", device, env=ANY_GPU).client
    for options in SAMPLINGS:
        assert set(client.generate("a", max_tokens=4, seed=1, **options).token_ids) <= ALLOWED


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("begin_suppress_tokens", [3]),
        ("bad_words_ids", [[3, 4]]),
        ("forced_bos_token_id", 0),
        ("no_repeat_ngram_size", 3),
        ("num_beams", 4),
        ("sequence_bias", [[[3], 2.0]]),
        ("suppress_tokens", ["<image>"]),
        ("suppress_tokens", list(range(16385))),
        ("typical_p", 0.9),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused_by_name(tmp_path, name, value):
    files = {"generation_config.json": {name: value}}
    assert name in refusal(write_seeded_folder(tmp_path / "new", "llama2", files=files))
    assert name in refusal(write_seeded_folder(tmp_path / "old", "llama2", **{name: value}))


def test_rules_that_are_turned_off_are_harmless(start_server, tmp_path):
    rules = {"num_beams": 1, "typical_p": 1.0, "min_length": 0, "bad_words_ids": None}
    rules |= {"begin_suppress_tokens": [], "max_length": 20}
    start_server(write_seeded_folder(tmp_path, "llama2", files={"generation_config.json": rules}))


def test_phi_3_s_special_tokens_take_the_blanks_after_them(start_server, tiny_spm_model, tmp_path):
    path = with_keys(tiny_spm_model, tmp_path / "m.gguf", {"general.name": "Phi-3-mini"})
    tokenize = start_server(path).client.tokenize
    assert tokenize("<|im_start|>\n the<|im_end|>\n") == tokenize("<|im_start|>the<|im_end|>")
    assert SPM["<0x0A>"] in tokenize("<s>\nthe")


def test_quantize_keeps_which_tokens_take_blanks(start_server, tmp_path):
    folder = write_seeded_folder(tmp_path, "llama2")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens([AddedToken("<", rstrip=True), AddedToken(">", lstrip=True)])
    tokenizer.save(str(folder / "tokenizer.json"))
    text = "a< \n b\t>c"
    assert start_server(converted(folder)).client.tokenize(text) == tokenizer.encode(text).ids


def test_tokenizer_config_json_overrides_bert_s_normalizer(start_server, tmp_path):
    settings = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    folder = write_tiny_bert(tmp_path, files={"tokenizer_config.json": settings})
    for model in folder, converted(folder):
        assert start_server(model).client.tokenize("A é a") == [2, 1, 1, 5, 3]
    write_files(folder, {"tokenizer_config.json": {"split_special_tokens": True}})
    assert "split_special_tokens: true is not supported" in refusal(folder)


def test_yarn_s_attn_factor_multiplies_the_usual_magnitude_in_both_forms(start_server, tmp_path):
    def with_yarn(name, **settings):
        scaling = CASES["yarn"]["config"]["rope_scaling"] | settings
        return write_seeded_folder(tmp_path / name, "yarn", rope_scaling=scaling)

    cancels = 1 / (1 + 0.1 * math.log(4))
    folder = with_yarn("given", attn_factor=cancels)
    key = "{arch}.rope.scaling.yarn_attn_factor"  # where llama.cpp's converter puts it
    theirs = with_keys(converted(with_yarn("usual")), tmp_path / "m.gguf", {key: cancels})
    expected = scores(start_server(with_yarn("one", attention_factor=1.0)))
    for model in folder, converted(folder), theirs:
        np.testing.assert_allclose(scores(start_server(model)), expected, atol=1e-3)
    assert "extrapolation_factor" in refusal(with_yarn("other", extrapolation_factor=0.5))


def test_an_adapter_is_refused(tmp_path):
    lora = {"base_model.model.lm_head.lora_A.weight": np.ones((1, 64), np.float32)}
    files = {"adapter_config.json": {"peft_type": "LORA"}, "adapter_model.safetensors": lora}
    for folder in [
        write_seeded_folder(tmp_path / "decoder", "llama2", files=files),
        write_files(write_tiny_bert(tmp_path / "encoder"), files),
        write_files(tmp_path / "alone", files),
    ]:
        assert "adapter_config.json, but adapters are not supported" in refusal(folder)


@pytest.mark.parametrize("bare", [False, True])
def test_a_decoder_without_its_head_embeds_and_does_no_more(start_server, tmp_path, bare):
    whole = write_seeded_folder(tmp_path / "whole", "qwen3")
    tensors = seeded_tensors("qwen3")
    del tensors["lm_head.weight"]
    if bare:
        tensors = {name.removeprefix("model."): tensor for name, tensor in tensors.items()}
    classes = ["Qwen3Model" if bare else "Qwen3ForCausalLM"]
    folder = write_seeded_folder(tmp_path, "qwen3", tensors=tensors, architectures=classes)
    expected = start_server(whole).client.embed("rope").vectors
    for model in folder, converted(folder):
        client = start_server(model).client
        np.testing.assert_array_equal(client.embed("rope").vectors, expected)
        with pytest.raises(ropewalk.FailedPreconditionError, match="without lm_head"):
            client.generate("a")
    assert "no output matrix" in refusal(whole, "--draft-model", folder)


def test_a_unified_gemma_4_is_a_gemma_4_without_inputs_for_each_layer(start_server, tmp_path):
    tensors = {k: v for k, v in seeded_tensors("gemma4").items() if "per_layer" not in k}
    plain = write_seeded_folder(
        tmp_path / "plain", "gemma4", tensors=tensors, hidden_size_per_layer_input=0
    )
    text = {k: v for k, v in CASES["gemma4"]["config"].items() if "per_layer" not in k}
    config = {
        "architectures": ["Gemma4UnifiedForConditionalGeneration"],
        "model_type": "gemma4_unified",
        "text_config": text | {"model_type": "gemma4_unified_text"},
    }
    tensors = {k.replace("model.", "model.language_model.", 1): v for k, v in tensors.items()}
    tensors["model.vision_embedder.pos_embedding"] = np.ones((2, 2, 2), np.float32)
    folder = write_seeded_folder(tmp_path, "gemma4", tensors=tensors, files={"config.json": config})
    assert scores(start_server(folder)) == scores(start_server(plain))


def test_saved_buffers_are_passed_over(start_server, tmp_path):
    buffers = ["rotary_emb.full_attention_inv_freq", "rotary_emb.original_inv_freq"]
    buffers += ["embed_tokens.embed_scale", "layers.0.self_attn.rotary_emb.cos_cached"]
    tensors = seeded_tensors("gemma3") | {f"model.{name}": np.ones(8) for name in buffers}
    saved = start_server(write_seeded_folder(tmp_path / "saved", "gemma3", tensors=tensors))
    assert scores(saved) == scores(start_server(write_seeded_folder(tmp_path / "plain", "gemma3")))
    tensors["model.layers.0.self_attn.q_proj.bias"] = np.ones(64, np.float32)
    folder = write_seeded_folder(tmp_path / "more", "gemma3", tensors=tensors)
    assert "q_proj.bias is not part of the model" in fail("inspect", folder)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"no_rope_layers": [1, 0]}, "no_rope_layers: expected a list of 5"),
        ({"no_rope_layers": [1, 1, 2, 0, 1]}, "no_rope_layers: expected a list of 5"),
        ({"no_rope_layer_interval": 0}, "no_rope_layer_interval"),
        ({"layer_types": ["sliding_attention"] * 5}, "needs use_sliding_window"),
        ({"layer_types": ["chunked_attention"] * 5}, "chunked_attention"),
        ({"hidden_act": "gelu"}, "hidden_act"),
    ],
)
def test_smollm3_refuses_what_it_cannot_honour(tmp_path, changes, words):
    assert words in refusal(write_seeded_folder(tmp_path, "smollm3", **changes))


def test_smollm3_s_layers_without_rope_are_every_fourth_unless_listed(start_server, tmp_path):
    def serve(name, **changes):
        return start_server(converted(write_seeded_folder(tmp_path / name, "smollm3", **changes)))

    usual = serve("usual")
    keys = {"{arch}.ropewalk.rope_layers": None}
    unlisted = start_server(with_keys(tmp_path / "usual/model.gguf", tmp_path / "m.gguf", keys))
    assert (fingerprint(unlisted), scores(unlisted)) == (fingerprint(usual), scores(usual))
    second = serve("second", no_rope_layer_interval=2)
    assert fingerprint(second) != fingerprint(usual)
    assert scores(second) == scores(serve("listed", no_rope_layers=[1, 0, 1, 0, 1]))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_layer_without_rope_reads_a_shifted_context(start_server, tmp_path, device):
    """With one layer a key depends on its token alone, so a shift must equal cutting the prompt."""
    tensors = {
        name: values
        for name, values in seeded_tensors("smollm3").items()
        if ".layers." not in name or ".layers.0." in name
    }
    folder = write_seeded_folder(
        tmp_path, "smollm3", tensors=tensors, num_hidden_layers=1, no_rope_layers=[0]
    )
    flags = ("--device", device, "--max-context", 128, "--kv-type", "f32")
    client = start_server(folder, *flags, env=ANY_GPU).client
    prompt = CASES["smollm3"]["tokens"][:150]
    options = {"max_tokens": 1, "temperature": 0, "logprobs": True}
    shifted = client.generate(token_ids=prompt, context_shift=True, keep=32, **options)
    cut = client.generate(token_ids=prompt[:32] + prompt[64:], **options)
    assert shifted.usage.dropped_tokens == 32
    assert shifted.token_ids == cut.token_ids
    assert shifted.logprobs == pytest.approx(cut.logprobs, abs=1e-4)
