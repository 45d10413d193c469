// One row of a table of settings, and the parsers that rows share. A row is a flag of `serve`, a
// ROPEWALK_ variable and a config key.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace ropewalk::server::cli {

// Values arrive trimmed and never empty. An error finishes the sentence `NAME is "VALUE", but `.
using SettingValue = const std::string&;

template <typename Target>
struct Setting {
  const char* name;  // such as "max-context"
  Status (*read)(SettingValue, Target&);
  const char* help;
  bool serve_only = false;  // of a model's setting: `perplexity` does not take it
};
inline constexpr bool kServeOnly = true;

Status ReadText(SettingValue value, std::string& out);
Status ReadInt(SettingValue value, int least, int most, int& out);
Status ReadNumber(SettingValue value, double least, double most, double& out);
// on, true, yes or 1, and their opposites, in any case.
Status ReadBool(SettingValue value, bool& out);
Status ReadSize(SettingValue value, int64_t& out);
// "90", "90s", "5m" or "2 h".
Status ReadSeconds(SettingValue value, int least, int most, std::chrono::seconds& out);
// The place of `value` among `words`, in any case and with _ for -.
StatusOr<int> ReadWord(SettingValue value, std::initializer_list<std::string_view> words);
// Split at commas and white space.
std::vector<std::string> ReadList(SettingValue value);

// "1048576", "512MiB", "1.5 GB" or "4g". KB, MB, GB and TB are powers of 1000; the rest, of 1024.
StatusOr<int64_t> ParseByteSize(std::string_view text);

// Readers for a member: {"port", IntMember<&Options::port, 0, 65535>, "Help"}.
template <auto kMember, int kLeast, int kMost, typename Target>
Status IntMember(SettingValue value, Target& target) {
  return ReadInt(value, kLeast, kMost, target.*kMember);
}

template <auto kMember, int kLeast, int kMost, typename Target>
Status SecondsMember(SettingValue value, Target& target) {
  return ReadSeconds(value, kLeast, kMost, target.*kMember);
}

template <auto kMember, typename Target>
Status TextMember(SettingValue value, Target& target) {
  return ReadText(value, target.*kMember);
}

template <auto kMember, typename Target>
Status SizeMember(SettingValue value, Target& target) {
  return ReadSize(value, target.*kMember);
}

template <auto kMember, typename Target>
Status BoolMember(SettingValue value, Target& target) {
  return ReadBool(value, target.*kMember);
}

}  // namespace ropewalk::server::cli
