#include "runtime/text/tokenizer/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <limits>
#include <string>
#include <utility>

#include "base/utf8.h"

namespace ropewalk::text {
namespace {

using Kind = PreTokenizerStep::Kind;
using Matches = PreTokenizerStep::Matches;

constexpr size_t kMaxPatternBytes = 16 << 10;
constexpr size_t kMaxBacktrackingBytes = size_t{64} << 20;
constexpr size_t kBaseSteps = 1'000'000;
constexpr size_t kStepsPerByte = 32;
constexpr std::chrono::seconds kBaseCpuTime(2);
constexpr std::chrono::microseconds kCpuTimePerByte(20);
constexpr uint32_t kCallsPerClockCheck = 512;

// PCRE2's own \s also takes U+180E, which Unicode no longer counts as a space.
constexpr std::string_view kSpaces = R"(\t-\r\x{85}\p{Z})";

Status UnsupportedConstruct(std::string_view construct) {
  return Unimplemented("'{}' is not supported", construct);
}

// Translates the escape at the start of `rest`, and removes it.
StatusOr<std::string> TranslateEscape(std::string_view& rest, bool in_class) {
  const std::string_view escape = rest.substr(0, 2);
  rest.remove_prefix(escape.size());
  const char letter = escape.back();
  if (letter == 's') return in_class ? std::string(kSpaces) : fmt::format("[{}]", kSpaces);
  if (letter == 'S' && !in_class) return fmt::format("[^{}]", kSpaces);

  size_t argument = 0;
  if (letter == 'u') {
    argument = std::min<size_t>(4, rest.size());
  } else if (absl::ascii_isalpha(letter) && rest.starts_with('{') &&
             std::string_view("pPx").find(letter) != std::string_view::npos) {
    argument = rest.find('}') + 1;  // 0 if there is none
  } else if (absl::ascii_isalnum(letter) &&
             std::string_view("dDSfnrtx").find(letter) == std::string_view::npos) {
    return UnsupportedConstruct(escape);
  }
  const std::string_view text = rest.substr(0, argument);
  rest.remove_prefix(argument);
  return letter == 'u' ? fmt::format("\\x{{{}}}", text) : fmt::format("{}{}", escape, text);
}

StatusOr<std::string> Translate(std::string_view rest) {
  static constexpr std::array<std::string_view, 2> kDifferInClass = {"[", "&&"};
  static constexpr std::array<std::string_view, 4> kDifferOutside = {"(*", "(?m", "}+", "{,"};

  std::string pattern;
  bool in_class = false;
  while (!rest.empty()) {
    if (rest[0] == '\\') {
      RW_ASSIGN_OR_RETURN(const std::string escape, TranslateEscape(rest, in_class));
      pattern += escape;
      continue;
    }
    for (const std::string_view construct : kDifferInClass) {
      if (in_class && rest.starts_with(construct)) return UnsupportedConstruct(construct);
    }
    for (const std::string_view construct : kDifferOutside) {
      if (!in_class && rest.starts_with(construct)) return UnsupportedConstruct(construct);
    }
    if (rest[0] == '[' || rest[0] == ']') in_class = rest[0] == '[';
    pattern += rest[0];
    rest.remove_prefix(1);
  }
  return pattern;
}

std::string ErrorText(int code) {
  std::array<char, 256> text{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

// Not wall time, so that a busy machine fails no request.
std::chrono::nanoseconds ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

constexpr size_t kMaxSteps = 32;

// Whether two neighbouring stretches, each a match or the gap between matches, are one word.
bool Joins(Matches rule, bool left_matched, bool right_matched) {
  if (rule == Matches::kMergedWithPrevious) return !left_matched && right_matched;
  if (rule == Matches::kMergedWithNext) return left_matched && !right_matched;
  return rule == Matches::kContiguous && left_matched == right_matched;
}

}  // namespace

// Where executable memory is forbidden, PCRE2 interprets the pattern instead.
Regex::Regex(pcre2_code* code)
    : code_(code, pcre2_code_free),
      compiled_to_machine_code_(pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) == 0) {}

StatusOr<Regex> Regex::Compile(std::string_view pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    return InvalidArgument("a regex has {} bytes; the limit is {}", pattern.size(),
                           kMaxPatternBytes);
  }
  const std::string context = fmt::format("regex '{}'", pattern);
  const StatusOr<std::string> translated = Translate(pattern);
  if (!translated.ok()) return WithContext(translated.status(), context);

  // Anchored, because PCRE2's own search would start its count of steps afresh at each position.
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_ANCHORED |
                                PCRE2_NO_AUTO_CAPTURE | PCRE2_NO_START_OPTIMIZE;
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated->data()),
                                   translated->size(), kOptions, &error, &offset, nullptr);
  if (code == nullptr) return InvalidArgument("{}: {}", context, ErrorText(error));
  return Regex(code);
}

std::string Regex::Quote(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (absl::ascii_ispunct(c)) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

RegexMatcher::RegexMatcher(size_t text_size)
    : data_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free),
      context_(pcre2_match_context_create(nullptr), pcre2_match_context_free),
      stack_(nullptr, pcre2_jit_stack_free),
      cpu_deadline_(ThreadCpuTime() + kBaseCpuTime +
                    kCpuTimePerByte * static_cast<int64_t>(text_size)) {
  if (context_ == nullptr) return;
  const size_t steps = kBaseSteps + kStepsPerByte * text_size;
  pcre2_set_match_limit(context_.get(),
                        std::min<size_t>(steps, std::numeric_limits<int32_t>::max()));
  pcre2_set_heap_limit(context_.get(), kMaxBacktrackingBytes >> 10);
}

int RegexMatcher::Run(const Regex& regex, std::string_view text, size_t at) {
  if (data_ == nullptr || context_ == nullptr) return PCRE2_ERROR_NOMEMORY;
  const auto match = regex.compiled_to_machine_code_ ? pcre2_jit_match : pcre2_match;
  return match(regex.code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
               PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
}

StatusOr<size_t> RegexMatcher::MatchAt(const Regex& regex, std::string_view text, size_t at) {
  if (++calls_ % kCallsPerClockCheck == 0 && ThreadCpuTime() > cpu_deadline_) {
    return ResourceExhausted("the tokenizer's regex takes too long on this text");
  }
  int result = Run(regex, text, at);
  if (result == PCRE2_ERROR_JIT_STACKLIMIT && stack_ == nullptr) {
    stack_.reset(pcre2_jit_stack_create(32 << 10, kMaxBacktrackingBytes, nullptr));
    pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
    result = Run(regex, text, at);
  }
  if (result == PCRE2_ERROR_NOMATCH) return kNoMatch;
  if (result < 0) {
    return ResourceExhausted("the tokenizer's regex gave up on this text: {}", ErrorText(result));
  }
  return pcre2_get_ovector_pointer(data_.get())[1];
}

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

}  // namespace ropewalk::text
