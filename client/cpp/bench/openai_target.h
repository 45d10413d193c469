#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "client/cpp/bench/load.h"

namespace ropewalk::bench {

struct OpenAiServer {
  std::string url;      // with or without "/v1" or "/v1/completions"
  std::string model;    // left out of requests if empty
  std::string api_key;  // likewise
  std::optional<double> timeout_seconds;
};

// Sends the load to /v1/completions. Call it from one thread at a time.
StatusOr<std::unique_ptr<Target>> MakeOpenAiTarget(const OpenAiServer& server, const Load& load);

// Reads the server-sent events of one streamed completion, cut anywhere.
class CompletionReader {
 public:
  explicit CompletionReader(std::function<void()> on_output) : on_output_(std::move(on_output)) {}

  Status Feed(std::string_view bytes);
  StatusOr<Usage> Finish();

 private:
  Status ReadLine(std::string_view line);
  Status ReadEvent(const std::string& data);

  std::function<void()> on_output_;
  std::string line_;
  std::string data_;
  std::optional<Usage> usage_;
};

}  // namespace ropewalk::bench
