// What the scheduler and the model runner pass between them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/engine/request.h"
#include "runtime/kv/kv_cache.h"

namespace ropewalk {

struct Sequence : KvSequence {
  // Guesses at the tokens that follow, which are computed with the last known one.
  std::vector<TokenId> drafts;
  int rank = 0;      // a higher one goes first, whoever's it is
  int priority = 0;  // within a rank and a tenant
  std::string tenant;
  // Its reader is behind. It gets no work, and is the first to lose its pages.
  bool paused = false;
  // It waits briefly for another thread. It gets no work, but keeps its place.
  bool blocked = false;
  // Its last token may have to be computed again, if the mask for what follows comes late.
  bool may_repeat_last = false;

  // The scheduler's own.
  uint64_t arrival = 0;
  int64_t turn_steps = 0;  // since it last started
  int turns_lost = 0;
  struct TenantShare* share = nullptr;

  TokenId At(int index) const { return index < size() ? tokens[index] : drafts[index - size()]; }
};

struct StepPlan {
  // A run of a sequence's tokens, and perhaps its drafts, whose pages are ready for them.
  struct Chunk {
    Sequence* sequence;
    int first;
    int tokens;

    int end() const { return first + tokens; }
  };
  std::vector<Chunk> chunks;
  std::vector<Sequence*> preempted;

  int rows() const {
    int rows = 0;
    for (const Chunk& chunk : chunks) rows += chunk.tokens;
    return rows;
  }
};

}  // namespace ropewalk
