// What every protocol turns a call for embeddings or for a ranking into. The fields mean what they
// do in proto/ropewalk/v1/embedding.proto.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/status.h"
#include "runtime/engine/request.h"
#include "server/registry/served_model.h"

namespace ropewalk::server::api {

inline constexpr size_t kMaxEmbeddingInputs = 2048;

using TextOrTokens = std::variant<std::string, std::vector<TokenId>>;

struct EmbeddingRequest {
  std::string model;
  std::vector<TextOrTokens> inputs;
  bool truncate = false;

  // For embeddings.
  std::optional<models::Pooling> pooling;
  std::optional<bool> normalize;
  int dimensions = 0;

  // If set, the inputs are documents to rank against it.
  std::optional<std::string> query;
  int top_n = 0;
};

struct RankedInput {
  int index = 0;
  float score = 0;
};

struct EmbeddingResult {
  std::string model;
  std::string fingerprint;
  int prompt_tokens = 0;
  engine::Vectors vectors;           // for embeddings
  std::vector<RankedInput> ranking;  // for a query; best first
};

// A request, checked against its model and tokenized.
struct EmbeddingPlan {
  engine::PoolingRequest work;
  std::shared_ptr<const models::EmbeddingUsage> usage;
  bool normalize = false;
  int dimensions = 0;
  int top_n = 0;
  EmbeddingResult result;  // without vectors or ranking

  // Turns the model's outputs into the answer. It does not need `work.inputs`.
  EmbeddingResult Finish(engine::Vectors outputs) const;
};

StatusOr<EmbeddingPlan> PlanEmbedding(const registry::ServedModel& model,
                                      const EmbeddingRequest& request);

}  // namespace ropewalk::server::api
