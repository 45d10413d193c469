// A BERT model on its device, with its buffers. It turns a batch of inputs into their results.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/status.h"
#include "runtime/encoder/encoder.h"
#include "runtime/models/config.h"

namespace ropewalk {

struct BatchItem {
  const EncoderInput* input = nullptr;
  EncoderOutput output = EncoderOutput::kMean;
  std::vector<float>* result = nullptr;
};

class BertRunner {
 public:
  static StatusOr<std::unique_ptr<BertRunner>> Load(const Checkpoint& checkpoint,
                                                    const EngineOptions& options);

  const EngineInfo& info() const { return info_; }
  int max_batch_tokens() const { return max_rows_; }
  int max_batch_inputs() const { return max_inputs_; }

  // The inputs are valid and fit those limits. After an error the device is lost.
  Status Run(std::span<const BatchItem> batch);

 private:
  BertRunner(std::unique_ptr<Backend> backend, const ModelConfig& config);
  Status Prepare(const Checkpoint& checkpoint, const EngineOptions& options);
  Step Plan(std::span<const BatchItem> batch);
  // Returns the same rows in host memory, valid until the next call.
  Rows Download(Rows rows);

  std::unique_ptr<Backend> backend_;
  const ModelConfig config_;
  std::unique_ptr<Model> model_;
  EngineInfo info_;
  int max_rows_ = 0;
  int max_inputs_ = 0;
  std::optional<Workspace> workspace_;
  Buffer scores_;
  Buffer kv_memory_;
  KvView kv_;
  std::vector<PageId> pages_;
  std::vector<float> host_;

  // What the current Step points to.
  std::vector<int32_t> token_ids_, token_types_, positions_, output_rows_;
  std::vector<StepSequence> sequences_;
  std::vector<const PageId*> page_tables_;
};

}  // namespace ropewalk
