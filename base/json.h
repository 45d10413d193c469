// The reader of all JSON that a request holds. It keeps the order of keys and the spelling of
// numbers, in time and memory linear in the text.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

namespace ropewalk {

class JsonView;

// For code that compares or edits values. It finds a key by looking at each; see CheckKeys.
using JsonTree = nlohmann::ordered_json;

inline constexpr size_t kMaxJsonKeys = 4096;

struct JsonRules {
  std::string_view what = "the body";  // names the text in errors
  size_t max_depth = 64;
  bool may_quote = false;  // in an error; not if the text could be a prompt
};

// The first wrong field sticks as the document's error and later reads give empty values, so a
// parser is a plain list of its fields. One thread reads it at a time.
class JsonDocument {
 public:
  JsonDocument() = default;
  explicit JsonDocument(std::string_view text, const JsonRules& rules = {});
  // A copy that can outlast the part's own document. Empty if the part is not given.
  explicit JsonDocument(JsonView part);

  // The most memory that the document of this text takes.
  static int64_t BytesFor(std::string_view text);
  // What it takes beside its strings.
  int64_t index_bytes() const { return std::ssize(nodes_) * int64_t{sizeof(Node)}; }

  // Whether it has no value, not even null.
  bool empty() const { return nodes_.empty(); }
  JsonView root() const;
  const Status& status() const { return status_; }
  // Refuses an object of more than kMaxJsonKeys.
  Status CheckKeys(std::string_view what) const;

 private:
  friend class JsonView;
  class Builder;
  enum class Kind : uint8_t { kNull, kBool, kNumber, kString, kArray, kObject };
  // Values in the order of the text. An object's keys and values alternate.
  struct Node {
    Kind kind = Kind::kNull;
    uint32_t end = 0;  // the node after this one and all that it holds
    uint32_t text_start = 0;
    uint32_t text_size = 0;
  };

  std::string_view TextOf(uint32_t node) const;
  std::string PathOf(uint32_t node) const;
  void Write(uint32_t node, std::string& out) const;
  JsonTree TreeOf(uint32_t node) const;

  std::string what_;
  std::vector<Node> nodes_;
  std::string texts_;
  mutable Status status_;
};

// A value in a document, or a member that the document lacks.
class JsonView {
 public:
  bool present() const { return lacking_.empty() && !document_->empty(); }
  // Present, and not null.
  bool given() const { return kind() != Kind::kNull; }
  bool is_bool() const { return kind() == Kind::kBool; }
  bool is_number() const { return kind() == Kind::kNumber; }
  bool is_string() const { return kind() == Kind::kString; }
  bool is_array() const { return kind() == Kind::kArray; }
  bool is_object() const { return kind() == Kind::kObject; }

  // Of two equal keys, the later counts. `key` must outlive the result.
  JsonView operator[](std::string_view key) const;
  // This value if it is given, and otherwise `other`.
  JsonView Or(JsonView other) const { return given() ? *this : other; }
  // Fails if it is not given.
  JsonView Required() const;

  // Each fails if the value is of another type, and is empty if it is not given.
  std::vector<JsonView> Items(size_t max_items = SIZE_MAX) const;
  std::vector<std::pair<std::string_view, JsonView>> Members(size_t max_members = SIZE_MAX) const;
  std::string String() const;
  std::optional<bool> Bool() const;
  std::optional<float> Float() const;
  std::optional<int> Int() const;
  // From the least int64 to the greatest uint64, in two's complement.
  std::optional<uint64_t> Bits() const;
  std::string OneOf(std::initializer_list<std::string_view> names) const;
  JsonDocument ObjectCopy() const;
  // For ReadEmbeddedJson, so it also fails if there are too many keys.
  std::string ObjectText() const;

  // As JSON text; "null" if it is not given.
  std::string Text() const;
  // A key that is repeated keeps its first place and its last value.
  JsonTree Tree() const;

  // Makes "PATH complaint" the document's error.
  void Fail(std::string_view complaint) const;

 private:
  friend class JsonDocument;
  using Kind = JsonDocument::Kind;

  JsonView(const JsonDocument* document, uint32_t node, std::string_view lacking = {})
      : document_(document), node_(node), lacking_(lacking) {}
  Kind kind() const { return present() ? document_->nodes_[node_].kind : Kind::kNull; }
  // Whether it is given and of this kind.
  bool Expect(Kind expected) const;
  std::vector<JsonView> Children(size_t max_entries, size_t nodes_per_entry) const;

  const JsonDocument* document_;
  uint32_t node_;
  std::string_view lacking_;  // if set, the key that `node_` does not have
};

// For a schema or the like, which comes as text: it may be 128 deep, and its keys are checked.
StatusOr<JsonDocument> ReadEmbeddedJson(std::string_view text, std::string_view what);

// The path of the field that an error from a document is about; empty for any other error.
std::string FaultyField(const Status& status);

// Appends a JSON string. Bytes that are not UTF-8 become U+FFFD.
void AppendQuoted(std::string_view text, std::string& out);

}  // namespace ropewalk
