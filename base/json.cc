#include "base/json.h"

#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "base/utf8.h"

namespace ropewalk {
namespace {

constexpr char kFieldPayload[] = "ropewalk/field";

template <typename Number>
std::optional<Number> ParseSpelling(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// Some languages write every number with a fraction.
std::optional<int64_t> ParseWhole(std::string_view text, double most) {
  const std::optional<double> value = ParseSpelling<double>(text);
  if (!value || std::abs(*value) > most || *value != std::trunc(*value)) return std::nullopt;
  return static_cast<int64_t>(*value);
}

JsonTree NumberTree(std::string_view text) {
  if (const auto whole = ParseSpelling<uint64_t>(text)) return *whole;
  if (const auto whole = ParseSpelling<int64_t>(text)) return *whole;
  double value = 0;
  return absl::SimpleAtod({text.data(), text.size()}, &value) ? value : 0.0;
}

}  // namespace

class JsonDocument::Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Builder(JsonDocument& document, const JsonRules& rules) : document_(document), rules_(rules) {}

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

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);  // the library's own error code
    document_.status_ =
        rules_.may_quote
            ? InvalidArgument("{} is not valid JSON: {}", rules_.what,
                              RepairUtf8(cause.substr(0, 200)))
            : InvalidArgument("{} is not valid JSON in UTF-8, at byte {}", rules_.what, position);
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
    if (open_.size() == rules_.max_depth) {
      document_.status_ =
          InvalidArgument("{} is nested more than {} deep", rules_.what, rules_.max_depth);
      return false;
    }
    open_.push_back(document_.nodes_.size());
    return Add(kind, "");
  }

  JsonDocument& document_;
  const JsonRules& rules_;
  std::vector<size_t> open_;
};

JsonDocument::JsonDocument(std::string_view text, const JsonRules& rules) : what_(rules.what) {
  Builder builder(*this, rules);
  if (!nlohmann::json::sax_parse(text, &builder)) nodes_.clear();
}

JsonDocument::JsonDocument(JsonView part) {
  if (!part.given()) return;
  const std::vector<Node>& all = part.document_->nodes_;
  nodes_.assign(all.begin() + part.node_, all.begin() + all[part.node_].end);
  const uint32_t start = nodes_.front().text_start;
  texts_.assign(part.document_->texts_, start,
                nodes_.back().text_start + nodes_.back().text_size - start);
  for (Node& node : nodes_) {
    node.end -= part.node_;
    node.text_start -= start;
  }
}

// Every value but the first follows one of these characters.
int64_t JsonDocument::BytesFor(std::string_view text) {
  const int64_t values = 1 + std::ranges::count_if(text, [](char c) {
                           return c == ',' || c == ':' || c == '[' || c == '{';
                         });
  return 2 * (values * int64_t{sizeof(Node)} + std::ssize(text));
}

JsonView JsonDocument::root() const { return {this, 0}; }

Status JsonDocument::CheckKeys(std::string_view what) const {
  for (uint32_t node = 0; node < nodes_.size(); ++node) {
    if (nodes_[node].kind != Kind::kObject) continue;
    size_t keys = 0;
    for (uint32_t key = node + 1; key < nodes_[node].end; key = nodes_[key + 1].end) ++keys;
    if (keys <= kMaxJsonKeys) continue;
    return InvalidArgument("{} has an object with more than {} keys", what, kMaxJsonKeys);
  }
  return OkStatus();
}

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

JsonTree JsonDocument::TreeOf(uint32_t node) const {
  const Kind kind = nodes_[node].kind;
  if (kind == Kind::kNull) return nullptr;
  if (kind == Kind::kBool) return TextOf(node) == "true";
  if (kind == Kind::kNumber) return NumberTree(TextOf(node));
  if (kind == Kind::kString) return TextOf(node);
  if (kind == Kind::kArray) {
    JsonTree::array_t items;
    for (uint32_t item = node + 1; item < nodes_[node].end; item = nodes_[item].end) {
      items.push_back(TreeOf(item));
    }
    return items;
  }
  // The library searches an ordered object for each new key, and copies its values whenever it
  // grows. Either is quadratic.
  std::map<std::string_view, uint32_t> values;
  for (uint32_t key = node + 1; key < nodes_[node].end; key = nodes_[key + 1].end) {
    values[TextOf(key)] = key + 1;
  }
  JsonTree::object_t object;
  object.reserve(values.size());
  for (uint32_t key = node + 1; key < nodes_[node].end; key = nodes_[key + 1].end) {
    if (const auto last = values.extract(TextOf(key)))
      object.emplace_back(last.key(), TreeOf(last.mapped()));
  }
  return object;
}

void JsonView::Fail(std::string_view complaint) const {
  if (!document_->status_.ok()) return;
  std::string path = document_->PathOf(node_);
  if (!lacking_.empty()) path += fmt::format("{}{}", path.empty() ? "" : ".", lacking_);
  document_->status_ = InvalidArgument("{} {}", path.empty() ? document_->what_ : path, complaint);
  document_->status_.SetPayload(kFieldPayload, absl::Cord(path));
}

bool JsonView::Expect(Kind expected) const {
  constexpr std::string_view kNames[] = {"null",     "true or false", "a number",
                                         "a string", "an array",      "an object"};
  if (given() && kind() != expected) {
    Fail(fmt::format("is {}, but must be {}",
                     is_bool() ? document_->TextOf(node_) : kNames[static_cast<int>(kind())],
                     kNames[static_cast<int>(expected)]));
  }
  return kind() == expected;
}

JsonView JsonView::operator[](std::string_view key) const {
  if (!lacking_.empty()) return *this;
  JsonView found(document_, node_, key);
  if (!Expect(Kind::kObject)) return found;
  const auto& nodes = document_->nodes_;
  for (uint32_t name = node_ + 1; name < nodes[node_].end; name = nodes[name + 1].end) {
    if (document_->TextOf(name) == key) found = {document_, name + 1};
  }
  return found;
}

JsonView JsonView::Required() const {
  if (!given()) Fail("is missing");
  return *this;
}

std::vector<JsonView> JsonView::Children(size_t max_entries, size_t nodes_per_entry) const {
  std::vector<JsonView> children;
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

std::vector<JsonView> JsonView::Items(size_t max_items) const {
  return Expect(Kind::kArray) ? Children(max_items, 1) : std::vector<JsonView>();
}

std::vector<std::pair<std::string_view, JsonView>> JsonView::Members(size_t max_members) const {
  if (!Expect(Kind::kObject)) return {};
  const std::vector<JsonView> children = Children(max_members, 2);
  std::vector<std::pair<std::string_view, JsonView>> members;
  for (size_t i = 0; i < children.size(); i += 2) {
    members.emplace_back(document_->TextOf(children[i].node_), children[i + 1]);
  }
  return members;
}

std::string JsonView::String() const {
  return std::string(Expect(Kind::kString) ? document_->TextOf(node_) : "");
}

std::optional<bool> JsonView::Bool() const {
  if (!Expect(Kind::kBool)) return std::nullopt;
  return document_->TextOf(node_) == "true";
}

std::optional<float> JsonView::Float() const {
  if (!Expect(Kind::kNumber)) return std::nullopt;
  const std::optional<double> value = ParseSpelling<double>(document_->TextOf(node_));
  if (value && std::abs(*value) <= std::numeric_limits<float>::max()) return *value;
  Fail(fmt::format("is {}, which is out of range", Excerpt(Text())));
  return std::nullopt;
}

std::optional<int> JsonView::Int() const {
  if (!Expect(Kind::kNumber)) return std::nullopt;
  if (const auto value = ParseWhole(document_->TextOf(node_), std::numeric_limits<int>::max())) {
    return static_cast<int>(*value);
  }
  Fail(fmt::format("is {}, but must be a whole number of 32 bits", Excerpt(Text())));
  return std::nullopt;
}

std::optional<uint64_t> JsonView::Bits() const {
  if (!Expect(Kind::kNumber)) return std::nullopt;
  if (const auto value = ParseSpelling<uint64_t>(document_->TextOf(node_))) return value;
  if (const auto value = ParseSpelling<int64_t>(document_->TextOf(node_))) return *value;
  if (const auto value = ParseWhole(document_->TextOf(node_), 0x1p53 - 1)) return *value;
  Fail(fmt::format("is {}, but must be a whole number of 64 bits", Excerpt(Text())));
  return std::nullopt;
}

std::string JsonView::OneOf(std::initializer_list<std::string_view> names) const {
  if (!Expect(Kind::kString)) return "";
  if (std::ranges::count(names, document_->TextOf(node_)) > 0) return String();
  Fail(fmt::format(R"(is "{}", but this server takes only "{}")", Excerpt(String()),
                   fmt::join(names, R"(", ")")));
  return "";
}

JsonDocument JsonView::ObjectCopy() const {
  return Expect(Kind::kObject) ? JsonDocument(*this) : JsonDocument();
}

std::string JsonView::ObjectText() const {
  if (!ObjectCopy().CheckKeys("it").ok()) {
    Fail(fmt::format("has an object with more than {} keys", kMaxJsonKeys));
  }
  return Text();
}

std::string JsonView::Text() const {
  if (!given()) return "null";
  std::string text;
  document_->Write(node_, text);
  return text;
}

JsonTree JsonView::Tree() const { return given() ? document_->TreeOf(node_) : nullptr; }

StatusOr<JsonDocument> ReadEmbeddedJson(std::string_view text, std::string_view what) {
  JsonDocument document(text, {.what = what, .max_depth = 128, .may_quote = true});
  RW_RETURN_IF_ERROR(document.status());
  RW_RETURN_IF_ERROR(document.CheckKeys(what));
  return document;
}

void AppendQuoted(std::string_view text, std::string& out) {
  std::string repaired;
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; })) {
    text = repaired = RepairUtf8(text);
  }
  out += '"';
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // Some readers of events end a line at the last three of these too.
    if (byte == '"' || byte == '\\') {
      out += {'\\', text[i]};
    } else if (byte == '\n') {
      out += "\\n";
    } else if (byte < 0x20) {
      out += fmt::format("\\u{:04x}", byte);
    } else if (byte == 0xC2 && text[i + 1] == '\x85') {
      out += "\\u0085";
      i += 1;
    } else if (byte == 0xE2 && text[i + 1] == '\x80' &&
               (text[i + 2] == '\xA8' || text[i + 2] == '\xA9')) {
      out += text[i + 2] == '\xA8' ? "\\u2028" : "\\u2029";
      i += 2;
    } else {
      out += text[i];
    }
  }
  out += '"';
}

std::string FaultyField(const Status& status) {
  return std::string(status.GetPayload(kFieldPayload).value_or(absl::Cord()));
}

}  // namespace ropewalk
