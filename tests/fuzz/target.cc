#include "tests/fuzz/target.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace ropewalk::fuzz {
namespace {

constexpr std::string_view kSeparator = "\n-8<-\n";

}  // namespace

void Require(bool holds, std::string_view promise) {
  if (holds) return;
  fmt::print(stderr, "broken promise: {}\n", promise);
  std::abort();
}

Status& LastRefusal() {
  static Status status;
  return status;
}

bool Accepted(const Status& status) {
  if (status.ok()) return true;
  LastRefusal() = status;
  Require(!status.message().empty(), "an error has a message");
  Require(!absl::IsInternal(status) && !absl::IsUnknown(status),
          fmt::format("bad input is no internal error, but got: {}", Message(status)));
  return false;
}

std::vector<std::string_view> SplitParts(std::string_view input, size_t count) {
  std::vector<std::string_view> parts;
  while (parts.size() + 1 < count) {
    const size_t end = input.find(kSeparator);
    if (end == std::string_view::npos) break;
    parts.push_back(input.substr(0, end));
    input.remove_prefix(end + kSeparator.size());
  }
  parts.push_back(input);
  parts.resize(count);
  return parts;
}

std::string JoinParts(const std::vector<std::string>& parts) {
  std::string input;
  for (const std::string& part : parts) {
    if (&part != parts.data()) input += kSeparator;
    input += part;
  }
  return input;
}

std::vector<std::string> SplitWords(std::string_view words) {
  std::istringstream stream{std::string(words)};
  std::vector<std::string> list;
  for (std::string word; stream >> word;) list.push_back(word);
  return list;
}

const std::filesystem::path& ScratchFolder() {
  struct Folder {
    Folder() {
      std::string pattern = std::filesystem::temp_directory_path() / "ropewalk-fuzz-XXXXXX";
      Require(mkdtemp(pattern.data()) != nullptr, "the temporary folder is writable");
      path = pattern;
    }
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
    std::filesystem::path path;
  };
  static const Folder folder;
  return folder.path;
}

std::filesystem::path WriteScratchFile(std::string_view name, std::string_view bytes) {
  std::filesystem::path path = ScratchFolder() / name;
  // Rewriting a file in place makes ext4 flush it, which is slow.
  std::filesystem::remove(path);
  if (!bytes.empty()) std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace ropewalk::fuzz
