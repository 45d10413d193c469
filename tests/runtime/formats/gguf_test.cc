#include <sys/stat.h>

#include "runtime/formats/gguf.h"
#include "tests/runtime/formats/test_files.h"

namespace ropewalk::formats {
namespace {

std::string Text(std::string_view text) { return BytesOf<uint64_t>(text.size()).append(text); }

std::string Key(std::string_view name, uint32_t type, const std::string& value) {
  return Text(name) + BytesOf(type) + value;
}

std::string Array(uint32_t type, uint64_t count) { return BytesOf(type) + BytesOf(count); }

std::string Tensor(std::string_view name, const std::vector<uint64_t>& innermost_first,
                   uint32_t type, uint64_t offset) {
  std::string bytes = Text(name) + BytesOf<uint32_t>(innermost_first.size());
  for (const uint64_t size : innermost_first) bytes += BytesOf(size);
  return bytes + BytesOf(type) + BytesOf(offset);
}

// Spelled out from the format's description, without the writer under test.
struct RawGguf {
  std::string Bytes() const {
    std::string bytes = magic + BytesOf(version) + BytesOf(tensor_count.value_or(tensors.size())) +
                        BytesOf(key_count.value_or(keys.size()));
    for (const std::string& key : keys) bytes += key;
    for (const std::string& tensor : tensors) bytes += tensor;
    bytes.resize((bytes.size() + 31) / 32 * 32);
    for (int i = 0; i < 100; ++i) bytes += static_cast<char>(i);
    return bytes;
  }

  std::string magic = "GGUF";
  uint32_t version = 3;
  std::optional<uint64_t> tensor_count;
  std::optional<uint64_t> key_count;
  std::vector<std::string> keys = {Key("name", 8, Text("tiny")), Key("n", 4, BytesOf(7)),
                                   Key("words", 9, Array(8, 2) + Text("") + Text("b"))};
  std::vector<std::string> tensors = {Tensor("a", {4, 2}, 0, 0), Tensor("b", {32, 2}, 8, 32)};
};

class Gguf : public testing::Test {
 protected:
  StatusOr<std::unique_ptr<Checkpoint>> Open(const RawGguf& file) {
    return OpenGguf(folder_.Write("model.gguf", file.Bytes()));
  }

  ScratchFolder folder_;
};

TEST_F(Gguf, ReadsVersionsTwoAndThree) {
  for (const uint32_t version : {2, 3}) {
    const auto model = Open({.version = version}).value();
    EXPECT_EQ(model->metadata().GetString("name").value(), "tiny");
    EXPECT_THAT(*model->metadata().GetStrings("words").value(), testing::ElementsAre("", "b"));
    const TensorInfo& tensor = *model->Find("b");
    EXPECT_THAT(tensor.shape, testing::ElementsAre(2, 32));
    std::vector<std::byte> row(34);
    ASSERT_EQ(model->ReadRows(tensor, 1, row), OkStatus());
    EXPECT_EQ(row.front(), std::byte{66});
    EXPECT_EQ(row.back(), std::byte{99});
  }
}

TEST_F(Gguf, GettersNameTheKeyAndTheTypeFound) {
  const auto model = Open({.keys = {Key("n", 4, BytesOf(7)), Key("big", 10, BytesOf(~0ULL)),
                                    Key("ids", 9, Array(1, 2) + "\x01\xFF")}})
                         .value();
  const Metadata& metadata = model->metadata();
  EXPECT_EQ(metadata.GetFloat("n").value(), 7);
  EXPECT_EQ(metadata.GetInt("absent", 3).value(), 3);
  EXPECT_THAT(metadata.GetInts("ids").value(), testing::ElementsAre(1, -1));
  EXPECT_THAT(metadata.GetInt("absent"), FailsWith("no key absent"));
  EXPECT_THAT(metadata.GetInt("big"), FailsWith("big: expected an integer below 2^63"));
  EXPECT_THAT(metadata.GetString("n", "x"), FailsWith("n: expected a string, found u32"));
  EXPECT_THAT(metadata.GetFloats("ids"), FailsWith("found i8[]"));
}

TEST_F(Gguf, EveryTruncationIsReported) {
  const std::string bytes = RawGguf().Bytes();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THAT(OpenGguf(folder_.Write("cut.gguf", bytes.substr(0, size))), FailsWith("cut.gguf: "))
        << size;
    EXPECT_THAT(OpenGguf(folder_.path() / "cut.gguf"), FailsWith("truncated")) << size;
  }
}

TEST_F(Gguf, EachLieIsNamed) {
  constexpr uint64_t kHuge = uint64_t{1} << 61;
  const std::pair<RawGguf, const char*> cases[] = {
      {{.magic = "GGML"}, "not a GGUF file"},
      {{.magic = "version https://git-lfs"}, "Git LFS pointer"},
      {{.magic = "<!DOCTYPE html>"}, "web page"},
      {{.version = 1}, "version 1"},
      {{.version = 3 << 24}, "big-endian"},
      {{.tensor_count = kHuge}, "tensor count"},
      {{.key_count = kHuge}, "key count"},
      {{.keys = {Key("k", 8, BytesOf(~0ULL))}}, "k: the file is truncated or corrupt"},
      {{.keys = {Key("k", 9, Array(10, kHuge))}}, "k: the file is truncated or corrupt"},
      {{.keys = {Key("k", 9, Array(9, 1))}}, "k: arrays of arrays"},
      {{.keys = {Key("k", 13, "")}}, "k: unknown value type 13"},
      {{.keys = {Key("k", 0, "a"), Key("k", 0, "b")}}, "key k appears twice"},
      {{.keys = {Key(std::string(1025, 'k'), 0, "a")}}, "key has 1025 bytes"},
      {{.keys = {Key("general.alignment", 4, BytesOf(0))}}, "general.alignment is 0"},
      {{.keys = {Key("general.alignment", 4, BytesOf(24))}}, "general.alignment is 24"},
      {{.keys = {Key("split.count", 4, BytesOf(2))}}, "one of 2 parts"},
      {{.keys = {Key("split.count", 4, BytesOf(99999))}}, "split.count is 99999"},
      {{.keys = {Key("split.tensors.count", 4, BytesOf(3))}}, "parts hold 2 tensors"},
      {{.tensors = {Tensor("t", {1, 1, 1, 1, 1}, 0, 0)}}, "t: has 5 dimensions"},
      {{.tensors = {Tensor("t", {1ULL << 32, 1ULL << 32}, 0, 0)}}, "t: shape"},
      {{.tensors = {Tensor("t", {~0ULL, ~0ULL}, 0, 0)}}, "t: shape"},
      {{.tensors = {Tensor("t", {0}, 0, 0)}}, "t: shape"},
      {{.tensors = {Tensor("t", {1 << 25}, 0, 0)}}, "t: shape"},
      {{.tensors = {Tensor("t", {1 << 24, 1 << 24, 1 << 24}, 0, 0)}}, "t: shape"},
      {{.tensors = {Tensor("t", {16, 2}, 8, 0)}}, "do not fill Q8_0 blocks"},
      {{.tensors = {Tensor("t", {256}, 34, 0)}}, "t: weight type TQ1_0 is not supported"},
      {{.tensors = {Tensor("t", {1}, 999, 0)}}, "weight type number 999"},
      {{.tensors = {Tensor("t", {1}, 0, 4)}}, "t: offset 4"},
      {{.tensors = {Tensor("t", {1}, 0, ~0ULL - 31)}}, "t: offset"},
      {{.tensors = {Tensor("t", {1}, 0, kHuge)}}, "truncated"},
      {{.tensors = {Tensor("t", {9}, 0, 0), Tensor("u", {1}, 0, 32)}}, "u overlaps t"},
      {{.tensors = {Tensor("t", {1}, 0, 0), Tensor("t", {1}, 0, 32)}}, "t appears twice"},
  };
  for (const auto& [file, message] : cases) EXPECT_THAT(Open(file), FailsWith(message)) << message;
}

TEST_F(Gguf, ALargeFileCannotMakeTheHeaderLarge) {
  const std::pair<std::string, const char*> cases[] = {
      {Array(0, 300 << 20), "header is longer than"}, {Array(8, 9'000'000), "8000000 strings"}};
  for (const auto& [array, message] : cases) {
    const auto path = folder_.Write("sparse.gguf", RawGguf{.keys = {Key("k", 9, array)}}.Bytes());
    std::filesystem::resize_file(path, 400 << 20);
    EXPECT_THAT(OpenGguf(path), FailsWith(message));
  }
}

TEST_F(Gguf, AMutatedFileIsRefusedOrReadsInFull) {
  const std::string bytes = RawGguf().Bytes();
  const std::string likely = {0, 1, 2, 8, 9, 32, 127, '\x80', '\xFF'};
  std::mt19937 random(1);
  int opened = 0;
  for (int i = 0; i < 3000; ++i) {
    opened += OpenedAndReads(
        OpenGguf(folder_.Write("m", Mutated(bytes, bytes.size() - 100, likely, random))));
  }
  EXPECT_THAT(opened, testing::AllOf(testing::Gt(100), testing::Lt(2900)));
}

TEST_F(Gguf, APipeIsRefusedWithoutBlocking) {
  ASSERT_EQ(mkfifo((folder_.path() / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(OpenGguf(folder_.path() / "pipe"), FailsWith("not a regular file"));
  EXPECT_FALSE(WriteGguf(folder_.path() / "pipe", {}, MemoryCheckpoint()).ok());
  EXPECT_TRUE(is_fifo(folder_.path() / "pipe"));
}

TEST_F(Gguf, ReadsOutsideATensorOrAShrunkenFileAreErrors) {
  const auto model = Open({}).value();
  std::vector<std::byte> row(16);
  EXPECT_FALSE(model->ReadRows(*model->Find("a"), 2, row).ok());
  EXPECT_FALSE(model->ReadRows(*model->Find("a"), -1, row).ok());
  EXPECT_FALSE(model->ReadRows(*model->Find("b"), 0, row).ok());
  std::filesystem::resize_file(folder_.path() / "model.gguf", 10);
  EXPECT_THAT(ReadTensor(*model, *model->Find("a")), FailsWith("truncated"));
}

TEST_F(Gguf, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const auto path = folder_.Write("out.gguf", "old");
  MemoryCheckpoint source;
  source.Add({"t", DType::kF32, {2, 2}});
  EXPECT_EQ(WriteGguf(path, {}, source, [](int64_t, int64_t) { return Cancelled("stop"); }),
            Cancelled("stop"));
  EXPECT_EQ(file_size(path), 3);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 1);
}

}  // namespace
}  // namespace ropewalk::formats
