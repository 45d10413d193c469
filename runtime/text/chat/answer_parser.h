#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/text/chat/answer_syntax.h"
#include "runtime/text/chat/arguments.h"

namespace ropewalk::chat {

struct AnswerParts {
  std::string reasoning;
  std::string text;
  std::vector<ToolCallDelta> calls;  // without ids
};

// Passes on arguments that are JSON already, and finds their end.
class JsonArguments {
 public:
  bool Read(char c, std::string& json);

 private:
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

// Splits an answer into reasoning, text and calls as it arrives. How it is cut makes no difference.
// Tags, and the blanks around them, are in none of the parts, and arguments come out as JSON. Calls
// are taken to follow the answer's grammar; other text gives odd calls, and no error.
class AnswerParser {
 public:
  explicit AnswerParser(std::shared_ptr<const AnswerSyntax> syntax);

  // Both append to `parts`. Prose is held back only if it could be a tag, or blanks before one.
  void Push(std::string_view text, AnswerParts& parts);
  void Finish(AnswerParts& parts);

  bool in_reasoning() const { return stage_ == Stage::kReasoning; }
  bool past_reasoning() const { return !in_reasoning() && !may_reason_; }
  int calls() const { return calls_; }
  // Whether a call has begun, and its arguments are not complete.
  bool in_call() const { return stage_ > Stage::kBeforeName; }

 private:
  // An aside is reasoning that comes too late or unwanted. It is dropped.
  enum class Stage {
    kReasoning,
    kAside,
    kText,
    kHeader,
    kBeforeName,
    kName,
    kBeforeArguments,
    kArguments,
  };
  enum class Found { kNothing, kStartOfTag, kOpeningTag, kClosingTag, kOpener };

  void ReadProse(char c, AnswerParts& parts);
  Found FindTag() const;
  bool WatchesForCalls() const;
  void Release(char c, AnswerParts& parts);
  void StartProse(bool is_thought);
  void ReadHeader(char c, AnswerParts& parts);
  void ReadCall(char c, AnswerParts& parts);
  void StartCall(std::string name, AnswerParts& parts);
  void ReadArguments(char c, AnswerParts& parts);

  std::shared_ptr<const AnswerSyntax> syntax_;
  Stage stage_;
  bool may_reason_;
  bool begun_ = false;  // whether this stage has had more than blanks
  bool has_reasoning_ = false;
  bool has_text_ = false;
  std::string_view gap_;  // what is still to be passed over after the reasoning
  std::string blanks_;
  std::string held_;  // the start of a tag, of a header, or of a name
  int calls_ = 0;
  std::variant<JsonArguments, XmlArguments, GemmaArguments> arguments_;
};

}  // namespace ropewalk::chat
