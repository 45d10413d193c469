#include "server/http/json.h"

#include <absl/strings/cord.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "server/core/limits.h"
#include "server/http/json_text.h"

namespace ropewalk::http {
namespace {

constexpr char kFieldPayload[] = "ropewalk/field";

template <typename Number>
std::optional<Number> Parse(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// Some languages write every number with a fraction.
std::optional<int64_t> ParseWhole(std::string_view text, double most) {
  const std::optional<double> value = Parse<double>(text);
  if (!value || std::abs(*value) > most || *value != std::trunc(*value)) return std::nullopt;
  return static_cast<int64_t>(*value);
}

}  // namespace

class JsonDocument::Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Builder(JsonDocument& document) : document_(document) {}

  bool null() override { return Add(Kind::kNull, "null"); }
  bool boolean(bool value) override { return Add(Kind::kBool, value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return Add(Kind::kNumber, std::to_string(value)); }
  bool number_unsigned(uint64_t value) override {
    return Add(Kind::kNumber, std::to_string(value));
  }
  bool number_float(double /*value*/, const std::string& source) override {
    return Add(Kind::kNumber, source);
  }
  bool string(std::string& value) override { return Add(Kind::kString, value); }
  bool key(std::string& value) override { return string(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return Open(Kind::kArray); }
  bool start_object(size_t /*size*/) override { return Open(Kind::kObject); }
  bool end_object() override { return end_array(); }

  bool end_array() override {
    document_.nodes_[open_.back()].end = document_.nodes_.size();
    open_.pop_back();
    return true;
  }

  // The parser's own message quotes the text, which may be a prompt.
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    document_.status_ =
        InvalidArgument("{} is not valid JSON in UTF-8, at byte {}", document_.what_, position);
    return false;
  }

 private:
  bool Add(Kind kind, std::string_view text) {
    document_.nodes_.push_back({kind, static_cast<uint32_t>(document_.nodes_.size() + 1),
                                static_cast<uint32_t>(document_.texts_.size()),
                                static_cast<uint32_t>(text.size())});
    document_.texts_ += text;
    return true;
  }

  bool Open(Kind kind) {
    if (open_.size() == kMaxDepth) {
      document_.status_ =
          InvalidArgument("{} is nested more than {} deep", document_.what_, kMaxDepth);
      return false;
    }
    open_.push_back(document_.nodes_.size());
    return Add(kind, "");
  }

  JsonDocument& document_;
  std::vector<size_t> open_;
};

JsonDocument::JsonDocument(std::string_view text, std::string_view what) : what_(what) {
  Builder builder(*this);
  if (!nlohmann::json::sax_parse(text, &builder)) nodes_ = {{Kind::kNull, 1}};
}

// Every value but the first follows one of these characters.
int64_t JsonDocument::BytesFor(std::string_view text) {
  const int64_t values = 1 + std::ranges::count_if(text, [](char c) {
                           return c == ',' || c == ':' || c == '[' || c == '{';
                         });
  return 2 * (values * int64_t{sizeof(Node)} + std::ssize(text));
}

Json JsonDocument::root() { return {this, 0}; }

std::string_view JsonDocument::TextOf(uint32_t node) const {
  return std::string_view(texts_).substr(nodes_[node].text_start, nodes_[node].text_size);
}

std::string JsonDocument::PathOf(uint32_t node) const {
  std::string path;
  for (uint32_t parent = 0; parent != node;) {
    uint32_t child = parent + 1;
    size_t index = 0;
    for (; nodes_[child].end <= node; child = nodes_[child].end) ++index;
    path += nodes_[parent].kind == Kind::kArray
                ? fmt::format("[{}]", index)
                : (path.empty() ? "" : ".") + Excerpt(TextOf(child - 1));
    parent = child;
  }
  return path;
}

void JsonDocument::Write(uint32_t node, std::string& out) const {
  const Kind kind = nodes_[node].kind;
  if (kind == Kind::kString) return AppendQuoted(TextOf(node), out);
  out += TextOf(node);
  if (kind != Kind::kArray && kind != Kind::kObject) return;
  out += kind == Kind::kArray ? '[' : '{';
  size_t index = 0;
  for (uint32_t child = node + 1; child < nodes_[node].end; child = nodes_[child].end, ++index) {
    if (index > 0) out += kind == Kind::kObject && index % 2 == 1 ? ':' : ',';
    Write(child, out);
  }
  out += kind == Kind::kArray ? ']' : '}';
}

void Json::Fail(std::string_view complaint) const {
  if (!document_->status_.ok()) return;
  std::string path = document_->PathOf(node_);
  if (!lacking_.empty()) path += fmt::format("{}{}", path.empty() ? "" : ".", lacking_);
  document_->status_ = InvalidArgument("{} {}", path.empty() ? document_->what_ : path, complaint);
  document_->status_.SetPayload(kFieldPayload, absl::Cord(path));
}

bool Json::Expect(Kind expected) const {
  constexpr std::string_view kNames[] = {"null",     "true or false", "a number",
                                         "a string", "an array",      "an object"};
  if (given() && kind() != expected) {
    Fail(fmt::format("is {}, but must be {}",
                     is_bool() ? document_->TextOf(node_) : kNames[static_cast<int>(kind())],
                     kNames[static_cast<int>(expected)]));
  }
  return kind() == expected;
}

Json Json::operator[](std::string_view key) const {
  if (!lacking_.empty()) return *this;
  Json found(document_, node_, key);
  if (!Expect(Kind::kObject)) return found;
  const auto& nodes = document_->nodes_;
  for (uint32_t name = node_ + 1; name < nodes[node_].end; name = nodes[name + 1].end) {
    if (document_->TextOf(name) == key) found = {document_, name + 1};
  }
  return found;
}

Json Json::Required() const {
  if (!given()) Fail("is missing");
  return *this;
}

std::vector<Json> Json::Children(size_t max_entries, size_t nodes_per_entry) const {
  std::vector<Json> children;
  const auto& nodes = document_->nodes_;
  for (uint32_t child = node_ + 1; child < nodes[node_].end; child = nodes[child].end) {
    if (children.size() / nodes_per_entry == max_entries) {
      Fail(fmt::format("has more than the {} entries allowed", max_entries));
      return {};
    }
    children.push_back({document_, child});
  }
  return children;
}

std::vector<Json> Json::Items(size_t max_items) const {
  return Expect(Kind::kArray) ? Children(max_items, 1) : std::vector<Json>();
}

std::vector<std::pair<std::string_view, Json>> Json::Members(size_t max_members) const {
  if (!Expect(Kind::kObject)) return {};
  const std::vector<Json> children = Children(max_members, 2);
  std::vector<std::pair<std::string_view, Json>> members;
  for (size_t i = 0; i < children.size(); i += 2) {
    members.emplace_back(document_->TextOf(children[i].node_), children[i + 1]);
  }
  return members;
}

std::string Json::String() const {
  return std::string(Expect(Kind::kString) ? document_->TextOf(node_) : "");
}

std::optional<bool> Json::Bool() const {
  if (!Expect(Kind::kBool)) return std::nullopt;
  return document_->TextOf(node_) == "true";
}

std::optional<float> Json::Float() const {
  if (!Expect(Kind::kNumber)) return std::nullopt;
  const std::optional<double> value = Parse<double>(document_->TextOf(node_));
  if (value && std::abs(*value) <= std::numeric_limits<float>::max()) return *value;
  Fail(fmt::format("is {}, which is out of range", Excerpt(Text())));
  return std::nullopt;
}

std::optional<int> Json::Int() const {
  if (!Expect(Kind::kNumber)) return std::nullopt;
  if (const auto value = ParseWhole(document_->TextOf(node_), std::numeric_limits<int>::max())) {
    return static_cast<int>(*value);
  }
  Fail(fmt::format("is {}, but must be a whole number of 32 bits", Excerpt(Text())));
  return std::nullopt;
}

std::optional<uint64_t> Json::Bits() const {
  if (!Expect(Kind::kNumber)) return std::nullopt;
  if (const auto value = Parse<uint64_t>(document_->TextOf(node_))) return value;
  if (const auto value = Parse<int64_t>(document_->TextOf(node_))) return *value;
  if (const auto value = ParseWhole(document_->TextOf(node_), 0x1p53 - 1)) return *value;
  Fail(fmt::format("is {}, but must be a whole number of 64 bits", Excerpt(Text())));
  return std::nullopt;
}

std::string Json::OneOf(std::initializer_list<std::string_view> names) const {
  if (!Expect(Kind::kString)) return "";
  std::string listed;
  for (const std::string_view name : names) {
    if (name == document_->TextOf(node_)) return std::string(name);
    listed += fmt::format("{}\"{}\"", listed.empty() ? "" : ", ", name);
  }
  Fail(fmt::format("is \"{}\", but this server takes only {}", Excerpt(String()), listed));
  return "";
}

std::string Json::ObjectText() const { return Expect(Kind::kObject) ? Text() : ""; }

std::string Json::Text() const {
  if (!given()) return "null";
  std::string text;
  document_->Write(node_, text);
  return text;
}

std::string FaultyField(const Status& status) {
  return std::string(status.GetPayload(kFieldPayload).value_or(absl::Cord()));
}

}  // namespace ropewalk::http
