"""Each key in gguf_keys.py is treated as that list says."""

import functools

import gguf
import pytest

from tests.e2e.support.gguf_keys import KEYS, Checked, Harmless, Read, Refused, RefusedWith
from tests.e2e.support.model_files import succeed
from tests.e2e.support.seeded_folder import fingerprint, scores, with_keys, write_seeded_folder
from tests.e2e.support.serving import Server, refusal
from tests.e2e.support.tiny_bert import write_tiny_bert
from tests.e2e.support.tiny_model import BPE, SPM, write_tiny_model

ROLES = "{{ unk_token }}{{ sep_token }}{{ pad_token }}{{ mask_token }}"


def keys_that_are(kind):
    return [key for key, rule in KEYS.items() if isinstance(rule, kind)]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Gives a GGUF file by its name in the list."""

    @functools.cache
    def write(name):
        folder = tmp_path_factory.mktemp("keys")
        path = folder / "model.gguf"
        if name in ("llama", "sentencepiece"):
            return write_tiny_model(path, BPE if name == "llama" else SPM, template=ROLES)
        if name == "roberta-ranker":
            fields = gguf.GGUFReader(write("llama")).fields
            tokenizer = {k: v.contents() for k, v in fields.items() if k.startswith("tokenizer.")}
            return with_keys(write("ranker"), path, tokenizer)
        if name in ("bert", "ranker"):
            write_tiny_bert(folder, ranks=name == "ranker")
        else:
            write_seeded_folder(folder, name)
        succeed("quantize", folder, folder / "ours.gguf", "--type", "f32")
        # The converter writes an interval in place of this.
        return with_keys(folder / "ours.gguf", path, {"{arch}.attention.recurrent_layers": None})

    return write


@functools.cache
def behaviour(path):
    with Server(path) as server:
        if server.client.list_models()[0].architecture != "bert":
            return fingerprint(server), scores(server)
        if any(tensor.name == "cls.weight" for tensor in gguf.GGUFReader(path).tensors):
            return fingerprint(server), server.client.rerank("rope", ["walk"]).results
        return fingerprint(server), server.client.embed("rope").vectors.tolist()


@pytest.mark.parametrize("key", keys_that_are(Read))
def test_a_key_that_is_read_changes_the_fingerprint(models, key, tmp_path):
    model, value = models(KEYS[key].model), KEYS[key].value
    if callable(value):
        value = value(gguf.GGUFReader(model).fields[key].contents())
    changes = {key.replace("{name}", "tool_use"): value}
    with Server(with_keys(model, tmp_path / "changed.gguf", changes)) as server:
        assert fingerprint(server) != behaviour(model)[0]


@pytest.mark.parametrize("key", keys_that_are(Checked | Refused))
def test_a_value_that_cannot_be_honoured_stops_the_load(models, key, tmp_path):
    rule = KEYS[key]
    error = refusal(with_keys(models(rule.model), tmp_path / "changed.gguf", {key: rule.value}))
    assert (rule.error if isinstance(rule, Checked) else key.removeprefix("{arch}")) in error


@pytest.mark.parametrize("rule", sorted({KEYS[k] for k in keys_that_are(RefusedWith)}, key=str))
def test_the_files_that_have_the_other_keys_are_refused(models, rule, tmp_path):
    assert rule.value in refusal(with_keys(models("llama"), tmp_path / "m", {rule.key: rule.value}))


@pytest.mark.parametrize("name", sorted({KEYS[key].model for key in keys_that_are(Harmless)}))
def test_harmless_keys_change_nothing(models, name, tmp_path):
    keys = [key for key in keys_that_are(Harmless) if KEYS[key].model == name]
    changes = {key.replace("{id}", "0"): KEYS[key].value for key in keys}
    changed = with_keys(models(name), tmp_path / "changed.gguf", changes)
    assert behaviour(changed) == behaviour(models(name))


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("bert", "bert.attention.causal", True),
        ("some-windows", "qwen3.rope.freq_base_swa", 500.0),
        ("llama", "llama.expert_count", 8),
        ("llama", "llama.pooling_type", 4),
    ],
)
def test_a_key_is_refused_where_the_architecture_cannot_honour_it(
    models, name, key, value, tmp_path
):
    assert key in refusal(with_keys(models(name), tmp_path / "changed.gguf", {key: value}))
