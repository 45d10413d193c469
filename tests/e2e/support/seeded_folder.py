"""The seeded models as whole folders, with a tokenizer, and GGUF files with other keys."""

import json

import gguf
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.e2e.support.model_files import write_gguf
from tests.oracle.seeded_models import CASES, seeded_tensor


def write_files(folder, files):
    """A name that ends in .json takes a value, and one in .safetensors takes arrays by name."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".json":
            path.write_text(json.dumps(content))
        else:
            save_file(content, path, metadata={"format": "pt"})
    return folder


def seeded_tensors(case):
    return {name: seeded_tensor(name, shape) for name, shape in CASES[case]["shapes"].items()}


def write_seeded_folder(folder, case, *, files=None, tensors=None, **changes):
    """`changes` go into config.json. Each letter is a token, but a space is none."""
    config = CASES[case]["config"]
    own = {"config.json": config | changes, "model.safetensors": tensors or seeded_tensors(case)}
    write_files(folder, own | (files or {}))
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet())[: config["vocab_size"] - 1], "~~"]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, [("~", "~")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def with_keys(source, path, changes):
    """Copies a GGUF file of float tensors. "{arch}" is filled in, and None removes a key."""
    reader = gguf.GGUFReader(source)
    keys = {k: field.contents() for k, field in reader.fields.items() if not k.startswith("GGUF.")}
    architecture = keys["general.architecture"]
    keys |= {key.replace("{arch}", architecture): value for key, value in changes.items()}

    def describe(writer):
        writer.kv_data[0].clear()
        for key, value in keys.items():
            if value is not None:
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))

    return write_gguf(path, {tensor.name: tensor.data for tensor in reader.tensors}, describe)


def scores(server, count=40):
    """The log-probabilities of a fixed prompt."""
    prompt = CASES["llama2"]["tokens"][:count]
    answer = server.client.generate(token_ids=prompt, max_tokens=0, prompt_logprobs=True)
    return answer.prompt_logprobs


def fingerprint(server):
    return server.client.list_models()[0].fingerprint
