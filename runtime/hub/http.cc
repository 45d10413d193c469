#include "runtime/hub/http.h"

#include <absl/strings/numbers.h>
#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <ctime>
#include <utility>

#include "base/retry_hint.h"

namespace ropewalk::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr size_t kMaxHeaderBytes = 256 << 10;
constexpr size_t kMaxUnwantedBodyBytes = 1 << 20;

// "https://host:443", or empty for what is not an HTTP URL.
std::string Origin(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&parsed](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    std::string copy = text != nullptr ? text : "";
    curl_free(text);
    return copy;
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  return fmt::format("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

CURL* NewHandle() {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  return kStarted == CURLE_OK ? curl_easy_init() : nullptr;
}

// The state that libcurl's callbacks share. They end a transfer by returning a short count.
struct Transfer {
  static size_t OnHeader(char* data, size_t /*one*/, size_t size, void* state) {
    auto& self = *static_cast<Transfer*>(state);
    const std::string_view line(data, size);
    self.header_bytes += size;
    if (self.header_bytes > kMaxHeaderBytes) {
      self.status = InvalidArgument("the response's headers exceed {} bytes", kMaxHeaderBytes);
      return 0;
    }
    if (line.starts_with("HTTP/")) {
      long code = 0;
      curl_easy_getinfo(self.curl, CURLINFO_RESPONSE_CODE, &code);
      self.response = {static_cast<int>(code), {}};
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      std::string name(line.substr(0, colon));
      for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      std::string value(line.substr(colon + 1));
      value.erase(value.find_last_not_of(" \t\r\n") + 1);
      self.response.headers[name] = value.erase(0, value.find_first_not_of(" \t"));
    }
    return size;
  }

  static size_t OnBody(char* data, size_t /*one*/, size_t size, void* state) {
    auto& self = *static_cast<Transfer*>(state);
    if (self.response.code / 100 == 2 && self.request.on_body) {
      self.status = self.request.on_body(self.response, {data, size});
    } else if (self.unwanted_bytes += size; self.unwanted_bytes > kMaxUnwantedBodyBytes) {
      self.status = Unavailable("HTTP {} with an endless body", self.response.code);
    }
    return self.status.ok() ? size : 0;
  }

  static int OnTick(void* state, curl_off_t /*unused*/, curl_off_t /*unused*/,
                    curl_off_t /*unused*/, curl_off_t /*unused*/) {
    auto& self = *static_cast<Transfer*>(state);
    if (self.cancelled && self.cancelled()) self.status = Cancelled("cancelled");
    return self.status.ok() ? 0 : 1;
  }

  CURL* curl;
  const HttpRequest& request;
  const std::function<bool()>& cancelled;
  HttpReply response;
  Status status;
  size_t header_bytes = 0;
  size_t unwanted_bytes = 0;
};

void ApplySettings(CURL* curl, const HttpSettings& settings, bool secure, bool download) {
  if (!secure && !settings.plain_proxy.empty()) {
    curl_easy_setopt(curl, CURLOPT_PROXY, settings.plain_proxy.c_str());
  }
  if (!settings.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.ca_file.c_str());
  if (!settings.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings.ca_folder.c_str());
  }
  if (download) {
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, long{settings.stall_seconds});
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{settings.stall_seconds});
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  } else {
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, long{settings.query_seconds});
  }
}

// From Retry-After, which is seconds or a date, or from a RateLimit such as "api";r=0;t=55.
std::optional<std::chrono::seconds> WaitAskedFor(const HttpReply& response) {
  constexpr std::string_view kUsedUp = ";r=0;t=";
  std::string limit = response.Header("ratelimit");
  std::erase(limit, ' ');
  std::string wait = response.Header("retry-after");
  if (const size_t at = limit.find(kUsedUp); at != limit.npos && wait.empty()) {
    wait = limit.substr(at + kUsedUp.size());
    wait = wait.substr(0, wait.find_first_of(";,"));
  }
  if (uint32_t seconds = 0; absl::SimpleAtoi(wait, &seconds)) return std::chrono::seconds(seconds);
  const std::time_t date = curl_getdate(wait.c_str(), nullptr);
  if (date < 0) return std::nullopt;
  return std::chrono::seconds(std::max<std::time_t>(date - std::time(nullptr), 0));
}

Status StatusOf(const HttpReply& response, bool has_token) {
  const int code = response.code;
  if (code < 400) return OkStatus();
  const std::string reason = response.Header("x-error-message");
  const std::string text =
      fmt::format("HTTP {}{}{:.300}", code, reason.empty() ? "" : ": ", reason);
  if (code == 401 || code == 403) {
    return PermissionDenied("{}; check the name, and for a private or gated model {}", text,
                            has_token ? "that HF_TOKEN has access to it" : "set HF_TOKEN");
  }
  if (code == 404) return NotFound("{}; it was not found on the hub", text);
  if (code != 408 && code != 429 && code < 500) return FailedPrecondition("{}", text);
  const std::optional<std::chrono::seconds> wait = WaitAskedFor(response);
  if (!wait) return Unavailable("{}", text);
  return WithRetryHint(Unavailable("{}; the hub asks for a wait of {} s", text, wait->count()),
                       *wait);
}

}  // namespace

std::string HttpReply::Header(const std::string& lower_case_name) const {
  const auto found = headers.find(lower_case_name);
  return found == headers.end() ? "" : found->second;
}

std::string EscapeUrlPath(std::string_view path, std::string_view kept) {
  std::string escaped;
  for (const unsigned char c : path) {
    const bool plain = std::isalnum(c) != 0 || std::string_view("-._~").find(c) != path.npos ||
                       kept.find(c) != path.npos;
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return escaped;
}

HttpClient::HttpClient(const std::string& endpoint, std::string token,
                       std::function<bool()> cancelled)
    : trusted_origin_(Origin(endpoint)),
      token_(std::move(token)),
      cancelled_(std::move(cancelled)),
      curl_(NewHandle(), curl_easy_cleanup) {}

StatusOr<HttpReply> HttpClient::Send(const HttpRequest& request) {
  if (curl_ == nullptr) return Internal("libcurl did not start");
  if (trusted_origin_.empty()) {
    return InvalidArgument("HF_ENDPOINT must be a URL that starts with http:// or https://");
  }
  if (!std::ranges::all_of(token_, [](char c) { return c > ' ' && c <= '~'; })) {
    return InvalidArgument("HF_TOKEN holds a space or a character that is not printable ASCII");
  }
  std::string url = request.url;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    RW_ASSIGN_OR_RETURN(HttpReply response, SendOnce(url, request));
    RW_RETURN_IF_ERROR(StatusOf(response, !token_.empty()));
    if (response.code < 300 || (request.stop_at && request.stop_at(response))) return response;
    const std::string& next = response.redirect;
    if (next.empty()) return FailedPrecondition("HTTP {} without a Location", response.code);
    if (!Origin(next).starts_with(Origin(url).starts_with("https") ? "https" : "http")) {
      return FailedPrecondition("refused a redirect to a URL that is insecure or not HTTP");
    }
    url = next;
  }
  return FailedPrecondition("more than {} redirects", kMaxRedirects);
}

StatusOr<HttpReply> HttpClient::SendOnce(const std::string& url, const HttpRequest& request) {
  CURL* curl = curl_.get();
  const std::string origin = Origin(url);
  Transfer transfer{curl, request, cancelled_, {}, {}};
  std::array<char, CURL_ERROR_SIZE> error = {};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.head ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "ropewalk/" ROPEWALK_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 18);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Transfer::OnHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Transfer::OnTick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  ApplySettings(curl, settings_, origin.starts_with("https"), request.download);
  if (request.first_byte > 0 || request.last_byte) {
    const std::string last = request.last_byte ? std::to_string(*request.last_byte) : "";
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-{}", request.first_byte, last).c_str());
  }
  if (!token_.empty() && origin == trusted_origin_) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  const CURLcode result = curl_easy_perform(curl);
  char* next = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &next);
  transfer.response.redirect = next != nullptr ? next : "";
  // Forgets the token and the pointers into this frame, and keeps the connections.
  curl_easy_reset(curl);

  RW_RETURN_IF_ERROR(transfer.status);
  if (result != CURLE_OK) {
    // Only the origin is named, since the rest of a URL may be a signed secret.
    return Unavailable("{}: {}", origin,
                       error[0] != '\0' ? error.data() : curl_easy_strerror(result));
  }
  return std::move(transfer.response);
}

}  // namespace ropewalk::hub
