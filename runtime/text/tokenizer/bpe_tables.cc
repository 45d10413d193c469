
#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "runtime/formats/json_file.h"
#include "runtime/text/tokenizer/tokenizer_json.h"

namespace ropewalk::text {
namespace {

class TableScanner {
 public:
  TableScanner(std::string_view json, TokenizerSpec& spec) : json_(json), spec_(spec) {}

  StatusOr<std::string> Run() {
    RW_RETURN_IF_ERROR(Members([this](std::string_view key) {
      if (key != "model" || Peek() != '{') return SkipValue();
      return Members([this](std::string_view field) { return ModelField(field); });
    }));
    return rest_.append(json_.substr(copied_));
  }

 private:
  // The next byte that is not white space; 0 at the end.
  char Peek() {
    for (; at_ < json_.size(); ++at_) {
      const char c = json_[at_];
      if (c != ' ' && c != '\n' && c != '\r' && c != '\t') return c;
    }
    return 0;
  }

  bool Take(char c) {
    if (Peek() != c) return false;
    ++at_;
    return true;
  }

  Status Expected(std::string_view what) const {
    const std::string_view before = json_.substr(0, at_);
    return InvalidArgument("invalid JSON: expected {} on line {}", what,
                           std::ranges::count(before, '\n') + 1);
  }

  Status Expect(char c) { return Take(c) ? OkStatus() : Expected(fmt::format("'{}'", c)); }

  Status String(std::string_view& text) {
    if (!Take('"')) return Expected("a string");
    const size_t begin = at_;
    bool escaped = false;
    for (; at_ < json_.size() && json_[at_] != '"'; ++at_) {
      if (json_[at_] != '\\') continue;
      escaped = true;
      ++at_;
    }
    if (at_ >= json_.size()) return Expected("the end of a string");
    text = json_.substr(begin, at_++ - begin);
    if (!escaped) return OkStatus();
    if (std::ssize(*spec_.storage) > formats::kMaxJsonValues) {
      return InvalidArgument("more than {} strings have escapes", formats::kMaxJsonValues);
    }

    const auto value = nlohmann::json::parse(json_.substr(begin - 1, text.size() + 2), nullptr,
                                             /*allow_exceptions=*/false);
    if (!value.is_string()) return Expected("a valid escape");
    text = spec_.Keep(value.get<std::string>());
    return OkStatus();
  }

  template <typename ReadItem>
  Status Items(char open, char close, const ReadItem& read_item) {
    RW_RETURN_IF_ERROR(Expect(open));
    if (Take(close)) return OkStatus();
    do {
      RW_RETURN_IF_ERROR(read_item());
    } while (Take(','));
    return Expect(close);
  }

  template <typename ReadValue>
  Status Members(const ReadValue& read_value) {
    return Items('{', '}', [&] {
      std::string_view key;
      RW_RETURN_IF_ERROR(String(key));
      RW_RETURN_IF_ERROR(Expect(':'));
      return read_value(key);
    });
  }

  // Only finds the value's end. The JSON library checks it later.
  Status SkipValue() {
    for (int64_t depth = 0;;) {
      const char c = Peek();
      if (c == 0) return Expected("more");
      const bool closes = c == '}' || c == ']';
      if (depth == 0 && (closes || c == ',')) return OkStatus();
      if (c == '"') {
        std::string_view ignored;
        RW_RETURN_IF_ERROR(String(ignored));
      } else {
        depth += c == '{' || c == '[' ? 1 : closes ? -1 : 0;
        ++at_;
      }
    }
  }

  Status VocabEntry(std::string_view piece) {
    Peek();
    int64_t id = 0;
    const auto [end, error] = std::from_chars(json_.data() + at_, json_.data() + json_.size(), id);
    if (error != std::errc()) return Expected("a token id");
    at_ = end - json_.data();
    if (Peek() != ',' && Peek() != '}') return Expected("a whole token id, then ',' or '}'");
    return PlacePiece(piece, id, spec_);
  }

  // Either "left right" or ["left", "right"].
  Status MergeEntry() {
    if (spec_.merges.size() == kMaxMerges) {
      return InvalidArgument("there are more than {} merges", kMaxMerges);
    }
    Merge& merge = spec_.merges.emplace_back();
    if (Take('[')) {
      RW_RETURN_IF_ERROR(String(merge.first));
      RW_RETURN_IF_ERROR(Expect(','));
      RW_RETURN_IF_ERROR(String(merge.second));
      return Expect(']');
    }
    RW_RETURN_IF_ERROR(String(merge.first));
    RW_ASSIGN_OR_RETURN(merge, SplitMerge(merge.first));
    return OkStatus();
  }

  Status ModelField(std::string_view field) {
    const bool vocab = field == "vocab" && Peek() == '{';
    const bool merges = field == "merges" && Peek() == '[';
    if (!vocab && !merges) return SkipValue();

    const size_t begin = at_;
    const Status status = vocab ? Members([this](std::string_view key) { return VocabEntry(key); })
                                : Items('[', ']', [this] { return MergeEntry(); });
    RW_RETURN_IF_ERROR(WithContext(status, fmt::format("model.{}", field)));
    rest_.append(json_.substr(copied_, begin - copied_)).append("null");
    copied_ = at_;
    return OkStatus();
  }

  std::string_view json_;
  TokenizerSpec& spec_;
  size_t at_ = 0;
  std::string rest_;
  size_t copied_ = 0;  // how much of json_ is accounted for in rest_
};

}  // namespace

StatusOr<std::string> TakeBpeTables(std::string_view json, TokenizerSpec& spec) {
  return TableScanner(json, spec).Run();
}

Status PlacePiece(std::string_view piece, int64_t id, TokenizerSpec& spec) {
  if (id < 0 || id >= kMaxTokens) {
    return InvalidArgument("token '{:.80}' has id {}; expected 0 to {}", piece, id, kMaxTokens - 1);
  }
  if (id >= std::ssize(spec.pieces)) spec.pieces.resize(id + 1);
  if (!spec.pieces[id].empty()) {
    return InvalidArgument("tokens '{:.80}' and '{:.80}' both have id {}", spec.pieces[id], piece,
                           id);
  }
  spec.pieces[id] = piece;
  return OkStatus();
}

}  // namespace ropewalk::text
