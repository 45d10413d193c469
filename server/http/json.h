// A request's JSON, read field by field. The first wrong field sticks as the document's error and
// later reads give empty values, so a route's parser is a plain list of its fields.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

namespace ropewalk::http {

class Json;

// Keeps the order of keys and the spelling of numbers, in time and memory linear in the text.
class JsonDocument {
 public:
  static constexpr size_t kMaxDepth = 64;

  // `what` names the text in errors.
  explicit JsonDocument(std::string_view text, std::string_view what = "the body");
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;

  // The most memory that the document of this text takes.
  static int64_t BytesFor(std::string_view text);

  Json root();
  const Status& status() const { return status_; }

 private:
  friend class Json;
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

  std::string what_;
  std::vector<Node> nodes_;
  std::string texts_;
  Status status_;
};

// A value in a document, or a member that the document lacks. Null counts as lacking.
class Json {
 public:
  bool given() const { return kind() != Kind::kNull; }
  bool is_bool() const { return kind() == Kind::kBool; }
  bool is_number() const { return kind() == Kind::kNumber; }
  bool is_string() const { return kind() == Kind::kString; }
  bool is_array() const { return kind() == Kind::kArray; }
  bool is_object() const { return kind() == Kind::kObject; }

  // Of two equal keys, the later counts. `key` must outlive the result.
  Json operator[](std::string_view key) const;
  // This value if it is given, and otherwise `other`.
  Json Or(Json other) const { return given() ? *this : other; }
  // Fails if it is not given.
  Json Required() const;

  // Each fails if the value is of another type, and is empty if it is not given.
  std::vector<Json> Items(size_t max_items = SIZE_MAX) const;
  std::vector<std::pair<std::string_view, Json>> Members(size_t max_members = SIZE_MAX) const;
  std::string String() const;
  std::optional<bool> Bool() const;
  std::optional<float> Float() const;
  std::optional<int> Int() const;
  // From the least int64 to the greatest uint64, in two's complement.
  std::optional<uint64_t> Bits() const;
  std::string OneOf(std::initializer_list<std::string_view> names) const;
  // An object's JSON text.
  std::string ObjectText() const;

  // As JSON text; "null" if it is not given.
  std::string Text() const;

  // Makes "PATH complaint" the document's error.
  void Fail(std::string_view complaint) const;

 private:
  friend class JsonDocument;
  using Kind = JsonDocument::Kind;

  Json(JsonDocument* document, uint32_t node, std::string_view lacking = {})
      : document_(document), node_(node), lacking_(lacking) {}
  Kind kind() const { return lacking_.empty() ? document_->nodes_[node_].kind : Kind::kNull; }
  // Whether it is given and of this kind.
  bool Expect(Kind expected) const;
  std::vector<Json> Children(size_t max_entries, size_t nodes_per_entry) const;

  JsonDocument* document_;
  uint32_t node_;
  std::string_view lacking_;  // if set, the key that `node_` does not have
};

// The path of the field that an error from a document is about; empty for any other error.
std::string FaultyField(const Status& status);

}  // namespace ropewalk::http
