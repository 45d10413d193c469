#include "bench/gpu/steps.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "base/system.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/numeric/half.h"
#include "runtime/check/rig.h"

namespace ropewalk {
namespace {

int PagesOfStream(const StepShape& shape) {
  return DivideUp(shape.depth + shape.tokens, kPageTokens);
}

// As a GPU holds an f16 page: integer codes in halves, and then their scales.
std::vector<std::byte> RandomPage(const KvLayout& layout) {
  constexpr int kTopCode = 127;
  check::Random random(1);
  std::vector<uint16_t> codes(layout.code_bytes() / sizeof(uint16_t));
  for (uint16_t& code : codes) {
    code = FloatToHalf(static_cast<float>(check::Between(random, -kTopCode, kTopCode)));
  }
  const std::vector<float> scales((layout.page_bytes() - layout.code_bytes()) / sizeof(float),
                                  1.0F / kTopCode);
  std::vector<std::byte> page;
  std::ranges::copy(std::as_bytes(std::span(codes)), std::back_inserter(page));
  std::ranges::copy(std::as_bytes(std::span(scales)), std::back_inserter(page));
  return page;
}

}  // namespace

StatusOr<std::unique_ptr<StepRecorder>> StepRecorder::Load(const formats::Checkpoint& checkpoint,
                                                           std::span<const StepShape> steps) {
  RW_ASSIGN_OR_RETURN(const models::ModelConfig config, models::ReadModelConfig(checkpoint));
  const KvLayout layout = config.needs.kv_layout(DType::kF16);
  if (layout.state.layers > 0 || layout.window > 0 || !config.causal) {
    return Unimplemented("only a model whose layers all attend to everything can be timed");
  }
  int rows = 1;
  int streams = 1;
  int64_t pages = 1;
  for (const StepShape& step : steps) {
    if (step.depth + step.tokens > config.context) {
      return InvalidArgument("\"{}\" goes past the model's {} tokens", step.name, config.context);
    }
    rows = std::max(rows, step.streams * step.tokens);
    streams = std::max(streams, step.streams);
    pages = std::max(pages, int64_t{step.streams} * PagesOfStream(step));
  }

  std::unique_ptr<StepRecorder> recorder(new StepRecorder(config, rows));
  const auto keep = [&kept = recorder->launches_](const auto& launches) { kept = launches; };
  RW_ASSIGN_OR_RETURN(recorder->backend_, kernels::cuda::MakeBackend(
                                              {.threads = UsableCores(), .after_launches = keep}));
  kernels::Backend& backend = *recorder->backend_;
  nn::WeightStore store(checkpoint, backend, RoundsHalves(layout.type));
  RW_ASSIGN_OR_RETURN(recorder->model_, models::LoadModel(config, store));
  RW_RETURN_IF_ERROR(backend.ReserveScratch(config.scratch_limits(rows, streams)));
  RW_RETURN_IF_ERROR(recorder->workspace_.Allocate(backend));
  RW_ASSIGN_OR_RETURN(recorder->logits_,
                      backend.Allocate(streams * Rows::Stride(config.vocab_size) * sizeof(float)));
  const int64_t pool_bytes = pages * layout.page_bytes();
  RW_ASSIGN_OR_RETURN(recorder->pool_, backend.Allocate(pool_bytes));
  FillWith(RandomPage(layout), backend, recorder->pool_.get(), pool_bytes);
  return recorder;
}

StatusOr<std::vector<kernels::cuda::KernelLaunch>> StepRecorder::Record(const StepShape& shape) {
  check::Random random(1);
  std::vector<PageId> pages(shape.streams * PagesOfStream(shape));
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, random);
  std::vector<const PageId*> tables(shape.streams);
  std::vector<StepSequence> sequences;
  std::vector<int32_t> ids;
  std::vector<int32_t> positions;
  std::vector<int32_t> output_rows;
  for (int stream = 0; stream < shape.streams; ++stream) {
    tables[stream] = &pages[stream * PagesOfStream(shape)];
    sequences.push_back({stream * shape.tokens, shape.tokens, shape.depth, &tables[stream]});
    for (int token = 0; token < shape.tokens; ++token) {
      ids.push_back(check::Between(random, 0, config_.vocab_size - 1));
      positions.push_back(shape.depth + token);
    }
    output_rows.push_back((stream + 1) * shape.tokens - 1);
  }
  const KvView kv = {config_.needs.kv_layout(DType::kF16), pool_.get()};
  const Rows logits = {reinterpret_cast<float*>(logits_.get()), shape.streams, config_.vocab_size};
  const nn::Pass pass = {*backend_, workspace_, {ids, positions, sequences, output_rows, kv}};
  model_->Logits(pass, model_->Forward(pass), logits);
  std::vector<SampleResult> results(shape.streams);
  backend_->Sample(logits, std::vector(shape.streams, shape.sampling), results);
  RW_RETURN_IF_ERROR(backend_->EndStep());
  if (!std::ranges::all_of(results, &SampleResult::finite)) {
    return DataLoss("\"{}\" gave logits that are not finite", shape.name);
  }
  return launches_;
}

Timing StepRecorder::Cost(const StepShape& shape, const kernels::cuda::KernelLaunch& launch) const {
  const kernels::cuda::KernelLabel& label = launch.label();
  const std::string_view kernel = label.kernel;
  const double tokens = label.tokens;
  const double values = tokens * label.columns;
  if (kernel == "matmul" || kernel == "experts") {
    double matrices = 1;
    double products = tokens;
    if (kernel == "experts") {
      // Its tokens are slots, of which many are padding. Routing is taken to be even.
      const ExpertShape experts = config_.scratch_limits(1, 1).experts;
      const int all = shape.streams * shape.tokens;
      const int routed = label.tokens >= all * experts.used ? all : shape.streams;
      matrices = experts.count * (1 - std::pow(1 - 1.0 * experts.used / experts.count, routed));
      products = routed * experts.used;
    }
    return {0, matrices * label.rows * static_cast<double>(RowBytes(*label.type, label.columns)),
            2 * products * label.rows * label.columns};
  }
  if (kernel == "attention") {
    const double keys = shape.streams * (shape.depth + shape.tokens);
    const nn::Paged& cache = config_.needs.caches()[0];
    return {0, keys * 2 * cache.heads * cache.head_dim * sizeof(uint16_t),
            4 * values * (shape.depth + (shape.tokens + 1) / 2.0)};
  }
  // The rest read each float, and write it or its int8 code.
  return {0, values * (kernel == "sample" ? 4 : kernel == "prepare" ? 5 : 8)};
}

}  // namespace ropewalk
