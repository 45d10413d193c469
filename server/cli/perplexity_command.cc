// Measures perplexity as llama-perplexity does, so that the two can be compared: the text is cut
// into chunks of one context each, and the second half of each chunk is scored.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <iterator>
#include <memory>
#include <span>
#include <utility>

#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"
#include "server/cli/commands.h"
#include "server/cli/settings.h"

namespace ropewalk::server::cli {
namespace {

constexpr int64_t kMaxTextBytes = int64_t{64} << 20;
constexpr int kLeastContext = 4;

struct Arguments {
  Flags flags;
  std::string file;
  int context = 512;
  std::optional<int> chunks;
  bool exact = false;
  bool json = false;
};

// Negative log-likelihoods.
struct Losses {
  int64_t count = 0;
  double sum = 0;
  double sum_of_squares = 0;

  void Add(double loss) {
    ++count;
    sum += loss;
    sum_of_squares += loss * loss;
  }
  double Perplexity() const { return std::exp(sum / count); }
  double StandardError() const {
    const double variance = sum_of_squares / count - std::pow(sum / count, 2);
    return count > 1 && variance > 0 ? Perplexity() * std::sqrt(variance / (count - 1)) : 0;
  }
};

Status Score(engine::Engine& engine, engine::EngineRequest request, Losses& losses) {
  const auto has_output = std::make_shared<std::atomic<bool>>(false);
  RW_ASSIGN_OR_RETURN(const auto handle, engine.Submit(std::move(request), [has_output] {
    *has_output = true;
    has_output->notify_one();
  }));
  while (true) {
    has_output->wait(false);
    *has_output = false;
    const engine::EngineOutput output = handle->Read();
    for (const engine::ScoredToken& token : output.prompt) losses.Add(-token.logprob);
    if (output.end) return output.end->status();
  }
}

engine::EngineRequest ChunkRequest(const text::Tokenizer& tokenizer,
                                   std::span<const TokenId> chunk) {
  engine::EngineRequest request;
  request.prompt.assign(chunk.begin(), chunk.end());
  if (tokenizer.adds_bos() && tokenizer.bos_id()) request.prompt.front() = *tokenizer.bos_id();
  request.max_tokens = 0;
  request.prompt_logprobs_from = static_cast<int>(chunk.size() / 2 + 1);
  return request;
}

StatusOr<std::string> ReadText(const std::string& path, bool exact) {
  RW_ASSIGN_OR_RETURN(std::string text, ReadWholeFile(path, kMaxTextBytes));
  if (!exact) {
    StatusOr<std::string> decoded = DecodeSavedText(std::move(text));
    RW_RETURN_IF_ERROR(WithContext(decoded.status(), path));
    text = *std::move(decoded);
  }
  RW_RETURN_IF_ERROR(ValidateUtf8(text, path));
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

void Print(const Arguments& arguments, size_t chunks, const Losses& losses) {
  if (arguments.json) {
    fmt::print(R"({{"perplexity": {}, "standard_error": {}, "context": {}, "chunks": {}, )"
               R"("scored_tokens": {}}})"
               "\n",
               losses.Perplexity(), losses.StandardError(), arguments.context, chunks,
               losses.count);
  } else {
    fmt::print("perplexity {:.4f} +/- {:.5f} ({} tokens scored, in {} chunks of {})\n",
               losses.Perplexity(), losses.StandardError(), losses.count, chunks,
               arguments.context);
  }
}

Status Measure(const Arguments& arguments, registry::ModelOptions options) {
  options.sampling_defaults.from_model = false;  // nothing is sampled
  if (arguments.context < kLeastContext) {
    return InvalidArgument("--context is {}, but must be at least {}", arguments.context,
                           kLeastContext);
  }
  if (arguments.chunks && *arguments.chunks < 1) {
    return InvalidArgument("--chunks is {}, but must be at least 1", *arguments.chunks);
  }
  RW_ASSIGN_OR_RETURN(const std::string text, ReadText(arguments.file, arguments.exact));
  RW_ASSIGN_OR_RETURN(const registry::ModelHandle model, registry::LoadServedModel(options));
  if (model->info().encoder) {
    return FailedPrecondition("{} is an encoder, and predicts no text", model->name);
  }
  if (const int most = model->engine->info().max_context; arguments.context > most) {
    return InvalidArgument("--context is {}, but the model's context holds {}", arguments.context,
                           most);
  }
  RW_ASSIGN_OR_RETURN(const std::vector<TokenId> tokens,
                      model->tokenizer->Encode(text, {.parse_special = false}));
  const size_t context = arguments.context;
  size_t chunks = tokens.size() / context;
  if (chunks == 0) {
    return InvalidArgument("{} has {} tokens, but a chunk needs {}; lower --context",
                           arguments.file, tokens.size(), context);
  }
  if (arguments.chunks) chunks = std::min<size_t>(chunks, *arguments.chunks);

  Losses losses;
  for (size_t i = 0; i < chunks; ++i) {
    const auto chunk = std::span(tokens).subspan(i * context, context);
    RW_RETURN_IF_ERROR(Score(*model->engine, ChunkRequest(*model->tokenizer, chunk), losses));
    LogInfo("chunk {} of {}: {:.4f} so far", i + 1, chunks, losses.Perplexity());
  }
  Print(arguments, chunks, losses);
  return OkStatus();
}

}  // namespace

Command PerplexityCommand() {
  const auto arguments = std::make_shared<Arguments>();
  std::vector<Option> options = {
      {"--file", &arguments->file, "The text to score", /*required=*/true},
      {"--context", &arguments->context, "Tokens in a chunk"},
      {"--chunks", &arguments->chunks, "Score only this many chunks"},
      {"--exact", &arguments->exact, "Keep the file's byte-order mark and carriage returns"},
      {"--json", &arguments->json, "Print the result as JSON"},
  };
  std::ranges::move(LoadOptions(arguments->flags), std::back_inserter(options));
  return {"perplexity", "Measure how well a model predicts a text", std::move(options),
          [arguments]() -> Status {
            RW_ASSIGN_OR_RETURN(const Settings settings, ResolveSettings(arguments->flags));
            return WithDiagnostics(settings, [&] { return Measure(*arguments, settings.model); });
          }};
}

}  // namespace ropewalk::server::cli
