#pragma once

#include <memory>
#include <vector>

#include "base/status.h"
#include "server/api/embedding_request.h"
#include "server/registry/served_model.h"

namespace ropewalk {

// A request, checked against its model and tokenized.
struct EmbeddingPlan {
  PoolingRequest work;
  std::shared_ptr<const EmbeddingUsage> usage;
  bool normalize = false;
  int dimensions = 0;
  int top_n = 0;
  EmbeddingResult result;  // without vectors or ranking

  // Turns the model's outputs into the answer. It does not need `work.inputs`.
  EmbeddingResult Finish(Vectors outputs) const;
};

StatusOr<EmbeddingPlan> PlanEmbedding(const ServedModel& model, const EmbeddingRequest& request);

}  // namespace ropewalk
