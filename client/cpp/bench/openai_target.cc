#include "client/cpp/bench/openai_target.h"

#include <absl/strings/ascii.h>
#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

namespace ropewalk::bench {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxEventBytes = 1 << 20;
constexpr size_t kExcerptBytes = 300;
constexpr long kConnectSeconds = 20;
constexpr long kHttpOk = 200;

std::string AsciiExcerpt(std::string_view text) {
  std::string excerpt(text.substr(0, kExcerptBytes));
  std::replace_if(
      excerpt.begin(), excerpt.end(), [](char c) { return !absl::ascii_isprint(c); }, ' ');
  return excerpt;
}

// Null if `json` is not an object or lacks the key.
const Json& Member(const Json& json, const char* key) {
  static const Json kNull;
  const auto found = json.find(key);
  return found == json.end() ? kNull : *found;
}

int64_t Count(const Json& json) {
  return json.is_number_integer() ? std::clamp<int64_t>(json.get<int64_t>(), 0, INT32_MAX) : 0;
}

std::string CompletionsUrl(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with("/completions")) return url;
  return url + (url.ends_with("/v1") ? "/completions" : "/v1/completions");
}

// Every setting is spelled out, since servers' defaults differ.
Json CommonBody(const std::string& model, const Load& load) {
  Json body = {{"stream", true},
               {"stream_options", {{"include_usage", true}}},
               {"ignore_eos", true},
               {"temperature", load.temperature},
               {"top_k", load.top_k},
               {"top_p", load.top_p},
               {"min_p", 0},
               {"repetition_penalty", 1},
               {"presence_penalty", 0},
               {"frequency_penalty", 0}};
  if (!model.empty()) body["model"] = model;
  for (const int32_t id : load.banned_ids) body["logit_bias"][std::to_string(id)] = kBanBias;
  return body;
}

struct Transfer {
  CURL* curl;
  CompletionReader reader;
  Status status;
  std::string error_body;

  long HttpStatus() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  // Returning less than `size` ends the transfer.
  static size_t OnBytes(char* data, size_t /*one*/, size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    if (transfer.HttpStatus() != kHttpOk) {
      transfer.error_body.append(data, size);
      return transfer.error_body.size() < kExcerptBytes ? size : 0;
    }
    transfer.status = transfer.reader.Feed({data, size});
    return transfer.status.ok() ? size : 0;
  }
};

class OpenAiTarget : public Target {
 public:
  OpenAiTarget(CURL* curl, const OpenAiServer& server, const Load& load)
      : curl_(curl), url_(CompletionsUrl(server.url)), body_(CommonBody(server.model, load)) {
    headers_ = curl_slist_append(headers_, "Content-Type: application/json");
    headers_ = curl_slist_append(headers_, "Expect:");  // saves a round trip on long prompts
    if (!server.api_key.empty()) {
      headers_ = curl_slist_append(headers_, ("Authorization: Bearer " + server.api_key).c_str());
    }
    curl_easy_setopt(curl_, CURLOPT_URL, url_.c_str());
    curl_easy_setopt(curl_, CURLOPT_HTTPHEADER, headers_);
    curl_easy_setopt(curl_, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl_, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(curl_, CURLOPT_WRITEFUNCTION, &Transfer::OnBytes);
    if (server.timeout_seconds) {
      const double milliseconds = std::min<double>(*server.timeout_seconds * 1000, INT32_MAX);
      curl_easy_setopt(curl_, CURLOPT_TIMEOUT_MS, static_cast<long>(std::ceil(milliseconds)));
    }
  }
  OpenAiTarget(const OpenAiTarget&) = delete;
  OpenAiTarget& operator=(const OpenAiTarget&) = delete;
  ~OpenAiTarget() override {
    curl_easy_cleanup(curl_);
    curl_slist_free_all(headers_);
  }

  StatusOr<Usage> Send(const Request& request, const std::function<void()>& on_output) override {
    body_["prompt"] = request.prompt;
    body_["max_tokens"] = request.output_tokens;
    body_["seed"] = request.seed;
    const std::string body = body_.dump(-1, ' ', false, Json::error_handler_t::replace);
    Transfer transfer{curl_, CompletionReader(on_output)};
    curl_easy_setopt(curl_, CURLOPT_POSTFIELDS, body.c_str());
    curl_easy_setopt(curl_, CURLOPT_WRITEDATA, &transfer);
    const CURLcode result = curl_easy_perform(curl_);

    if (const long code = transfer.HttpStatus(); code != 0 && code != kHttpOk) {
      return Unavailable("{} answered HTTP {}: {}", url_, code, AsciiExcerpt(transfer.error_body));
    }
    RW_RETURN_IF_ERROR(transfer.status);
    if (result != CURLE_OK) return Unavailable("{}: {}", url_, curl_easy_strerror(result));
    return transfer.reader.Finish();
  }

 private:
  CURL* curl_;
  curl_slist* headers_ = nullptr;
  std::string url_;
  Json body_;
};

}  // namespace

Status CompletionReader::Feed(std::string_view bytes) {
  while (true) {
    const size_t end = bytes.find('\n');
    line_ += bytes.substr(0, end);
    if (line_.size() + data_.size() > kMaxEventBytes) {
      return ResourceExhausted("the server sent an event of over {} bytes", kMaxEventBytes);
    }
    if (end == std::string_view::npos) return OkStatus();
    RW_RETURN_IF_ERROR(ReadLine(std::exchange(line_, {})));
    bytes.remove_prefix(end + 1);
  }
}

Status CompletionReader::ReadLine(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (line.empty() && !data_.empty()) return ReadEvent(std::exchange(data_, {}));
  if (line.starts_with("data:")) data_ += line.substr(line.starts_with("data: ") ? 6 : 5);
  return OkStatus();
}

Status CompletionReader::ReadEvent(const std::string& data) {
  if (data == "[DONE]") return OkStatus();
  const Json event = Json::parse(data, nullptr, /*allow_exceptions=*/false);
  if (!event.is_object()) return DataLoss("an event is not a JSON object: {}", AsciiExcerpt(data));
  if (!Member(event, "error").is_null()) return Internal("the server sent {}", AsciiExcerpt(data));

  if (const Json& choices = Member(event, "choices"); choices.is_array() && !choices.empty()) {
    // A token may have no text, but an empty last piece only brings the finish reason.
    const Json& text = Member(choices[0], "text");
    const bool has_text = text.is_string() && !text.get_ref<const std::string&>().empty();
    if (has_text || Member(choices[0], "finish_reason").is_null()) on_output_();
  }
  if (const Json& usage = Member(event, "usage"); usage.is_object()) {
    usage_ = Usage{Count(Member(usage, "prompt_tokens")), Count(Member(usage, "completion_tokens")),
                   Count(Member(Member(usage, "prompt_tokens_details"), "cached_tokens"))};
  }
  return OkStatus();
}

StatusOr<Usage> CompletionReader::Finish() {
  RW_RETURN_IF_ERROR(Feed("\n\n"));
  if (!usage_) return DataLoss("the stream ended without usage, so its tokens cannot be counted");
  return *usage_;
}

StatusOr<std::unique_ptr<Target>> MakeOpenAiTarget(const OpenAiServer& server, const Load& load) {
  if (!server.url.starts_with("http://") && !server.url.starts_with("https://")) {
    return InvalidArgument("--openai is '{}'; expected an http:// or https:// URL", server.url);
  }
  if (server.api_key.find_first_of("\r\n") != std::string::npos) {
    return InvalidArgument("the API key has a line break in it");
  }
  CURL* curl = curl_easy_init();
  if (curl == nullptr) return Internal("libcurl did not start");
  return std::make_unique<OpenAiTarget>(curl, server, load);
}

}  // namespace ropewalk::bench
