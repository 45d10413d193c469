#include "server/api/verification.h"

#include <algorithm>

namespace ropewalk::server::api {
namespace {

std::optional<Difference> CompareTokens(const ChoicePiece& claimed, const ChoicePiece& right) {
  const auto [theirs, ours] = std::ranges::mismatch(claimed.token_ids, right.token_ids);
  const bool theirs_ends = theirs == claimed.token_ids.end();
  const bool ours_ends = ours == right.token_ids.end();
  if (theirs_ends && (ours_ends || !claimed.finish_reason)) return std::nullopt;
  const auto index = static_cast<int>(theirs - claimed.token_ids.begin());
  const std::string found = theirs_ends ? "missing" : std::to_string(*theirs);
  if (ours_ends) {
    return Difference{fmt::format("token {} is {}, but the output ends before it", index, found), 0,
                      index};
  }
  return Difference{
      fmt::format("token {} is {}, but this model and seed give {}", index, found, *ours), 0, index,
      *ours};
}

// For a choice whose tokens are right.
std::optional<Difference> CompareLogprobs(const ChoicePiece& claimed, const ChoicePiece& right) {
  const size_t count = claimed.token_ids.size();
  for (size_t i = 0; i < count && !claimed.logprobs.empty(); ++i) {
    const float theirs = claimed.logprobs[claimed.logprobs.size() - count + i].logprob;
    const float ours = right.logprobs[i].logprob;
    if (theirs == ours || theirs == std::max(ours, kLeastJsonLogprob)) continue;
    return Difference{fmt::format("token {} has the log-probability {}, but this model gives {}", i,
                                  theirs, ours),
                      0, static_cast<int>(i)};
  }
  return std::nullopt;
}

// The part that is not what its tokens make of it, or nothing.
std::string_view WrongPart(const ChoicePiece& claimed, const ChoicePiece& right, bool echoes) {
  const bool whole = claimed.finish_reason.has_value();
  const auto agrees = [&](const std::string& theirs, const std::string& ours) {
    return theirs.empty() || (whole ? theirs == ours : ours.starts_with(theirs));
  };
  if (echoes ? whole && !claimed.text.ends_with(right.text) : !agrees(claimed.text, right.text)) {
    return "text";
  }
  if (!agrees(claimed.reasoning, right.reasoning)) return "reasoning";
  const size_t calls = claimed.tool_calls.size();
  if (calls > right.tool_calls.size() || (whole && calls > 0 && calls < right.tool_calls.size())) {
    return "number of tool calls";
  }
  for (size_t i = 0; i < calls; ++i) {
    if (!agrees(claimed.tool_calls[i].name, right.tool_calls[i].name) ||
        !agrees(claimed.tool_calls[i].arguments, right.tool_calls[i].arguments)) {
      return "tool call";
    }
  }
  return whole && claimed.finish_reason != right.finish_reason ? "finish reason" : "";
}

std::optional<Difference> CompareChoice(const ChoicePiece& claimed, const ChoicePiece& right,
                                        bool echoes) {
  if (auto difference = CompareTokens(claimed, right)) return difference;
  if (auto difference = CompareLogprobs(claimed, right)) return difference;
  const std::string_view part = WrongPart(claimed, right, echoes);
  if (part.empty()) return std::nullopt;
  return Difference{fmt::format("the tokens are right, but the {} is not what they give", part)};
}

Status CheckChoice(const ChoicePiece& choice, bool echoes) {
  const size_t tokens = choice.token_ids.size();
  const size_t logprobs = choice.logprobs.size();
  if (tokens == 0) {
    return InvalidArgument(
        "choice {} of the answer has no token_ids; over HTTP, ask with return_token_ids",
        choice.index);
  }
  if (logprobs == 0 || logprobs == tokens || (echoes && logprobs > tokens)) return OkStatus();
  return InvalidArgument("choice {} of the answer has {} tokens, but {} log-probabilities",
                         choice.index, tokens, logprobs);
}

}  // namespace

Status PrepareReplay(const Claim& claim, std::span<GenerationRequest> requests) {
  if (requests.empty()) return InvalidArgument("the request has no prompt");
  const int64_t asked = std::ssize(requests) * requests[0].n;
  if (std::ssize(claim.choices) != asked) {
    return InvalidArgument("the answer has {} choices, but the request asks for {}",
                           claim.choices.size(), asked);
  }
  auto choice = claim.choices.begin();
  for (GenerationRequest& request : requests) {
    if (!request.seed) request.seed = claim.seed;
    if (!claim.fingerprint.empty()) request.fingerprint = claim.fingerprint;
    request.logprobs = request.prompt_logprobs = false;
    request.top_logprobs = 0;
    for (int i = 0; i < request.n; ++i, ++choice) {
      if (const auto place = choice - claim.choices.begin(); choice->index != place) {
        return InvalidArgument("choice {} of the answer has the index {}", place, choice->index);
      }
      RW_RETURN_IF_ERROR(CheckChoice(*choice, claim.echoes));
      request.claimed.push_back(choice->token_ids);
      request.logprobs |= !choice->logprobs.empty();
    }
  }
  return OkStatus();
}

std::optional<Difference> Compare(const Claim& claim, int first, const GenerationEvent& replayed) {
  for (const ChoicePiece& right : replayed.choices) {
    const int index = first + right.index;
    if (auto difference = CompareChoice(claim.choices[index], right, claim.echoes)) {
      difference->choice = index;
      return difference;
    }
  }
  const uint64_t seed = replayed.header->seed;
  if (claim.seed == seed) return std::nullopt;
  return Difference{fmt::format("the seed is {}, but the request's is {}", claim.seed, seed),
                    first};
}

}  // namespace ropewalk::server::api
