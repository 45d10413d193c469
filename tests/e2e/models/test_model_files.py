"""`inspect` and `quantize`, against the gguf and safetensors packages."""

import gguf
import numpy as np
import pytest

from tests.e2e.support.model_files import (
    WEIGHT_TYPES,
    decode,
    fail,
    inspect,
    read_tensors,
    sharded_llama,
    succeed,
    write_gguf,
)

Type = gguf.GGMLQuantizationType
ValueType = gguf.GGUFValueType
WEIGHT = "blk.1.ffn_up.weight"


def weights(rows=64):
    return np.random.default_rng(0).standard_t(5, (rows, 256)).astype(np.float32) * 0.02


def convert(source, kind):
    output = source.with_name("converted.gguf")
    succeed("quantize", source, output, "--type", kind)
    return output


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("name", WEIGHT_TYPES)
def test_random_blocks_decode_to_the_bits_of_the_gguf_package(tmp_path, name):
    kind = Type[name]
    block_size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    shape = (200_000 // block_size, block_bytes)
    blocks = np.random.default_rng(1).integers(0, 256, shape, np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        blocks = blocks[np.isfinite(gguf.dequantize(blocks, kind)).all(axis=1)]
    rows = blocks[: len(blocks) // 8 * 8].reshape(-1, 8 * block_bytes)
    assert rows.size > blocks.size / 2 > 1000

    source = write_gguf(tmp_path / "in.gguf", {WEIGHT: (rows, kind)})
    decoded = read_tensors(convert(source, "F32"))[WEIGHT].data
    expected = gguf.dequantize(rows, kind)
    np.testing.assert_array_equal(decoded.view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("name", ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"])
def test_encoding_gives_the_bytes_of_the_gguf_package(tmp_path, name):
    values = weights()
    values[::2] = np.round(values[::2] * 256) / 256  # for ties
    tensor = read_tensors(convert(write_gguf(tmp_path / "in.gguf", {WEIGHT: values}), name))[WEIGHT]
    assert tensor.tensor_type == Type[name]
    assert tensor.data.tobytes() == gguf.quantize(values, Type[name]).tobytes()


# The gguf package cannot encode these types. Plain rounding to as many levels, in groups of the
# same size and with exact scales, gives a bound.
@pytest.mark.parametrize(
    ("preset", "name", "bits", "group"),
    [("Q4_K_M", "Q4_K", 4, 32), ("Q5_K_M", "Q5_K", 5, 32), ("Q6_K", "Q6_K", 6, 16)],
)
def test_k_types_beat_plain_rounding(tmp_path, preset, name, bits, group):
    values = weights()
    source = write_gguf(tmp_path / "in.gguf", {WEIGHT: values})
    tensor = read_tensors(convert(source, preset))[WEIGHT]
    assert tensor.tensor_type == Type[name]
    groups = values.reshape(-1, group)
    if name == "Q6_K":
        low, step = 0, np.abs(groups).max(axis=1, keepdims=True) / (2 ** (bits - 1))
    else:
        low = groups.min(axis=1, keepdims=True)
        step = np.ptp(groups, axis=1, keepdims=True) / (2**bits - 1)
    rounded = np.round((groups - low) / step) * step + low
    assert np.linalg.norm(decode(tensor) - values) < np.linalg.norm(rounded - groups)


def test_every_kind_of_key_is_read_and_written_back(tmp_path):
    scalars = {kind: 100 for kind in ValueType if "INT" in kind.name}
    scalars |= {ValueType.FLOAT32: 0.5, ValueType.FLOAT64: 0.1}
    scalars |= {ValueType.BOOL: True, ValueType.STRING: "é\n"}

    def prepare(writer):
        writer.add_custom_alignment(256)
        for kind, value in scalars.items():
            writer.add_key_value(kind.name, value, kind)
            writer.add_key_value(kind.name + "[]", [value] * 2, ValueType.ARRAY, sub_type=kind)

    source = write_gguf(tmp_path / "in.gguf", {"a": np.ones(3, "f"), WEIGHT: weights()}, prepare)
    shown = inspect(source)["metadata"]
    output = convert(source, "F32")
    fields = gguf.GGUFReader(output).fields
    for kind, value in scalars.items():
        one, many = fields[kind.name], fields[kind.name + "[]"]
        assert (one.types, many.types) == ([kind], [ValueType.ARRAY, kind])
        assert one.contents() == shown[kind.name] == value
        assert many.contents() == shown[kind.name + "[]"] == [value] * 2
    np.testing.assert_array_equal(read_tensors(output)[WEIGHT].data, weights())


def test_a_split_model_opens_from_any_part_and_is_written_whole(tmp_path):
    tensors = {f"blk.{i}.ffn_up.weight": weights(2) + i for i in range(5)}
    write_gguf(tmp_path / "m.gguf", tensors, split_max_tensors=2, small_first_shard=True)
    parts = sorted(tmp_path.glob("m-*.gguf"))
    assert len(parts) == 4
    output = convert(parts[2], "F32")
    merged = {name: tensor.data for name, tensor in read_tensors(output).items()}
    np.testing.assert_equal(merged, tensors)
    assert inspect(output)["architecture"] == "llama"

    parts[1].write_bytes(parts[3].read_bytes())
    assert f"{parts[1].name}: split.no is 3" in fail("inspect", parts[0])
    parts[1].unlink()
    assert f"{parts[1].name}: No such file" in fail("inspect", parts[0])


def test_unsupported_weight_types_are_refused_by_the_names_of_the_gguf_package(tmp_path):
    for kind in (Type.Q8_K, Type.TQ1_0, Type.TQ2_0):
        rows = np.zeros((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        path = write_gguf(tmp_path / "m.gguf", {WEIGHT: (rows, kind)})
        assert f"{WEIGHT}: weight type {kind.name} is not supported" in fail("inspect", path)


def test_inspect_totals_the_weights_and_keeps_control_characters_off_the_terminal(tmp_path):
    def prepare(writer):
        writer.add_name("red\x1b[31m\x9b")
        writer.add_token_list([str(i) for i in range(100)])

    tensors = {"evil\x1b\n": np.ones(3, np.float32), WEIGHT: weights(2).astype(np.float16)}
    path = write_gguf(tmp_path / "m.gguf", tensors, prepare)
    found = inspect(path)
    assert (found["parameters"], found["bytes"], found["tensor_count"]) == (515, 1036, 2)
    assert found["tensors"][1] == {"name": WEIGHT, "type": "F16", "shape": [2, 256], "bytes": 1024}
    assert found["metadata"]["tokenizer.ggml.tokens"] == {"type": "string[]", "length": 100}
    text = succeed("inspect", path, "--tensors")
    assert "evil\\x1b\\x0a" in text and "[2, 256]" in text
    assert "\x1b" not in text and "\x9b" not in text


def test_a_sharded_folder_opens_by_its_path_or_a_file_in_it(tmp_path):
    write_folder(tmp_path, sharded_llama())
    for path in (tmp_path, tmp_path / "model-00002-of-00002.safetensors"):
        found = inspect(path)
        assert (found["format"], found["parameters"]) == ("safetensors", 8 * 32 * 32 + 3 * 32)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vocab_size": 2_000_000_000}, "the token embedding has 32 rows"),
        ({}, "tokenizer.json"),
    ],
)
def test_quantize_refuses_a_folder_that_would_make_a_wrong_file(tmp_path, changes, message):
    write_folder(tmp_path, sharded_llama(**changes))
    assert message in fail("quantize", tmp_path, tmp_path / "out.gguf")
    assert not list(tmp_path.glob("out*"))


def test_quantize_checks_its_arguments(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", {WEIGHT: weights()})
    output = tmp_path / "out.gguf"
    assert "is the model itself" in fail("quantize", path, tmp_path / "." / "m.gguf")
    assert '"Q3"; choose one of' in fail("quantize", path, output, "--type", "Q3")
    assert "--threads is -1" in fail("quantize", path, output, "--threads=-1")
    assert "No such file" in fail("quantize", path, tmp_path / "absent" / "out.gguf")
    assert "no such file or folder" in fail("quantize", tmp_path / "absent.gguf", output)
