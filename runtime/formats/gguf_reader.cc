#include "runtime/formats/gguf.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/file.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk::formats {
namespace {

struct Part {
  File file;
  GgufHeader header;
  int64_t index;  // from 0
  int64_t count;
};

StatusOr<Part> ReadPart(File file) {
  RW_ASSIGN_OR_RETURN(GgufHeader header, ReadGgufHeader(file, file.size()));
  RW_ASSIGN_OR_RETURN(const int64_t index, header.metadata.GetInt("split.no", 0));
  RW_ASSIGN_OR_RETURN(const int64_t count, header.metadata.GetInt("split.count", 1));
  if (count < 0 || count > kMaxModelFiles) {
    return InvalidArgument("split.count is {}; the limit is {}", count, kMaxModelFiles);
  }
  // Merging a split model leaves a count of 0.
  return Part{std::move(file), std::move(header), index, std::max<int64_t>(count, 1)};
}

StatusOr<Part> OpenPart(const std::filesystem::path& path) {
  RW_ASSIGN_OR_RETURN(File file, File::Open(path));
  StatusOr<Part> part = ReadPart(std::move(file));
  RW_RETURN_IF_ERROR(WithContext(part.status(), path.string()));
  return part;
}

class GgufCheckpoint : public Checkpoint {
 public:
  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }

  Status ReadRows(const TensorInfo& tensor, int64_t first_row,
                  std::span<std::byte> out) const override {
    RW_ASSIGN_OR_RETURN(const size_t i, LocateRows(tensors_, tensor, first_row, out.size()));
    const int64_t skipped = first_row * RowBytes(tensor.type, tensor.columns());
    return files_[places_[i].file].ReadAt(places_[i].offset + skipped, out);
  }

  Status Add(Part part) {
    if (files_.empty()) metadata_ = std::move(part.header.metadata);
    for (StoredTensor& tensor : part.header.tensors) {
      tensors_.push_back(std::move(tensor.info));
      places_.push_back({files_.size(), tensor.offset});
    }
    files_.push_back(std::move(part.file));
    if (std::ssize(tensors_) > kMaxTensors) {
      return InvalidArgument("the model has more than {} tensors", kMaxTensors);
    }
    return OkStatus();
  }

  Status Check() const {
    RW_ASSIGN_OR_RETURN(const int64_t promised,
                        metadata_.GetInt("split.tensors.count", std::ssize(tensors_)));
    if (promised != std::ssize(tensors_)) {
      return InvalidArgument("split.tensors.count is {}, but the parts hold {} tensors", promised,
                             tensors_.size());
    }
    return CheckUniqueNames(tensors_);
  }

 private:
  struct Place {
    size_t file;
    int64_t offset;
  };

  Metadata metadata_;
  std::vector<File> files_;
  std::vector<TensorInfo> tensors_;
  std::vector<Place> places_;
};

Status AddAllParts(const std::filesystem::path& path, int64_t count, GgufCheckpoint& checkpoint) {
  const std::optional<SplitName> name = SplitName::Parse(path.string());
  if (!name || name->count != count) {
    return InvalidArgument("{} is one of {} parts, so its name must end like -00001-of-{:05}.gguf",
                           path.string(), count, count);
  }
  for (int number = 1; number <= count; ++number) {
    RW_ASSIGN_OR_RETURN(Part part, OpenPart(name->Part(number)));
    if (part.index != number - 1 || part.count != count) {
      return InvalidArgument("{}: split.no is {} and split.count is {}; expected {} and {}",
                             name->Part(number), part.index, part.count, number - 1, count);
    }
    RW_RETURN_IF_ERROR(checkpoint.Add(std::move(part)));
  }
  return OkStatus();
}

}  // namespace

std::optional<SplitName> SplitName::Parse(std::string_view name) {
  constexpr std::string_view kPattern = "-#####-of-#####.gguf";
  if (name.size() < kPattern.size()) return std::nullopt;
  const std::string_view tail = name.substr(name.size() - kPattern.size());
  const auto matches = [](char c, char wanted) {
    return wanted == '#' ? c >= '0' && c <= '9' : c == wanted;
  };
  if (!std::ranges::equal(tail, kPattern, matches)) return std::nullopt;
  return SplitName{std::string(name.substr(0, name.size() - tail.size())),
                   std::stoi(std::string(tail.substr(kPattern.rfind('-') + 1)))};
}

std::string SplitName::Part(int number) const {
  return fmt::format("{}-{:05}-of-{:05}.gguf", stem, number, count);
}

StatusOr<std::unique_ptr<Checkpoint>> OpenGguf(const std::filesystem::path& path) {
  auto checkpoint = std::make_unique<GgufCheckpoint>();
  RW_ASSIGN_OR_RETURN(Part part, OpenPart(path));
  RW_RETURN_IF_ERROR(part.count == 1 ? checkpoint->Add(std::move(part))
                                     : AddAllParts(path, part.count, *checkpoint));
  RW_RETURN_IF_ERROR(WithContext(checkpoint->Check(), path.string()));
  return checkpoint;
}

}  // namespace ropewalk::formats
