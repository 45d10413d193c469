// Adds up a stream's messages into the answer that Generate gives.
#pragma once

#include "ropewalk/v1/generation.pb.h"

namespace ropewalk {

// The entry with this index in a list that is kept in order, added if it is new.
template <typename Entry>
Entry& EntryWithIndex(google::protobuf::RepeatedPtrField<Entry>& entries, int index) {
  int position = entries.size();
  while (position > 0 && entries[position - 1].index() > index) --position;
  if (position > 0 && entries[position - 1].index() == index) return entries[position - 1];
  entries.Add()->set_index(index);
  for (int i = entries.size() - 1; i > position; --i) entries.SwapElements(i - 1, i);
  return entries[position];
}

inline void AddPiece(const v1::Choice& piece, v1::Choice& total) {
  total.mutable_text()->append(piece.text());
  total.mutable_reasoning()->append(piece.reasoning());
  total.mutable_token_ids()->MergeFrom(piece.token_ids());
  total.mutable_logprobs()->MergeFrom(piece.logprobs());
  for (const v1::ToolCall& part : piece.tool_calls()) {
    v1::ToolCall& call = EntryWithIndex(*total.mutable_tool_calls(), part.index());
    call.mutable_id()->append(part.id());
    call.mutable_name()->append(part.name());
    call.mutable_arguments_json()->append(part.arguments_json());
  }
  if (piece.finish_reason() != v1::FINISH_REASON_UNSPECIFIED) {
    total.set_finish_reason(piece.finish_reason());
    total.set_stop_string(piece.stop_string());
  }
}

inline void AddPiece(const v1::GenerateStreamResponse& piece, v1::GenerateResponse& total) {
  if (piece.has_usage()) *total.mutable_usage() = piece.usage();
  if (piece.has_seed()) total.set_seed(piece.seed());
  if (!piece.warnings().empty()) *total.mutable_warnings() = piece.warnings();
  if (!piece.fingerprint().empty()) total.set_fingerprint(piece.fingerprint());
  if (!piece.model().empty()) total.set_model(piece.model());
  total.mutable_prompt_logprobs()->MergeFrom(piece.prompt_logprobs());
  for (const v1::Choice& part : piece.choices()) {
    AddPiece(part, EntryWithIndex(*total.mutable_choices(), part.index()));
  }
}

}  // namespace ropewalk
