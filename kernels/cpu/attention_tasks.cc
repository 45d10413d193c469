#include "kernels/cpu/attention_tasks.h"

#include <algorithm>

namespace ropewalk::kernels::cpu {

void AttentionTasks::Reserve(int rows, std::byte* scratch) {
  states_ = reinterpret_cast<simd::SoftmaxState*>(scratch);
  pieces_.reserve(rows);
  parts_.reserve(kStates);
}

bool AttentionTasks::PlanParts(int kv_heads) {
  const int threads = pool_.threads();
  const int tasks = kv_heads * static_cast<int>(pieces_.size());
  if (tasks >= 4 * threads || tasks % threads == 0) return false;
  parts_.clear();
  states_per_head_ = 0;
  for (simd::AttentionTask& piece : pieces_) {
    const int segments = piece.Segments();
    if ((states_per_head_ + int64_t{segments} * piece.rows) * kv_heads > kStates) return false;
    piece.states = states_ + states_per_head_;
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
  const bool in_parts = PlanParts(kv_heads);
  // Heads are outermost, so that threads get equal shares and each keeps one head in its cache.
  const auto for_each_head = [&](const std::vector<simd::AttentionTask>& tasks, const auto& run) {
    const int count = static_cast<int>(tasks.size());
    pool_.ParallelFor(kv_heads * count, [&](int index, int) {
      simd::AttentionTask task = tasks[index % count];
      task.kv_head = index / count;
      task.states = in_parts ? task.states + task.kv_head * states_per_head_ : nullptr;
      run(task);
    });
  };
  for_each_head(in_parts ? parts_ : pieces_,
                [&](const simd::AttentionTask& task) { simd_.attend(task, q, kept_q, out); });
  if (!in_parts) return;
  for_each_head(pieces_, [&](const simd::AttentionTask& task) { simd_.fold_segments(task, out); });
}

}  // namespace ropewalk::kernels::cpu
