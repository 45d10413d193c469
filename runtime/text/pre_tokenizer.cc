#include "runtime/text/pre_tokenizer.h"

#include <absl/strings/str_replace.h>

#include <string>
#include <utility>

#include "runtime/text/utf8.h"

namespace ropewalk {
namespace {

using Kind = PreTokenizerStep::Kind;
using Matches = PreTokenizerStep::Matches;

constexpr size_t kMaxSteps = 32;

// Whether two neighbouring stretches, each a match or the gap between matches, are one word.
bool Joins(Matches rule, bool left_matched, bool right_matched) {
  if (rule == Matches::kMergedWithPrevious) return !left_matched && right_matched;
  if (rule == Matches::kMergedWithNext) return left_matched && !right_matched;
  return rule == Matches::kContiguous && left_matched == right_matched;
}

}  // namespace

Status PreTokenizer::Init(const std::vector<PreTokenizerStep>& steps) {
  if (steps.size() > kMaxSteps) {
    return InvalidArgument("the pre-tokenizer has {} steps; the limit is {}", steps.size(),
                           kMaxSteps);
  }
  for (const PreTokenizerStep& rule : steps) {
    Step& step = steps_.emplace_back(Step{rule, std::nullopt});
    if (rule.kind != Kind::kSplit) continue;
    RW_ASSIGN_OR_RETURN(step.regex, Regex::Compile(rule.text));
  }
  return OkStatus();
}

Status PreTokenizer::RunFrom(size_t step, std::string_view text, bool first, RegexMatcher& matcher,
                             const WordSink& sink) const {
  if (text.empty()) return OkStatus();
  if (step == steps_.size()) {
    sink(text);
    return OkStatus();
  }
  const PreTokenizerStep& rule = steps_[step].rule;
  if (rule.kind == Kind::kSplit) return Split(step, text, first, matcher, sink);

  std::string changed(text);
  if (rule.kind == Kind::kMarkSpaces) {
    absl::StrReplaceAll({{" ", std::string(kSpaceMark)}}, &changed);
  } else if ((first || rule.kind == Kind::kPrefixEach) && !text.starts_with(rule.text)) {
    changed.insert(0, rule.text);
  }
  return RunFrom(step + 1, changed, first, matcher, sink);
}

Status PreTokenizer::Split(size_t step, std::string_view text, bool first, RegexMatcher& matcher,
                           const WordSink& sink) const {
  const PreTokenizerStep& rule = steps_[step].rule;
  size_t begin = 0;  // the word that is being gathered
  size_t end = 0;
  bool matched = false;  // of its last stretch

  const auto flush = [&] {
    const size_t from = std::exchange(begin, end);
    if (matched && rule.matches == Matches::kRemoved) return OkStatus();
    return RunFrom(step + 1, text.substr(from, end - from), first && from == 0, matcher, sink);
  };
  const auto add_stretch = [&](size_t stretch_end, bool is_match) {
    if (!is_match && stretch_end == end) return OkStatus();
    is_match = is_match != rule.invert;
    if (!Joins(rule.matches, matched, is_match)) RW_RETURN_IF_ERROR(flush());
    end = stretch_end;
    matched = is_match;
    return OkStatus();
  };

  for (size_t at = 0; at < text.size();) {
    RW_ASSIGN_OR_RETURN(const size_t stop, matcher.MatchAt(*steps_[step].regex, text, at));
    // An empty match cuts the text too, unless it touches the match before it.
    const bool found = stop != RegexMatcher::kNoMatch && (stop > at || at > end || at == 0);
    if (found) {
      RW_RETURN_IF_ERROR(add_stretch(at, false));
      RW_RETURN_IF_ERROR(add_stretch(stop, true));
    }
    at = found && stop > at ? stop : at + Utf8Size(text[at]);
  }
  RW_RETURN_IF_ERROR(add_stretch(text.size(), false));
  return flush();
}

}  // namespace ropewalk
