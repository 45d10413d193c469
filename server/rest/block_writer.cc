#include "server/rest/block_writer.h"

namespace ropewalk::server::rest {

JsonText ArgumentsObject(const Block& call) {
  JsonDocument document(call.content);
  return document.root().is_object() ? JsonText::Raw(document.root().Text()) : Object();
}

std::string BlockWriter::Events(size_t /*prompt*/, const api::GenerationEvent& event) {
  std::string events;
  if (event.header) {
    header_ = *event.header;
    events = Begin();
  }
  for (const api::ChoicePiece& piece : event.choices) Add(piece, &events);
  return events;
}

std::string BlockWriter::LastEvents(const api::TokenUsage& usage) {
  const std::string closing = Close(blocks_.back());
  return closing + End(usage);
}

JsonText BlockWriter::Whole(std::span<const api::GenerationEvent> answers,
                            const api::TokenUsage& usage) {
  header_ = *answers[0].header;
  Add(answers[0].choices[0], nullptr);
  return Finished(usage);
}

void BlockWriter::Add(const api::ChoicePiece& piece, std::string* events) {
  const auto open = [&](Block block) {
    if (events != nullptr && !blocks_.empty()) *events += Close(blocks_.back());
    block.index = blocks_.size();
    blocks_.push_back(std::move(block));
    if (events != nullptr) *events += Open(blocks_.back());
  };
  const auto fill = [&](Block::Kind kind, const std::string& more) {
    if (more.empty()) return;
    if (blocks_.empty() || blocks_.back().kind != kind) open({kind});
    blocks_.back().content += more;
    if (events != nullptr) *events += Fill(blocks_.back(), more);
  };

  fill(Block::Kind::kReasoning, piece.reasoning);
  fill(Block::Kind::kText, piece.text);
  for (const chat::ToolCallDelta& call : piece.tool_calls) {
    if (!call.id.empty()) open({.kind = Block::Kind::kCall, .call_id = call.id, .name = call.name});
    fill(Block::Kind::kCall, call.arguments);
  }
  if (!piece.finish_reason) return;
  finish_reason_ = piece.finish_reason;
  stop_string_ = piece.stop_string;
  // Callers take the first block without looking.
  if (blocks_.empty()) open({Block::Kind::kText});
}

}  // namespace ropewalk::server::rest
