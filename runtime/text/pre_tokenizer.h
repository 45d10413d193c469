#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/regex.h"
#include "runtime/text/tokenizer_spec.h"

namespace ropewalk {

// Cuts normalized text into the words that BPE never joins.
class PreTokenizer {
 public:
  using WordSink = std::function<void(std::string_view)>;

  Status Init(const std::vector<PreTokenizerStep>& steps);

  // `first` says that the text is at the very start of the input.
  Status Run(std::string_view text, bool first, RegexMatcher& matcher, const WordSink& sink) const {
    return RunFrom(0, text, first, matcher, sink);
  }

 private:
  struct Step {
    PreTokenizerStep rule;
    std::optional<Regex> regex;
  };

  Status RunFrom(size_t step, std::string_view text, bool first, RegexMatcher& matcher,
                 const WordSink& sink) const;
  Status Split(size_t step, std::string_view text, bool first, RegexMatcher& matcher,
               const WordSink& sink) const;

  std::vector<Step> steps_;
};

}  // namespace ropewalk
