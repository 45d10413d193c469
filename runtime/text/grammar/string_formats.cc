#include "runtime/text/grammar/string_formats.h"

#include <algorithm>
#include <map>

namespace ropewalk::grammar {
namespace {

std::string Ipv6() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int least, int most) {
    if (most == 0) return std::string();
    return "(" + group + "(:" + group + "){" + std::to_string(std::max(least - 1, 0)) + "," +
           std::to_string(most - 1) + "})" + (least == 0 ? "?" : "");
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before < 8; ++before) {
    pattern += "|" + groups(before, before) + "::" + groups(0, 7 - before);
  }
  return pattern;
}

std::map<std::string_view, std::string> MakePatterns() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30))"
      R"(|(0[13578]|1[02])-31)|([1-9]\d)" +
      fourth + "|([2468][048]|[13579][26])00)-02-29)";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
  const std::string hours = R"(T(\d{1,4}H(\d{1,4}M(\d{1,4}S)?)?|\d{1,4}M(\d{1,4}S)?|\d{1,4}S))";
  const std::string days = R"((\d{1,4}Y(\d{1,4}M(\d{1,4}D)?)?|\d{1,4}M(\d{1,4}D)?|\d{1,4}D))";
  // With at most 40 characters in each of 6 labels, a name is within the limit of 253.
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,38}[a-zA-Z0-9])?";
  const std::string domain = "(" + label + R"(\.){1,5}[a-zA-Z]{2,24})";
  // Without the counts, which would multiply with those of a maxLength.
  const std::string any_label = "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*";
  const std::string atom = R"([\w%+'-]+)";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string hex = "[0-9a-fA-F]";
  const std::string in_path = R"(([\w.~!$&'()*+,;=:@-]|%)" + hex + "{2})";
  const std::string query = R"((\?()" + in_path + "|[/?])*)?(#(" + in_path + "|[/?])*)?";
  const std::string path = "(/" + in_path + "+)*/?";
  const std::string uri = "[a-z][a-z0-9+.-]{0,15}://" + any_label + R"((\.)" + any_label +
                          R"()*(:[1-9]\d{0,3})?)" + path + query;
  const auto uuid = [&](const std::string& version, const std::string& variant) {
    return hex + "{8}-" + hex + "{4}-" + version + hex + "{3}-" + variant + hex + "{3}-" + hex +
           "{12}";
  };

  std::map<std::string_view, std::string> patterns = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", "P(" + days + "(" + hours + ")?|" + hours + R"(|\d{1,4}W))"},
      {"email", atom + R"((\.)" + atom + ")*@(" + any_label + R"(\.)+[a-zA-Z]{2,})"},
      {"hostname", label + "|" + domain},
      {"ipv4", octet + R"((\.)" + octet + "){3}"},
      {"ipv6", Ipv6()},
      {"uuid", uuid(hex, hex)},
      {"uuid4", uuid("4", "[89abAB]")},
      {"uri", uri},
      {"uri-reference", uri + "|" + path + query},
      {"json-pointer", "(/([^/~]|~[01])*)*"},
      {"byte", "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"},
  };
  patterns["idn-email"] = patterns["email"];
  patterns["iri"] = patterns["url"] = uri;
  patterns["iri-reference"] = patterns["uri-reference"];
  return patterns;
}

}  // namespace

std::optional<std::string> FormatPattern(std::string_view format) {
  static const std::map<std::string_view, std::string> patterns = MakePatterns();
  const auto found = patterns.find(format);
  return found == patterns.end() ? std::nullopt : std::optional(found->second);
}

bool IsDescriptiveFormat(std::string_view format) {
  constexpr std::string_view kFormats[] = {"binary", "password", "path", "file-path",
                                           "directory-path"};
  return std::ranges::count(kFormats, format) > 0;
}

}  // namespace ropewalk::grammar
