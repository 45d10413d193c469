#include "server/api/embedding_request.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/engine/errors.h"
#include "server/access/limits.h"

namespace ropewalk::server::api {
namespace {

using Tokens = std::vector<TokenId>;

// Tokenizes inputs, and fits them to the model's context.
class Framer {
 public:
  Framer(const registry::ServedModel& model, bool truncate)
      : tokenizer_(*model.tokenizer),
        usage_(*model.info().embedding),
        context_(std::min(model.info().max_context, usage_.max_input_tokens)),
        truncate_(truncate) {
    const Tokens added = tokenizer_.Encode("").value_or(Tokens());
    const auto middle = added.begin() + (tokenizer_.adds_bos() ? 1 : 0);
    before_.assign(added.begin(), middle);
    after_.assign(middle, added.end());
  }

  StatusOr<Tokens> Bare(std::string_view text) const {
    return tokenizer_.Encode(text, {.add_special = false});
  }

  StatusOr<engine::PoolingInput> Single(const TextOrTokens& input) const {
    if (const auto* ids = std::get_if<Tokens>(&input)) {
      RW_ASSIGN_OR_RETURN(const size_t room, Room(ids->size(), 0));
      return engine::PoolingInput{{ids->begin(), ids->begin() + room}};
    }
    const auto& given = std::get<std::string>(input);
    RW_ASSIGN_OR_RETURN(const Tokens text, Bare(std::string(usage_.PromptFor(given)) + given));
    RW_ASSIGN_OR_RETURN(const size_t room, Room(text.size(), before_.size() + after_.size()));
    engine::PoolingInput framed{before_};
    Add(text, room, framed);
    return framed;
  }

  StatusOr<engine::PoolingInput> Pair(const Tokens& query, const TextOrTokens& input) const {
    RW_ASSIGN_OR_RETURN(const Tokens document, Bare(std::get<std::string>(input)));
    RW_ASSIGN_OR_RETURN(const size_t room,
                        Room(query.size() + document.size(), before_.size() + 2 * after_.size()));
    // The shorter text keeps up to half of the room, and the longer has the rest.
    const size_t shorter = std::min({query.size(), document.size(), room / 2});
    const size_t for_query = query.size() <= document.size() ? shorter : room - shorter;
    engine::PoolingInput framed{before_};
    Add(query, for_query, framed);
    framed.second_text = static_cast<int>(framed.tokens.size());
    Add(document, room - for_query, framed);
    return framed;
  }

 private:
  // How many of `tokens` are kept, beside those that the tokenizer adds.
  StatusOr<size_t> Room(size_t tokens, size_t added) const {
    if (tokens + added == 0) return InvalidArgument("it is empty");
    if (tokens + added <= context_) return tokens;
    if (truncate_ && added < context_) return context_ - added;
    return engine::WithOverflow(
        InvalidArgument("it has {} tokens, but the context holds {}; shorten it or set truncate",
                        tokens + added, context_),
        {static_cast<int64_t>(tokens + added), static_cast<int64_t>(context_)});
  }

  void Add(const Tokens& text, size_t count, engine::PoolingInput& framed) const {
    framed.tokens.insert(framed.tokens.end(), text.begin(), text.begin() + count);
    framed.tokens.insert(framed.tokens.end(), after_.begin(), after_.end());
  }

  const text::Tokenizer& tokenizer_;
  const models::EmbeddingUsage& usage_;
  const size_t context_;
  const bool truncate_;
  Tokens before_;
  Tokens after_;
};

Status Check(const registry::ServedModel& model, const EmbeddingRequest& request) {
  const models::EmbeddingUsage& usage = *model.info().embedding;
  const bool ranks = usage.output == models::Pooling::kScore;
  if (ranks != request.query.has_value()) {
    return FailedPrecondition(
        "{} {}", model.name,
        ranks ? "is a cross-encoder: it ranks documents, and gives no embeddings"
              : "cannot rank documents; that takes a cross-encoder");
  }
  if (!usage.refusal.empty()) {
    return FailedPrecondition("{} gives no embeddings: {}", model.name, usage.refusal);
  }
  if (request.inputs.empty()) return InvalidArgument("the request has no input");
  RW_RETURN_IF_ERROR(access::CheckEntries("the input", request.inputs.size(), kMaxEmbeddingInputs));
  if (request.dimensions < 0 || request.dimensions > usage.size) {
    return InvalidArgument("dimensions is {}, but must be from 1 to {}", request.dimensions,
                           usage.size);
  }
  if (request.top_n < 0) return InvalidArgument("top_n is {}, which is below 0", request.top_n);
  const models::Pooling pooling = request.pooling.value_or(usage.output);
  if (!model.info().encoder &&
      (pooling == models::Pooling::kFirst || pooling == models::Pooling::kMax)) {
    return InvalidArgument("{} generates text, so it pools by the mean or the last token only{}",
                           model.name,
                           request.pooling ? "" : "; its files ask for another pooling");
  }
  return OkStatus();
}

void ScaleToUnitLength(std::vector<float>& vector) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  const double length = std::max(std::sqrt(squares), 1e-12);
  for (float& value : vector) value = static_cast<float>(value / length);
}

}  // namespace

StatusOr<EmbeddingPlan> PlanEmbedding(const registry::ServedModel& model,
                                      const EmbeddingRequest& request) {
  RW_RETURN_IF_ERROR(Check(model, request));
  const models::EmbeddingUsage& usage = *model.info().embedding;
  EmbeddingPlan plan{.work = {.pooling = request.pooling.value_or(usage.output)},
                     .usage = model.info().embedding,
                     .normalize = request.normalize.value_or(usage.normalize),
                     .dimensions = request.dimensions > 0 ? request.dimensions : usage.dimensions,
                     .top_n = request.top_n,
                     .result = {model.name, model.fingerprint()}};
  const Framer framer(model, request.truncate);
  RW_ASSIGN_OR_RETURN(const Tokens query, framer.Bare(request.query.value_or("")));
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    StatusOr<engine::PoolingInput> input =
        request.query ? framer.Pair(query, request.inputs[i]) : framer.Single(request.inputs[i]);
    if (!input.ok()) {
      return WithContext(input.status(), request.query
                                             ? fmt::format("the query with document {}", i)
                                             : fmt::format("input {}", i));
    }
    plan.result.prompt_tokens += static_cast<int>(input->tokens.size());
    plan.work.inputs.push_back(*std::move(input));
  }
  return plan;
}

EmbeddingResult EmbeddingPlan::Finish(engine::Vectors outputs) const {
  EmbeddingResult finished = result;
  if (work.pooling == models::Pooling::kScore) {
    std::vector<RankedInput>& ranking = finished.ranking;
    for (int i = 0; i < std::ssize(outputs); ++i)
      ranking.push_back({i, usage->Score(outputs[i][0])});
    std::ranges::sort(ranking, {},
                      [](const RankedInput& one) { return std::pair(-one.score, one.index); });
    if (top_n > 0 && top_n < std::ssize(ranking)) ranking.resize(top_n);
    return finished;
  }
  for (std::vector<float>& vector : outputs) {
    for (const models::DenseLayer& layer : usage->dense) vector = layer.Apply(vector);
    if (dimensions > 0) vector.resize(dimensions);
    if (normalize) ScaleToUnitLength(vector);
  }
  finished.vectors = std::move(outputs);
  return finished;
}

}  // namespace ropewalk::server::api
