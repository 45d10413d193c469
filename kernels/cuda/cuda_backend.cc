// Turns each op into launches on the queue. The arithmetic is in the .cu files.
#include "kernels/cuda/cuda_backend.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/queue.h"

namespace ropewalk::kernels::cuda {
namespace {

// Where each part of the scratch memory starts.
struct ScratchLayout {
  explicit ScratchLayout(const ScratchLimits& limits)
      : state_floats(std::min<int64_t>(int64_t{512} * limits.matmul_columns, 8 << 20)),
        prepared(state_floats * sizeof(float)),
        scores(prepared + model::PreparedBytes(limits.rows, limits.matmul_columns)),
        results(scores + limits.logit_rows * Rows::Stride(limits.vocab_size) * sizeof(float)),
        experts(RoundUp<int64_t>(
            results + std::max(limits.rows, limits.logit_rows) * sizeof(SampleResult), 256)),
        end(experts +
            model::ExpertScratchBytes(limits.expert_rows(), limits.expert_width, limits.experts)) {}

  // Attention's states come first. They grow with the model, as its heads do.
  int64_t state_floats;
  int64_t prepared, scores, results, experts, end;
};

// An AttentionPlan on the device.
struct StagedPlan {
  AttentionPlan plan;
  std::array<int, 3> heads = {};  // what it is for: query heads, KV heads and their size
  const model::AttentionWork* work = nullptr;
};

class GpuBackend final : public Backend {
 public:
  GpuBackend(Device& device, std::shared_ptr<Queue> queue)
      : Backend(device), queue_(std::move(queue)) {}

  GraphCounts graph_counts() const override { return queue_->graph_counts(); }

  StatusOr<Buffer> Allocate(int64_t bytes) override {
    RW_ASSIGN_OR_RETURN(Buffer held, device().AllocateLasting(bytes));
    RW_RETURN_IF_ERROR(queue_->status());
    std::byte* memory = held.get();
    return Buffer(memory, [queue = queue_, held = std::move(held)](std::byte*) mutable {
      // Launches that have not run yet may use it.
      queue->Flush();
      held.reset();
    });
  }

  void Upload(std::span<const std::byte> host, void* to) override {
    if (EndStep().ok()) queue_->Check(device().Upload(host, to));
  }

  void Download(const void* from, std::span<std::byte> host) override {
    if (EndStep().ok()) queue_->Check(device().Download(from, host));
  }

  void UploadPage(const KvLayout& layout, std::span<const std::byte> host,
                  std::byte* page) override {
    Upload(host, page);
    Recode(layout, page, /*to_halves=*/true);
  }

  void DownloadPage(const KvLayout& layout, std::byte* page, std::span<std::byte> host) override {
    Recode(layout, page, /*to_halves=*/false);
    Download(page, host);
    Recode(layout, page, /*to_halves=*/true);
  }

  int64_t ScratchBytes(const ScratchLimits& limits) const override {
    return ScratchLayout(limits).end;
  }

  Status ReserveScratch(const ScratchLimits& limits) override {
    scratch_layout_ = ScratchLayout(limits);
    RW_ASSIGN_OR_RETURN(scratch_, Allocate(scratch_layout_.end));
    return OkStatus();
  }

  void BeginStep(const Step& step) override {
    places_.clear();
    int table = 0;
    for (const StepSequence& sequence : step.sequences) {
      const model::RunPlace run = PlaceOf(step, sequence, table);
      for (int i = 0; i < sequence.tokens; ++i) places_.push_back({sequence.offset + i, run});
      table += PagesOf(sequence);
    }
    staged_places_ = queue_->Stage<model::TokenPlace>(places_);
    pages_.clear();
    for (int group = 0; group < step.kv.layout.groups; ++group) {
      for (const StepSequence& sequence : step.sequences) {
        const PageId* pages = sequence.page_tables[group];
        const int kept = sequence.kept / kPageTokens;
        const PageId* end = pages + DivideUp(sequence.offset + sequence.tokens, kPageTokens) -
                            sequence.omitted_pages;
        if (sequence.dropped > 0) {
          pages_.insert(pages_.end(), pages, pages + kept);
          pages += kept + sequence.dropped / kPageTokens - sequence.omitted_pages;
        }
        pages_.insert(pages_.end(), pages, end);
      }
      // So that the next group's tables do not move with every new page.
      pages_.resize(std::bit_ceil<size_t>(table) * (group + 1));
    }
    staged_pages_ = queue_->Stage<PageId>(pages_);
    if (step.kv.layout.state.layers > 0) StageStates(step);
    for (StagedPlan& staged : plans_) staged.heads = {};
    if (places_.size() == step.sequences.size()) queue_->ExpectRepeats();
  }

  Ticket Submit() override {
    step_tasks_ = 0;
    return queue_->Submit();
  }

  Status Wait(Ticket ticket) override { return queue_->Wait(ticket); }

  void Embed(const Matrix& table, std::span<const int32_t> ids, bool add, Rows out) override {
    queue_->Launch(model::Embed(table, queue_->Stage(ids), sampled(), add, out));
  }

  void KeepRows(std::span<const int32_t> rows, Rows x) override {
    const int count = static_cast<int>(rows.size());
    if (count == 0 || rows.back() == count - 1) return;
    queue_->Launch(model::KeepRows(queue_->Stage(rows), count, x));
  }

  void MapRows(const RowOp& op) override {
    queue_->Launch(std::visit([](const auto& one) { return model::LaunchOf(one); }, op));
  }

  void MatMul(Rows x, std::span<const Projection> projections) override {
    InputForms forms;
    for (const Projection& projection : projections) forms.Add(*projection.weight);
    model::Prepare(forms, x, prepared(), launcher());
    // Neighbours of one kind share a launch.
    for (size_t i = 0; i < projections.size();) {
      const Matrix& kind = *projections[i].weight;
      model::MatMulTarget targets[model::kMaxFusedTargets];
      size_t count = 0;
      while (count < model::kMaxFusedTargets && i < projections.size() &&
             projections[i].weight->type == kind.type &&
             projections[i].weight->rounded == kind.rounded) {
        targets[count++] = TargetOf(projections[i++]);
      }
      queue_->Launch(model::Multiply(kind, {x, prepared(), {targets, count}}));
    }
  }

  void GatedMatMul(Rows x, const Projection& gate, const Projection& up, Gating gating) override {
    model::Prepare(InputForms().Add(*gate.weight).Add(*up.weight), x, prepared(), launcher());
    const model::MatMulTarget opening = TargetOf({gate.weight, gate.bias, up.out});
    model::MatMulTarget gated = TargetOf(up);
    gated.gated = true;
    gated.gating = gating;
    queue_->Launch(model::Multiply(*gate.weight, {x, prepared(), {&opening, 1}}));
    queue_->Launch(model::Multiply(*up.weight, {x, prepared(), {&gated, 1}}));
  }

  void MixExperts(Rows x, Rows scores, const ExpertSet& experts, bool add, Rows out) override {
    model::MixExperts(x, scores, experts, add, out, scratch_.get() + scratch_layout_.experts,
                      launcher());
  }

  void RunDeltaRule(const Step& step, const DeltaRule& rule) override {
    queue_->Launch(
        model::RunDeltaRule(rule, staged_states_, static_cast<int>(step.sequences.size())));
  }

  void RopeAngles(std::span<const int32_t> positions, const uint64_t* frequencies, Rows angles,
                  float magnitude) override {
    queue_->Launch(model::RopeAngles(queue_->Stage(positions), frequencies, angles, magnitude));
  }

  void RopeAndStore(const Step& step, KvSlot slot, const Rope& rope, Rows q, Rows k,
                    Rows v) override {
    queue_->Launch(model::RopeAndStore(LayerOf(step.kv, slot), staged_places_, rope, q, k, v));
  }

  void Attend(const Step& step, KvSlot slot, Rows q, Rows out, Rows kept_q,
              const float* sinks) override {
    const KvLayout& layout = step.kv.layout;
    const model::AttentionArgs args = {
        LayerOf(step.kv, slot), q, kept_q, out, reinterpret_cast<float*>(scratch_.get()), sinks};
    if (layout.type == DType::kF32)
      return queue_->Launch(model::AttendExactly(args, staged_places_));
    StagedPlan& staged = plans_[args.kv.window > 0 ? 1 : 0];
    const std::array heads = {q.width / layout.head_dim, layout.kv_heads, layout.head_dim};
    if (heads != staged.heads) {
      staged.plan.Make(step, heads[0] / heads[1], args.kv.window, scratch_layout_.state_floats);
      staged.heads = heads;
      staged.work = queue_->Stage<model::AttentionWork>(staged.plan.work);
    }
    for (const AttentionPlan::Launch& launch : staged.plan.launches) {
      const auto kernel = launch.folds ? model::FoldSegments : model::Attend;
      queue_->Launch(kernel(args, staged.work + launch.first, launch.count, launch.queries));
    }
  }

  void Sample(Rows logits, std::span<const SampleTask> tasks,
              std::span<SampleResult> results) override {
    tasks_.assign(tasks.begin(), tasks.end());
    for (SampleTask& task : tasks_) {
      if (!task.edits.empty()) task.edits = {queue_->Stage(task.edits), task.edits.size()};
      if (!task.allowed.empty()) task.allowed = {queue_->Stage(task.allowed), task.allowed.size()};
    }
    SampleResult* device_results = sampled() + step_tasks_;
    step_tasks_ += logits.count;
    queue_->Launch(model::Sample(logits, queue_->Stage<SampleTask>(tasks_),
                                 reinterpret_cast<float*>(scratch_.get() + scratch_layout_.scores),
                                 device_results));
    queue_->Fetch(device_results, std::as_writable_bytes(results));
  }

 private:
  static model::MatMulTarget TargetOf(const Projection& projection) {
    return {projection.weight->packed.get(), projection.bias, projection.out.data,
            projection.weight->rows, projection.epilogue};
  }

  SampleResult* sampled() const {
    return reinterpret_cast<SampleResult*>(scratch_.get() + scratch_layout_.results);
  }
  std::byte* prepared() const { return scratch_.get() + scratch_layout_.prepared; }

  model::Launcher launcher() const {
    return [this](const KernelLaunch& launch) { queue_->Launch(launch); };
  }

  void Recode(const KvLayout& layout, std::byte* page, bool to_halves) {
    if (layout.type == DType::kF16) queue_->Launch(model::RecodePage(layout, page, to_halves));
  }

  void StageStates(const Step& step) {
    const KvLayout& layout = step.kv.layout;
    chains_.clear();
    links_.clear();
    state_pages_.clear();
    const auto place = [&](const PageId* pages) {
      if (pages == nullptr) return -1;
      state_pages_.insert(state_pages_.end(), pages, pages + layout.state_pages());
      return static_cast<int>(state_pages_.size()) - layout.state_pages();
    };
    for (const StepSequence& sequence : step.sequences) {
      const auto first = static_cast<int32_t>(links_.size());
      for (const StateRun& run : sequence.states) {
        links_.push_back({run.tokens, place(run.from), place(run.to)});
      }
      chains_.push_back({sequence.first_row, first, static_cast<int32_t>(links_.size())});
    }
    staged_states_ = {layout.state,
                      step.kv.pool,
                      layout.page_bytes(),
                      queue_->Stage<model::StateChain>(chains_),
                      queue_->Stage<model::StateLink>(links_),
                      queue_->Stage<PageId>(state_pages_)};
  }

  model::KvLayer LayerOf(const KvView& kv, KvSlot slot) const {
    const KvLayout& layout = kv.layout;
    return {kv.pool + layout.CodesOf(slot.layer, 0),
            kv.pool + layout.ScalesOf(slot.layer, 0),
            staged_pages_ + pages_.size() / layout.groups * slot.group,
            layout.page_bytes(),
            static_cast<int>(layout.head_code_bytes()),
            static_cast<int>(layout.head_scale_bytes()),
            layout.kv_heads,
            layout.head_dim,
            layout.stored_head_dim(),
            layout.window_of(slot.group),
            layout.type};
  }

  std::shared_ptr<Queue> queue_;
  ScratchLayout scratch_layout_{{}};
  Buffer scratch_;
  int step_tasks_ = 0;

  // The current step, on the host and where it will be on the device.
  std::vector<model::TokenPlace> places_;
  std::vector<PageId> pages_;
  std::vector<SampleTask> tasks_;
  std::vector<model::StateChain> chains_;
  std::vector<model::StateLink> links_;
  std::vector<PageId> state_pages_;
  model::StatePool staged_states_;
  StagedPlan plans_[2];  // without a window, and with one
  const model::TokenPlace* staged_places_ = nullptr;
  const PageId* staged_pages_ = nullptr;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(Device& device, std::shared_ptr<Queue> queue) {
  return std::make_unique<GpuBackend>(device, std::move(queue));
}

}  // namespace ropewalk::kernels::cuda
