#include "server/cli/config_file.h"

#include <absl/strings/str_replace.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <sstream>
#include <utility>

#include "runtime/formats/file.h"

namespace ropewalk {
namespace {

constexpr int64_t kMaxConfigBytes = 1 << 20;

// Throws at the first thing that is not part of one flat mapping, which also bounds the parser's
// depth and the number of documents.
class FlatMapping final : public YAML::EventHandler {
 public:
  std::vector<ConfigEntry> entries;

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(saw_document_, true)) {
      throw YAML::ParserException(mark, "expected the end of the one document");
    }
  }
  void OnDocumentEnd() override {}

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    if (std::exchange(in_mapping_, true)) Refuse(mark);
  }
  void OnMapEnd() override {}

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {
    Refuse(mark);
  }
  void OnSequenceEnd() override {}

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& text) override {
    if (!in_mapping_) Refuse(mark);
    if (awaiting_value_) {
      entries.back().value = text;
    } else {
      entries.push_back({.key = text, .line = mark.line + 1});
    }
    awaiting_value_ = !awaiting_value_;
  }
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (in_mapping_) OnScalar(mark, "", anchor, "");
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override { Refuse(mark); }

 private:
  [[noreturn]] void Refuse(const YAML::Mark& mark) const {
    throw YAML::ParserException(
        mark, awaiting_value_ ? entries.back().key + " takes one plain value" : "expected a key");
  }

  bool saw_document_ = false;
  bool in_mapping_ = false;
  bool awaiting_value_ = false;
};

// yaml-cpp takes neither a lone CR for a line end nor a no-break space, which text copied from a
// web page has, for a space. UTF-16 is left alone.
std::string WithPlainWhitespace(const std::string& text) {
  if (text.find('\0') != std::string::npos) return text;
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\xC2\xA0", " "}});
}

}  // namespace

StatusOr<std::vector<ConfigEntry>> ReadConfigFile(const std::filesystem::path& path) {
  RW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kMaxConfigBytes));
  std::istringstream stream(WithPlainWhitespace(text));
  FlatMapping mapping;
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(mapping)) {
    }
  } catch (const YAML::Exception& error) {
    return InvalidArgument("{}, line {}: {}; the file is YAML, with lines of \"key: value\"",
                           path.string(), error.mark.line + 1, error.msg);
  }
  return std::move(mapping.entries);
}

}  // namespace ropewalk
