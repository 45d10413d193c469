
#include <algorithm>
#include <map>

#include "runtime/text/grammar/schema_document.h"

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

std::map<std::string_view, StringFormat> MakeFormats() {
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
  // Two hyphens in third place mark Punycode, which no expression can check.
  const std::string hostname = R"((?!(.*\.)?..--)()" + label + "|" + domain + ")";
  const auto in_uri = [&](const std::string& more) {
    return R"(([\w.~!$&'()*+,;=)" + more + "-]|%" + hex + "{2})";
  };
  const std::string query = R"((\?)" + in_uri(":@/?") + "*)?(#" + in_uri(":@/?") + "*)?";
  const std::string path = "(/" + in_uri(":@/") + "*)?";
  const std::string authority = "//(" + in_uri(":") + "+@)?" + in_uri("") + R"(*(:\d+)?)" + path;
  const std::string rooted = "/(" + in_uri(":@") + "+" + path + ")?";
  const std::string scheme = "[a-zA-Z][a-zA-Z0-9+.-]*:";
  const std::string uri =
      scheme + "(" + authority + "|" + rooted + "|" + in_uri(":@") + "+" + path + ")" + query;
  const std::string relative =
      "(" + authority + "|" + rooted + "|" + in_uri("@") + "+" + path + ")?" + query;
  const std::string pointer = "(/([^/~]|~[01])*)*";
  const std::string variable = R"(\w+(\.\w+)*(\*|:[1-9]\d{0,3})?)";
  // Groups do not nest, and a class has only the usual ranges.
  const std::string escape = R"(\\[dDwWsS.*+?()[\]{}|^$/\\])";
  const std::string in_class =
      R"(\[\^?(a-z|A-Z|a-f|A-F|0-9|1-9|[\w .,:@/+*]|)" + escape + R"()+-?\])";
  const std::string unit = R"(([^\\[\](){}*+?|^$]|)" + escape + "|" + in_class + ")";
  const std::string count = R"((([*+?]|\{\d{1,3},?\}|\{[01],[1-9]\d?\})\??)?)";
  const std::string flat = "(" + unit + count + "|[|^$])";
  const auto uuid = [&](const std::string& version, const std::string& variant) {
    return hex + "{8}-" + hex + "{4}-" + version + hex + "{3}-" + variant + hex + "{3}-" + hex +
           "{12}";
  };

  const std::string day = R"(^\d{4}-\d\d-\d\d)";
  std::map<std::string_view, StringFormat> formats = {
      {"date", {date, day + "$"}},
      {"time", {time, R"(^\d\d:\d\d:)"}},
      {"date-time", {date + "T" + time, day + "."}},
      {"duration", {"P(" + days + "(" + hours + ")?|" + hours + R"(|\d{1,4}W))", R"(^[pP][\dtT])"}},
      {"email", {atom + R"((\.)" + atom + ")*@(" + any_label + R"(\.)+[a-zA-Z]{2,})", "@"}},
      {"hostname", {hostname, R"(^(?!\d+(\.\d+){3}$)[\w.-]+$)"}},
      {"idn-hostname", {hostname, R"(^[^ /:@]+$)"}},
      {"ipv4", {octet + R"((\.)" + octet + "){3}", R"(^\d+(\.\d+){3}$)"}},
      {"ipv6", {Ipv6(), R"(^[\da-fA-F]*:[\da-fA-F:.]+$)"}},
      {"uuid", {uuid(hex, hex), "^" + uuid(hex, hex) + "$"}},
      {"uuid4", {uuid("4", "[89abAB]"), "^" + uuid(hex, hex) + "$"}},
      {"uri", {uri, "^" + scheme + "[^ ]*$"}},
      {"uri-reference", {uri + "|" + relative, "^[^ ]*$"}},
      {"uri-template",
       {"([\\w.~!$&()*+,;=:@/?#-]|%" + hex + R"({2}|\{[+#./;?&]?)" + variable + "(," + variable +
            R"()*\})*)",
        "^[^ ]*$"}},
      {"json-pointer", {pointer, "^(/|$)"}},
      {"relative-json-pointer", {R"((0|[1-9]\d*)(#|)" + pointer + ")", R"(^\d)"}},
      {"regex", {"(" + flat + R"(|\((\?:)?)" + flat + R"(*\))" + count + ")*", ""}},
      {"byte",
       {"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", R"(^[A-Za-z0-9+/=\s]*$)"}},
  };
  formats["idn-email"] = formats["email"];
  formats["iri"] = formats["url"] = formats["uri"];
  formats["iri-reference"] = formats["uri-reference"];
  return formats;
}

}  // namespace

const StringFormat* FindFormat(std::string_view name) {
  static const std::map<std::string_view, StringFormat> formats = MakeFormats();
  const auto found = formats.find(name);
  return found == formats.end() ? nullptr : &found->second;
}

}  // namespace ropewalk::grammar
