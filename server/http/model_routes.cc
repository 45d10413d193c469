// GET /v1/models, which OpenAI's and Anthropic's clients both ask for.
#include <ctime>

#include "server/core/limits.h"
#include "server/core/model_registry.h"
#include "server/http/routes.h"

namespace ropewalk::http {
namespace {

using Listing = ModelRegistry::Listing;

// A model's file does not say when it was made, so each has the time when the server started.
const std::time_t kCreated = UnixSeconds();

JsonText Describe(const Listing& listing, Dialect dialect) {
  const JsonText context = listing.model ? JsonText(listing.model->info().max_context) : nullptr;
  if (dialect == Dialect::kOpenAi) {
    const bool from_hub = listing.model && !listing.model->commit.empty();
    return Object({{"id", listing.name},
                   {"object", "model"},
                   {"created", kCreated},
                   {"owned_by", "ropewalk"},
                   {"max_model_len", context},
                   {"commit", from_hub ? JsonText(listing.model->commit) : JsonText()}});
  }
  std::tm parts{};
  char created[32];
  std::strftime(created, sizeof(created), "%FT%TZ", gmtime_r(&kCreated, &parts));
  return Object({{"id", listing.name},
                 {"type", "model"},
                 {"display_name", listing.name},
                 {"created_at", created},
                 {"lifecycle", "active"},
                 {"max_input_tokens", context}});
}

std::vector<Listing> AvailableModels(const ApiCall& call) {
  std::vector<Listing> models = call.server().models.Catalog();
  std::erase_if(models, [](const Listing& listing) { return !listing.available; });
  return models;
}

}  // namespace

void ListModels(const ApiCallPtr& call) {
  const std::vector<Listing> models = AvailableModels(*call);
  const JsonText data =
      ArrayOf(models, [&](const Listing& listing) { return Describe(listing, call->dialect()); });
  if (call->dialect() == Dialect::kOpenAi) {
    return call->Answer(Object({{"object", "list"}, {"data", data}}));
  }
  call->Answer(Object({{"data", data},
                       {"has_more", false},
                       {"first_id", models.empty() ? nullptr : JsonText(models.front().name)},
                       {"last_id", models.empty() ? nullptr : JsonText(models.back().name)}}));
}

void GetModel(const ApiCallPtr& call) {
  const std::string name = call->path().substr(kModelPathPrefix.size());
  for (const Listing& listing : AvailableModels(*call)) {
    if (listing.name == name) return call->Answer(Describe(listing, call->dialect()));
  }
  call->Fail(NotFound("there is no model \"{}\"", Excerpt(name)));
}

}  // namespace ropewalk::http
