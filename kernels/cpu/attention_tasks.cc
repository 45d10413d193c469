#include "kernels/cpu/attention_tasks.h"

#include <algorithm>

namespace ropewalk::kernels::cpu {

void AttentionTasks::Reserve(int rows, std::byte* scratch) {
  states_ = reinterpret_cast<float*>(scratch);
  pieces_.reserve(rows);
  parts_.reserve(size_t{4} * pool_.threads() * pool_.threads());
}

bool AttentionTasks::PlanParts(const KvLayout& layout) {
  const int kv_heads = layout.kv_heads;
  const simd::SoftmaxStates states = {states_,
                                      simd::SoftmaxStates::Stride(layout.stored_head_dim())};
  const int64_t most_states = kScratchBytes / int64_t{sizeof(float)} / states.stride;
  const int threads = pool_.threads();
  const int tasks = kv_heads * static_cast<int>(pieces_.size());
  if (tasks >= 4 * threads || tasks % threads == 0) return false;
  parts_.clear();
  states_per_head_ = 0;
  for (simd::AttentionTask& piece : pieces_) {
    const int segments = piece.Segments();
    if ((states_per_head_ + int64_t{segments} * piece.rows) * kv_heads > most_states) return false;
    piece.states = states.From(states_per_head_);
    piece.end_segment = segments;
    states_per_head_ += segments * piece.rows;
    const int parts = std::min(threads, segments);
    for (int i = 0; i < parts; ++i) {
      simd::AttentionTask& part = parts_.emplace_back(piece);
      part.first_segment = segments * i / parts;
      part.end_segment = segments * (i + 1) / parts;
    }
  }
  return parts_.size() > pieces_.size();
}

void AttentionTasks::Run(const Step& step, KvSlot slot, Rows q, Rows out, Rows kept_q,
                         const float* sinks) {
  const int kv_heads = step.kv.layout.kv_heads;
  const int group = q.width / step.kv.layout.head_dim / kv_heads;
  pieces_.clear();
  for (const StepSequence& sequence : step.sequences) {
    const int rows = sequence.tokens * group;
    for (int first = 0; first < rows; first += simd::AttentionTask::kMaxRows) {
      pieces_.push_back({&step, &sequence, slot, sinks, group, /*kv_head=*/0, first,
                         std::min(simd::AttentionTask::kMaxRows, rows - first)});
    }
  }
  const bool in_parts = PlanParts(step.kv.layout);
  // Heads are outermost, so that threads get equal shares and each keeps one head in its cache.
  const auto for_each_head = [&](const std::vector<simd::AttentionTask>& tasks, const auto& run) {
    const int count = static_cast<int>(tasks.size());
    pool_.ParallelFor(kv_heads * count, [&](int index, int) {
      simd::AttentionTask task = tasks[index % count];
      task.kv_head = index / count;
      task.states =
          in_parts ? task.states.From(task.kv_head * states_per_head_) : simd::SoftmaxStates{};
      run(task);
    });
  };
  for_each_head(in_parts ? parts_ : pieces_,
                [&](const simd::AttentionTask& task) { simd_.attend(task, q, kept_q, out); });
  if (!in_parts) return;
  for_each_head(pieces_, [&](const simd::AttentionTask& task) { simd_.fold_segments(task, out); });
}

}  // namespace ropewalk::kernels::cpu
