// A GGUF model, in one file or split over several.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk {

// The name of one part of a split model: STEM-00002-of-00003.gguf.
struct SplitName {
  static std::optional<SplitName> Parse(std::string_view name);
  std::string Part(int number) const;  // from 1

  std::string stem;
  int count = 0;
};

StatusOr<std::unique_ptr<Checkpoint>> OpenGguf(const std::filesystem::path& path);

}  // namespace ropewalk
