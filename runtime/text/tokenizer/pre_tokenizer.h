#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"

struct pcre2_real_code_8;
struct pcre2_real_jit_stack_8;
struct pcre2_real_match_context_8;
struct pcre2_real_match_data_8;

namespace ropewalk::text {

// PCRE2, taking patterns as tokenizer.json writes them, which is in Oniguruma's dialect.

template <typename T>
using Pcre2Pointer = std::unique_ptr<T, void (*)(T*)>;

class Regex {
 public:
  // Refuses what the two dialects would read differently.
  static StatusOr<Regex> Compile(std::string_view pattern);

  // A pattern that matches just this text.
  static std::string Quote(std::string_view text);

 private:
  friend class RegexMatcher;
  explicit Regex(pcre2_real_code_8* code);

  Pcre2Pointer<pcre2_real_code_8> code_;
  bool compiled_to_machine_code_;
};

// One thread's state for matching in one text. A pattern comes from a model's file, so the work is
// bounded, in proportion to the text; running out is an error and never a failure to match.
class RegexMatcher {
 public:
  static constexpr size_t kNoMatch = std::string_view::npos;

  explicit RegexMatcher(size_t text_size);

  // The end of the match that starts exactly at `at`. The text must be valid UTF-8.
  StatusOr<size_t> MatchAt(const Regex& regex, std::string_view text, size_t at);

 private:
  int Run(const Regex& regex, std::string_view text, size_t at);

  Pcre2Pointer<pcre2_real_match_data_8> data_;
  Pcre2Pointer<pcre2_real_match_context_8> context_;
  Pcre2Pointer<pcre2_real_jit_stack_8> stack_;
  std::chrono::nanoseconds cpu_deadline_;
  uint32_t calls_ = 0;
};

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

}  // namespace ropewalk::text
