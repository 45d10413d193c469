#include "server/cli/setting.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace ropewalk::server::cli {
namespace {

std::string Folded(std::string_view word) {
  std::string folded = absl::AsciiStrToLower(std::string(word));
  std::ranges::replace(folded, '_', '-');
  return folded;
}

}  // namespace

Status ReadText(SettingValue value, std::string& out) {
  out = value;
  return OkStatus();
}

Status ReadInt(SettingValue value, int least, int most, int& out) {
  if (absl::SimpleAtoi(value, &out) && out >= least && out <= most) return OkStatus();
  return InvalidArgument("it must be a whole number from {} to {}", least, most);
}

Status ReadNumber(SettingValue value, double least, double most, double& out) {
  if (absl::SimpleAtod(value, &out) && out >= least && out <= most) return OkStatus();
  return InvalidArgument("it must be a number from {} to {}", least, most);
}

Status ReadBool(SettingValue value, bool& out) {
  const StatusOr<int> word = ReadWord(value, {"off", "on", "false", "true", "no", "yes", "0", "1"});
  if (!word.ok()) return InvalidArgument("it must be on or off");
  out = *word % 2 == 1;
  return OkStatus();
}

Status ReadSize(SettingValue value, int64_t& out) {
  RW_ASSIGN_OR_RETURN(out, ParseByteSize(value));
  return OkStatus();
}

Status ReadSeconds(SettingValue value, int least, int most, std::chrono::seconds& out) {
  const std::map<std::string, int64_t> units = {{"", 1},   {"s", 1},    {"sec", 1},
                                                {"m", 60}, {"min", 60}, {"h", 3600}};
  const size_t digits = std::min(value.find_first_not_of("0123456789"), value.size());
  const auto unit =
      units.find(absl::AsciiStrToLower(absl::StripAsciiWhitespace(value.substr(digits))));
  int count = 0;
  if (unit != units.end() && absl::SimpleAtoi(value.substr(0, digits), &count)) {
    out = std::chrono::seconds(count * unit->second);
    if (out.count() >= least && out.count() <= most) return OkStatus();
  }
  return InvalidArgument("it must be from {} to {} seconds, written as 90, 90s, 5m or 1h", least,
                         most);
}

StatusOr<int> ReadWord(SettingValue value, std::initializer_list<std::string_view> words) {
  std::string all;
  int place = 0;
  for (const std::string_view word : words) {
    if (Folded(word) == Folded(value)) return place;
    if (place++ > 0) all += place == std::ssize(words) ? " or " : ", ";
    all += word;
  }
  return InvalidArgument("it must be {}", all);
}

std::vector<std::string> ReadList(SettingValue value) {
  return absl::StrSplit(value, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
}

StatusOr<int64_t> ParseByteSize(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(std::string(text));
  const size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const std::string unit(absl::StripAsciiWhitespace(lower.substr(digits)));

  std::map<std::string, double> units = {{"", 1}, {"b", 1}};
  int power = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, ++power);
    units[prefix + "b"] = std::pow(1000, power);
  }
  double number = 0;
  if (absl::SimpleAtod(lower.substr(0, digits), &number) && units.contains(unit)) {
    const double bytes = number * units[unit];
    if (bytes < 0x1p60 && (bytes >= 1 || number == 0)) return static_cast<int64_t>(bytes);
  }
  return InvalidArgument("it must be a size such as 512MiB or 2GB");
}

}  // namespace ropewalk::server::cli
