// Gemma 4 writes arguments as JSON with bare keys, and with strings between two quote tags:
//   {city:<|"|>Bergen<|"|>,days:[1,2]}
#pragma once

#include <memory>
#include <string>

#include "runtime/text/chat/dialect.h"
#include "runtime/text/chat/raw_text.h"
#include "runtime/text/grammar/spelling.h"

namespace ropewalk {

std::unique_ptr<grammar::Notation> MakeGemmaNotation(grammar::Speller& speller);

// Turns one call's arguments into JSON as they arrive.
class GemmaArguments {
 public:
  // Appends to `json`. True when the arguments are complete.
  bool Read(char c, std::string& json);

 private:
  enum class Place { kBeforeKey, kBareKey, kString, kElsewhere };

  void ReadOutsideText(char c, std::string& json);

  Place place_ = Place::kElsewhere;
  RawTextReader string_{kGemmaQuote};
  std::string brackets_;  // those that are open
  size_t skip_ = 0;       // the rest of a word that is known by its first character
};

}  // namespace ropewalk
