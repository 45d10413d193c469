// Turns each op into launches on the queue. The arithmetic is in the .cu files.
#include "kernels/cuda/cuda_backend.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <utility>

#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/queue.h"

namespace ropewalk::kernels::cuda {
namespace {

// The kernels of a longer step run for longer than it takes to launch them.
constexpr size_t kMostGraphRows = 128;

// Where each part of the scratch memory starts.
struct ScratchLayout {
  explicit ScratchLayout(const ScratchLimits& limits)
      : state_floats(std::min<int64_t>(int64_t{512} * limits.matmul_columns, 8 << 20)),
        counters(state_floats * sizeof(float)),
        prepared(counters + model::Meeting::kCounters * sizeof(uint32_t)),
        prepared_bytes(model::PreparedBytes(limits.rows, limits.matmul_columns)),
        scores(prepared + 2 * prepared_bytes),
        results(scores + limits.logit_rows * Rows::Stride(limits.vocab_size) * sizeof(float)),
        experts(RoundUp<int64_t>(
            results + std::max(limits.rows, limits.logit_rows) * sizeof(SampleResult), 256)),
        end(experts +
            model::ExpertScratchBytes(limits.expert_rows(), limits.expert_width, limits.experts)) {}

  // Attention's states come first. They grow with the model, as its heads do. Products use the same
  // floats for their meetings.
  int64_t state_floats;
  int64_t counters, prepared, prepared_bytes, scores, results, experts, end;
};

// An AttentionPlan on the device.
struct StagedPlan {
  AttentionPlan plan;
  std::array<int, 3> heads = {};  // what it is for: query heads, KV heads and their size
  const model::AttentionWork* work = nullptr;
};

// The latest kernel that could also prepare what it makes.
struct Producer {
  using Launch = std::function<KernelLaunch(const model::Preparation&)>;
  Rows rows;
  Launch launch;
  int64_t queue_changes = -1;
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
    if (places_.size() <= std::max(step.sequences.size(), kMostGraphRows)) queue_->WantGraph();
  }

  Ticket Submit() override {
    step_tasks_ = prepared_place_ = 0;
    producer_ = {};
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
    const auto* norm = std::get_if<NormOp>(&op);
    if (norm == nullptr) return queue_->Launch(model::ApplyPointwise(std::get<PointwiseOp>(op)));
    Produce(norm->out, norm->norm.size == norm->x.width, std::bind_front(model::Normalize, *norm));
  }

  int tilings() const override { return model::kTilings; }

  void MatMul(Rows x, std::span<const Projection> projections) override {
    InputForms forms;
    for (const Projection& projection : projections) forms.Add(*projection.weight);
    const std::byte* input = Prepare(forms, x);
    // Neighbours of one kind share a launch.
    for (size_t i = 0; i < projections.size();) {
      const Matrix& kind = *projections[i].weight;
      model::MatMulTarget targets[model::kMaxFusedTargets];
      size_t count = 0;
      bool mixed = false;
      while (!mixed && count < model::kMaxFusedTargets && i < projections.size()) {
        const Matrix& next = *projections[i].weight;
        mixed = model::Mixes(kind.type, next.type);
        if (!mixed && (next.type != kind.type || next.rounded != kind.rounded)) break;
        targets[count++] = TargetOf(projections[i++]);
      }
      const model::Product product = ProductOf(x, input, kind, {targets, count});
      queue_->Launch(mixed ? model::MultiplyMixed(kind.type, product)
                           : model::Multiply(kind, product));
    }
  }

  void GatedMatMul(Rows x, const Projection& gate, const Projection& up, Gating gating) override {
    const std::byte* input = Prepare(InputForms().Add(*gate.weight).Add(*up.weight), x);
    const model::MatMulTarget targets[] = {TargetOf(gate), TargetOf(up)};
    const model::GatedProduct product(*gate.weight, *up.weight,
                                      ProductOf(x, input, *up.weight, targets), gating);
    product.Begin(launcher());
    Produce(up.out, product.prepares(), std::bind_front(&model::GatedProduct::Last, product));
  }

  void MixExperts(Rows x, Rows scores, const ExpertSet& experts, bool add, Rows out) override {
    model::MixExperts(x, scores, experts, add, out, scratch_.get() + scratch_layout_.experts,
                      meeting(), launcher());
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
      const model::AttentionWork* work = staged.work + launch.first;
      if (!launch.folds) {
        queue_->Launch(model::Attend(args, work, launch.count, launch.queries));
        continue;
      }
      const int64_t chunks = int64_t{out.count} * DivideUp(out.width, kChunkColumns);
      Produce(out, staged.plan.folds_all_at_once() && meeting().Holds(chunks, 0),
              std::bind_front(model::FoldSegments, args, work, launch.count, launch.queries,
                              meeting().counters));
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
    return {.weights = projection.weight->packed.get(),
            .bias = projection.bias,
            .out = projection.out.data,
            .rows = projection.weight->rows,
            .epilogue = projection.epilogue};
  }

  model::Product ProductOf(Rows x, const std::byte* input, const Matrix& first,
                           std::span<const model::MatMulTarget> targets) const {
    return {x, input, targets, {}, meeting(), static_cast<model::Tiling>(TilingOf(first, x.count))};
  }

  // Launches a kernel that makes `rows`. If a product of them comes next, and the kernel
  // `prepares`, it is launched with that product's preparation in its place.
  void Produce(Rows rows, bool prepares, Producer::Launch launch) {
    if (rows.count == 0) return;
    queue_->Launch(launch({}));
    if (prepares) producer_ = {rows, std::move(launch), queue_->changes()};
  }

  const std::byte* Prepare(InputForms forms, Rows x) {
    // Two places take turns, since a gated product reads one while it fills the other.
    prepared_place_ = 1 - prepared_place_;
    const model::Preparation into = {forms, scratch_.get() + scratch_layout_.prepared +
                                                prepared_place_ * scratch_layout_.prepared_bytes};
    if (producer_.rows == x && producer_.queue_changes == queue_->changes()) {
      queue_->ReplaceLast(producer_.launch(into));
    } else {
      queue_->Launch(model::Prepare(x, into));
    }
    producer_ = {};
    return into.memory;
  }

  model::Meeting meeting() const {
    return {reinterpret_cast<uint32_t*>(scratch_.get() + scratch_layout_.counters),
            reinterpret_cast<float*>(scratch_.get()), scratch_layout_.state_floats};
  }

  SampleResult* sampled() const {
    return reinterpret_cast<SampleResult*>(scratch_.get() + scratch_layout_.results);
  }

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
  Producer producer_;
  int prepared_place_ = 0;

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
