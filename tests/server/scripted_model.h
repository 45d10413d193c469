// A model whose engine says exactly what a test tells it to, when the test tells it to.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/registry/served_model.h"

namespace ropewalk::server {

// Tokens 0 to 255 are bytes.
inline constexpr TokenId kEndToken = 256;

class ScriptedRequest final : public engine::RequestHandle {
 public:
  ScriptedRequest(engine::EngineRequest request, std::function<void()> on_output)
      : request(std::move(request)), on_output_(std::move(on_output)) {}

  void Say(std::string_view bytes, std::optional<StatusOr<engine::FinishReason>> end = {}) {
    Post([&] {
      for (const unsigned char byte : bytes) unread_.tokens.push_back({byte});
      unread_.end = std::move(end);
    });
  }
  void ScorePrompt(size_t tokens) {
    Post([&] { unread_.prompt.resize(unread_.prompt.size() + tokens); });
  }

  engine::EngineOutput Read() override {
    const std::lock_guard lock(mutex_);
    told_ = false;
    return std::exchange(unread_, {});
  }
  void Cancel() override { cancelled = true; }

  const engine::EngineRequest request;
  std::atomic<bool> cancelled = false;

 private:
  void Post(const std::function<void()>& change) {
    std::unique_lock lock(mutex_);
    change();
    if (std::exchange(told_, true)) return;
    lock.unlock();
    on_output_();
  }

  std::function<void()> on_output_;
  std::mutex mutex_;
  engine::EngineOutput unread_;
  bool told_ = false;
};

class ScriptedEngine final : public engine::Engine {
 public:
  explicit ScriptedEngine(engine::EngineInfo info = {.fingerprint = "scripted"})
      : info_(std::move(info)) {
    info_.vocab_size = kEndToken + 1;
  }

  StatusOr<std::shared_ptr<engine::RequestHandle>> Submit(
      engine::EngineRequest request, std::function<void()> on_output) override {
    const std::lock_guard lock(mutex_);
    requests_.push_back(
        std::make_shared<ScriptedRequest>(std::move(request), std::move(on_output)));
    submitted_.notify_all();
    return requests_.back();
  }
  Status Pool(engine::PoolingRequest /*request*/, engine::OnPooled /*done*/) override {
    return Unavailable("it pools nothing");
  }
  const engine::EngineInfo& info() const override { return info_; }
  engine::EngineStats stats() const override { return {}; }

  // Waits for the next request, in the order in which they were submitted.
  ScriptedRequest& Take() {
    std::unique_lock lock(mutex_);
    submitted_.wait(lock, [this] { return taken_ < requests_.size(); });
    return *requests_[taken_++];
  }

 private:
  engine::EngineInfo info_;
  std::mutex mutex_;
  std::condition_variable submitted_;
  std::vector<std::shared_ptr<ScriptedRequest>> requests_;
  size_t taken_ = 0;
};

inline std::unique_ptr<text::Tokenizer> ByteTokenizer() {
  constexpr int32_t kControl = 3;
  constexpr int32_t kByte = 6;
  std::vector<std::string> tokens(kEndToken + 1, "</s>");
  std::vector<int32_t> types(kEndToken + 1, kByte);
  for (int byte = 0; byte < kEndToken; ++byte) tokens[byte] = fmt::format("<0x{:02X}>", byte);
  types[kEndToken] = kControl;
  formats::Metadata metadata;
  metadata.Set("tokenizer.ggml.model", std::string("llama"));
  metadata.Set("tokenizer.ggml.scores", std::vector<float>(tokens.size()));
  metadata.Set("tokenizer.ggml.tokens", tokens);
  metadata.Set("tokenizer.ggml.token_type", types);
  metadata.Set("tokenizer.ggml.eos_token_id", uint32_t{kEndToken});
  metadata.Set("tokenizer.ggml.add_bos_token", false);
  metadata.Set("tokenizer.ggml.add_space_prefix", false);
  return text::Tokenizer::FromMetadata(metadata).value();
}

}  // namespace ropewalk::server
