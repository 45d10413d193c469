// Checks an answer that was given elsewhere, by making it again with its tokens as drafts.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "server/api/generation_request.h"

namespace ropewalk::server::api {

// An answer as its holder has it. A text or a list that is empty is not checked.
struct Claim {
  // By index, over all prompts. One with no finish reason may be only the start of its output.
  // A log-probability needs only its number.
  std::vector<ChoicePiece> choices;
  uint64_t seed = 0;
  std::string fingerprint;
  bool echoes = false;  // whether texts and log-probabilities start with the prompt's
};

struct Difference {
  std::string description;
  int choice = 0;
  std::optional<int> token_index;
  std::optional<TokenId> expected_token;
};

// Makes the requests, one for each prompt, replay the claim.
Status PrepareReplay(const Claim& claim, std::span<GenerationRequest> requests);

// The first between the claim and the sum of one prompt's events, whose choices start at `first`.
std::optional<Difference> Compare(const Claim& claim, int first, const GenerationEvent& replayed);

}  // namespace ropewalk::server::api
