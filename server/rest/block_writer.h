// What OpenAI's responses and Anthropic's messages share: an answer is a row of blocks, and in a
// stream each is opened, filled and closed before the next.
#pragma once

#include <string>
#include <vector>

#include "server/rest/generation_api.h"

namespace ropewalk::server::rest {

struct Block {
  enum class Kind { kReasoning, kText, kCall };
  Kind kind = Kind::kText;
  size_t index = 0;
  std::string content;  // text, or a call's arguments
  std::string call_id;
  std::string name;
};

// Empty if the call was cut short, for the fields that must hold an object.
JsonText ArgumentsObject(const Block& call);

class BlockWriter : public AnswerWriter {
 public:
  std::string Events(size_t prompt, const api::GenerationEvent& event) final;
  std::string LastEvents(const api::TokenUsage& usage) final;
  JsonText Whole(std::span<const api::GenerationEvent> answers, const api::TokenUsage& usage) final;

 protected:
  // Each of these returns events.
  virtual std::string Begin() = 0;
  virtual std::string Open(const Block& block) = 0;
  virtual std::string Fill(const Block& block, const std::string& more) = 0;
  virtual std::string Close(const Block& block) = 0;
  virtual std::string End(const api::TokenUsage& usage) = 0;

  virtual JsonText Finished(const api::TokenUsage& usage) const = 0;

  const api::GenerationHeader& header() const { return header_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  std::optional<engine::FinishReason> finish_reason() const { return finish_reason_; }
  const std::string& stop_string() const { return stop_string_; }

 private:
  // Adds to `events` unless it is null.
  void Add(const api::ChoicePiece& piece, std::string* events);

  api::GenerationHeader header_;
  std::vector<Block> blocks_;
  std::optional<engine::FinishReason> finish_reason_;
  std::string stop_string_;
};

}  // namespace ropewalk::server::rest
