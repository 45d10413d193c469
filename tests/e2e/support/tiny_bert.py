"""A seeded two-layer BERT in a Hugging Face folder, and what NumPy computes with it."""

import json
import math
import string

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

WIDTH, HIDDEN, HEADS, LAYERS, POSITIONS = 64, 96, 4, 2, 300
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PIECES = [*SPECIAL, *string.ascii_lowercase, *".,?", *(f"##{c}" for c in string.ascii_lowercase)]
PIECES += ["the", "rope", "##walk", "##ing"]


def bert_tokenizer(vocabulary, **normalizer):
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(**normalizer)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece(cleanup=False)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def tiny_tokenizer():
    return bert_tokenizer({piece: index for index, piece in enumerate(PIECES)})


def _weights(width):
    rng = np.random.default_rng(0)
    weights = {}

    def linear(name, outputs, inputs):
        weights[f"{name}.weight"] = rng.standard_normal((outputs, inputs)) * 1.5 / inputs**0.5
        weights[f"{name}.bias"] = rng.standard_normal(outputs) / 10

    def norm(name):
        weights[f"{name}.LayerNorm.weight"] = rng.uniform(0.8, 1.2, width)
        weights[f"{name}.LayerNorm.bias"] = rng.standard_normal(width) / 10

    for table, rows in [("word", len(PIECES)), ("position", POSITIONS), ("token_type", 2)]:
        weights[f"embeddings.{table}_embeddings.weight"] = rng.standard_normal((rows, width))
    norm("embeddings")
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            linear(f"{layer}.attention.{name}", width, width)
        norm(f"{layer}.attention.output")
        linear(f"{layer}.intermediate.dense", HIDDEN, width)
        linear(f"{layer}.output.dense", width, HIDDEN)
        norm(f"{layer}.output")
    linear("pooler.dense", width, width)
    linear("classifier", 1, width)
    return {name: value.astype(np.float32) for name, value in weights.items()}


def write_tiny_bert(folder, *, ranks=False, width=WIDTH, files=None, **changes):
    """`files` maps further JSON files to their contents, and `changes` go into config.json."""
    weights = _weights(width)
    head = {name: weights.pop(name) for name in ("classifier.weight", "classifier.bias")}
    if ranks:
        weights = {f"bert.{name}": value for name, value in weights.items()} | head
    config = {
        "architectures": ["BertForSequenceClassification" if ranks else "BertModel"],
        "model_type": "bert",
        "vocab_size": len(PIECES),
        "hidden_size": width,
        "intermediate_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_hidden_layers": LAYERS,
        "max_position_embeddings": POSITIONS,
        "id2label": {"0": "LABEL_0"},
    }
    for name, content in {"config.json": config | changes, **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    save_file(weights, folder / "model.safetensors")
    tiny_tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def _module(index, kind, path):
    kind = f"sentence_transformers.models.{kind}"
    return {"idx": index, "name": str(index), "path": path, "type": kind}


def sentence_files(pooling, *more_modules, max_length=POSITIONS):
    """What sentence-transformers keeps beside a model."""
    paths = {"Transformer": "", "Pooling": "1_Pooling"} | {m: f"2_{m}" for m in more_modules}
    return {
        "modules.json": [_module(i, kind, path) for i, (kind, path) in enumerate(paths.items())],
        "1_Pooling/config.json": {"word_embedding_dimension": WIDTH, **pooling},
        "sentence_bert_config.json": {"max_seq_length": max_length},
    }


def dense_files(pooling, **changes):
    """The same, with a Dense module that has a bias and tanh, one with neither, and Normalize."""
    files = sentence_files(pooling)
    rng = np.random.default_rng(1)
    for index, inputs, outputs, activation in (2, WIDTH, 48, "Tanh"), (3, 48, 80, "Identity"):
        path, bias = f"{index}_Dense", activation == "Tanh"
        files["modules.json"].append(_module(index, "Dense", path))
        config = {"in_features": inputs, "out_features": outputs, "bias": bias}
        files[f"{path}/config.json"] = config | {"activation_function": f"torch.nn.{activation}"}
        files[f"{path}/config.json"] |= changes
        shapes = {"linear.weight": (outputs, inputs)} | ({"linear.bias": outputs} if bias else {})
        files[f"{path}/model.safetensors"] = {
            name: rng.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()
        }
    files["modules.json"].append(_module(4, "Normalize", "4_Normalize"))
    return files


class Reference:
    """The model in float64. tests/full checks it against sentence-transformers."""

    def __init__(self, folder, max_length=POSITIONS):
        stored = load_file(folder / "model.safetensors")
        self.weights = {k.removeprefix("bert."): v.astype(np.float64) for k, v in stored.items()}
        self.tokenizer = tiny_tokenizer()
        self.tokenizer.enable_truncation(max_length)

    def linear(self, name, x):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
        return x * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]

    def states(self, *texts):
        tokens = self.tokenizer.encode(*texts)
        count = len(tokens.ids)
        rows = {"word": tokens.ids, "position": range(count), "token_type": tokens.type_ids}
        x = sum(self.weights[f"embeddings.{k}_embeddings.weight"][v] for k, v in rows.items())
        x = self.norm("embeddings", x)
        for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
            q, k, v = (
                self.linear(f"{layer}.attention.self.{name}", x).reshape(count, HEADS, -1)
                for name in ("query", "key", "value")
            )
            shares = np.exp(np.einsum("ihd,jhd->ihj", q, k) / math.sqrt(q.shape[-1]))
            mixed = np.einsum("ihj,jhd->ihd", shares / shares.sum(2, keepdims=True), v)
            x += self.linear(f"{layer}.attention.output.dense", mixed.reshape(count, -1))
            x = self.norm(f"{layer}.attention.output", x)
            hidden = self.linear(f"{layer}.intermediate.dense", x)
            hidden *= (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
            x = self.norm(f"{layer}.output", x + self.linear(f"{layer}.output.dense", hidden))
        return x

    def logit(self, query, document):
        pooled = np.tanh(self.linear("pooler.dense", self.states(query, document)[0]))
        return self.linear("classifier", pooled)[0]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
