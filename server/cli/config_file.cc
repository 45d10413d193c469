#include "server/cli/config_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/file.h"
#include "base/text.h"

namespace ropewalk::server::cli {
namespace {

constexpr int64_t kMaxConfigBytes = 1 << 20;
// Their values may be YAML lists, as well as words with commas between them.
constexpr const char* kListKeys[] = {"allowed-hub-models", "allowed-origins"};

// Throws at the first thing that a config file cannot hold, which also bounds the parser's depth
// and the number of documents.
class ConfigReader final : public YAML::EventHandler {
 public:
  ConfigFile config;

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(saw_document_, true)) {
      throw YAML::ParserException(mark, "expected the end of the one document");
    }
  }
  void OnDocumentEnd() override {}

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    if (place_ != Place::kOutside && place_ != Place::kModels) Refuse(mark);
    if (place_ == Place::kModels) models().emplace_back();
    place_ = place_ == Place::kModels ? Place::kModel : Place::kTop;
  }
  void OnMapEnd() override { place_ = place_ == Place::kModel ? Place::kModels : Place::kOutside; }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {
    if (std::ranges::any_of(kListKeys, [this](const char* key) { return Awaits(key); })) {
      place_ = Place::kList;
    } else if (Awaits(kModelsKey)) {
      if (config.models) throw YAML::ParserException(mark, "models is set twice");
      config.entries.pop_back();
      config.models.emplace();
      place_ = Place::kModels;
    } else {
      Refuse(mark);
    }
    awaiting_value_ = false;
  }
  void OnSequenceEnd() override { place_ = Place::kTop; }

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& text) override {
    if (place_ == Place::kOutside || Awaits(kModelsKey)) Refuse(mark);
    if (place_ == Place::kModels) {
      models().push_back({{"model", text, mark.line + 1}});
    } else if (place_ == Place::kList) {
      entries().back().value += text + ",";
    } else if (std::exchange(awaiting_value_, !awaiting_value_)) {
      entries().back().value = text;
    } else {
      entries().push_back({.key = text, .line = mark.line + 1});
    }
  }
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (Awaits(kModelsKey)) {
      config.entries.pop_back();
      awaiting_value_ = false;
    } else if (place_ != Place::kOutside) {
      OnScalar(mark, "", anchor, "");
    }
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override { Refuse(mark); }

 private:
  enum class Place { kOutside, kTop, kList, kModels, kModel };

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): set on the way into the list.
  std::vector<ConfigEntries>& models() { return *config.models; }
  ConfigEntries& entries() { return place_ == Place::kModel ? models().back() : config.entries; }

  bool Awaits(const char* name) {
    return place_ == Place::kTop && awaiting_value_ && SettingName(entries().back().key) == name;
  }

  [[noreturn]] void Refuse(const YAML::Mark& mark) {
    if (Awaits(kModelsKey) || place_ == Place::kModels) {
      throw YAML::ParserException(mark,
                                  "models takes a list whose entries start with \"- model:\"");
    }
    if (!awaiting_value_) throw YAML::ParserException(mark, "expected a key");
    const std::string& key = entries().back().key;
    throw YAML::ParserException(mark,
                                key + " takes one plain value (only \"models\" takes a list)");
  }

  bool saw_document_ = false;
  Place place_ = Place::kOutside;
  bool awaiting_value_ = false;
};

}  // namespace

StatusOr<ConfigFile> ReadConfigFile(const std::filesystem::path& path) {
  RW_ASSIGN_OR_RETURN(const std::string bytes, ReadWholeFile(path, kMaxConfigBytes));
  const StatusOr<std::string> text = FromSavedText(bytes);
  RW_RETURN_IF_ERROR(WithContext(text.status(), path.string()));
  // Text copied from a web page has no-break spaces, which yaml-cpp does not take for spaces.
  std::istringstream stream(absl::StrReplaceAll(*text, {{"\xC2\xA0", " "}}));
  ConfigReader reader;
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(reader)) {
    }
  } catch (const YAML::Exception& error) {
    const bool tabs = absl::StrContains("\n" + *text, "\n\t");
    return InvalidArgument("{}, line {}: {}; the file is YAML, with lines of \"key: value\"{}",
                           path.string(), error.mark.line + 1, error.msg,
                           tabs ? ", indented by spaces and not tabs" : "");
  }
  return std::move(reader.config);
}

std::string SettingName(const std::string& key) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"_", "-"}});
}

}  // namespace ropewalk::server::cli
