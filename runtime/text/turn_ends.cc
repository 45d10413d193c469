#include "runtime/text/turn_ends.h"

#include <algorithm>

#include "runtime/text/tokenizer_json.h"

namespace ropewalk {
namespace {

// Makes all of them special end tokens, unless the vocabulary lacks one.
bool AddEndsIfAllThere(std::initializer_list<std::string_view> pieces, TokenizerSpec& spec) {
  std::vector<int32_t> ids;
  for (const std::string_view piece : pieces) {
    const std::optional<int32_t> id = FindPiece(spec, piece);
    if (!id) return false;
    ids.push_back(*id);
  }
  for (const int32_t id : ids) {
    if (std::ranges::count(spec.end_ids, id) == 0) spec.end_ids.push_back(id);
    const auto added = std::ranges::find(spec.added, id, &AddedToken::id);
    (added != spec.added.end() ? *added : spec.added.emplace_back(AddedToken{id})).special = true;
  }
  return true;
}

}  // namespace

void SettleTurnEnds(TokenizerSpec& spec) {
  AddEndsIfAllThere({"<turn|>", "<|tool_response>", "<eos>"}, spec);
  if (!AddEndsIfAllThere({"<|return|>", "<|call|>"}, spec)) return;
  std::erase_if(spec.end_ids, [&](int32_t id) { return spec.pieces[id] == "<|end|>"; });
}

}  // namespace ropewalk
