#include "bench/gpu_report.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

#include "base/system.h"
#include "kernels/cuda/cuda_backend.h"
#include "tests/support/engine_harness.h"

namespace ropewalk {
namespace {

// Fills whole rows with copies of a few random ones.
void RepeatRows(const StoredMatrix& sample, int64_t first_row, std::span<std::byte> out) {
  const int64_t row_bytes = RowBytes(sample.type, sample.columns);
  for (int64_t i = 0; i * row_bytes < std::ssize(out); ++i) {
    std::copy_n(&sample.bytes[(first_row + i) % sample.rows * row_bytes], row_bytes,
                &out[i * row_bytes]);
  }
}

// Too large to hold, so its rows are made as they are read.
class SeededModel final : public Checkpoint {
 public:
  explicit SeededModel(const ReportShape& s) {
    metadata_.Set("general.architecture", std::string("llama"));
    for (const auto& [key, value] : {std::pair{"block_count", s.layers},
                                     {"context_length", s.long_context},
                                     {"embedding_length", s.width},
                                     {"feed_forward_length", s.hidden},
                                     {"attention.head_count", s.heads},
                                     {"attention.head_count_kv", s.kv_heads},
                                     {"attention.key_length", s.head_dim}}) {
      metadata_.Set(std::string("llama.") + key, value);
    }
    metadata_.Set("llama.attention.layer_norm_rms_epsilon", 1e-5F);
    Add("token_embd", DType::kQ4_K, {s.vocab_size, s.width});
    for (int layer = 0; layer < s.layers; ++layer) {
      const std::string block = fmt::format("blk.{}.", layer);
      const DType finer = layer % 2 == 0 ? DType::kQ6_K : DType::kQ4_K;
      Add(block + "attn_norm", DType::kF32, {s.width});
      Add(block + "attn_q", DType::kQ4_K, {s.heads * s.head_dim, s.width});
      Add(block + "attn_k", DType::kQ4_K, {s.kv_heads * s.head_dim, s.width});
      Add(block + "attn_v", finer, {s.kv_heads * s.head_dim, s.width});
      Add(block + "attn_output", DType::kQ4_K, {s.width, s.heads * s.head_dim});
      Add(block + "ffn_norm", DType::kF32, {s.width});
      Add(block + "ffn_gate", DType::kQ4_K, {s.hidden, s.width});
      Add(block + "ffn_up", DType::kQ4_K, {s.hidden, s.width});
      Add(block + "ffn_down", finer, {s.width, s.hidden});
    }
    Add("output_norm", DType::kF32, {s.width});
    Add("output", DType::kQ6_K, {s.vocab_size, s.width});
  }

  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }
  Status ReadRows(const TensorInfo& tensor, int64_t first_row,
                  std::span<std::byte> out) const override {
    RepeatRows(samples_[&tensor - tensors_.data()], first_row, out);
    return OkStatus();
  }

 private:
  void Add(const std::string& name, DType type, const std::vector<int64_t>& shape) {
    tensors_.push_back({name + ".weight", type, shape});
    samples_.emplace_back(random_, type, 7, static_cast<int>(shape.back()));
  }

  Random random_{1};
  Metadata metadata_;
  std::vector<TensorInfo> tensors_;
  std::vector<StoredMatrix> samples_;
};

template <typename Body>
double Seconds(const Body& body) {
  const Clock::time_point start = Clock::now();
  body();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class KernelReport {
 public:
  KernelReport(CudaBackend& backend, const ReportShape& shape, double peak_bandwidth)
      : backend_(backend), shape_(shape), peak_bandwidth_(peak_bandwidth) {}

  Status Print() {
    RW_RETURN_IF_ERROR(
        backend_.ReserveScratch({shape_.prompt_tokens, shape_.hidden, shape_.vocab_size, 1}));
    RW_RETURN_IF_ERROR(MeasureCublas());
    fmt::print(
        "| Kernel | Tokens | us | GB/s | Of peak bandwidth | TOP/s | Of cuBLAS f16 |\n"
        "|---|---|---|---|---|---|---|\n");
    for (const DTypeInfo& type : WritableDTypes()) RW_RETURN_IF_ERROR(MatMul(type));
    for (const DType type : {DType::kMXFP4, DType::kIQ3_S}) RW_RETURN_IF_ERROR(MatMul(Info(type)));
    RW_RETURN_IF_ERROR(Attention(shape_.long_context - 1, 1));
    RW_RETURN_IF_ERROR(Attention(0, shape_.prompt_tokens));
    Norms();
    Sampling();
    return backend_.EndStep();
  }

 private:
  // The best of three runs of `count` calls, for each call.
  template <typename Call>
  double Time(int count, const Call& call) {
    double best = 1e9;
    for (int run = 0; run < 3; ++run) {
      best = std::min(best, Seconds([&] {
                        for (int i = 0; i < count; ++i) call(i);
                        backend_.EndStep().IgnoreError();
                      }));
    }
    return best / count;
  }

  void Row(std::string_view kernel, int tokens, double seconds, double bytes, double ops) const {
    fmt::print("| {} | {} | {:.1f} | {:.0f} | {:.0f}% | {:.1f} | {:.0f}% |\n", kernel, tokens,
               seconds * 1e6, bytes / seconds / 1e9, 100 * bytes / seconds / peak_bandwidth_,
               ops / seconds / 1e12, 100 * ops / seconds / cublas_rate_);
  }

  DeviceRows RandomRows(int count, int width) {
    return {backend_, Normal(random_, count * width), width};
  }

  Status MeasureCublas() {
    DenseProduct product = {DType::kF16, 1, shape_.prompt_tokens, shape_.hidden, shape_.width};
    const StoredMatrix values(random_, DType::kF16, std::max(product.m, product.n), product.k);
    RW_ASSIGN_OR_RETURN(const Buffer input, backend_.Allocate(std::ssize(values.bytes)));
    RW_ASSIGN_OR_RETURN(const Buffer output, backend_.Allocate(int64_t{2} * product.m * product.n));
    backend_.Upload(values.bytes, input.get());
    product.a = product.b = input.get();
    product.c = output.get();
    product.transpose_b = true;
    Status status;
    const double seconds = Time(20, [&](int) { status.Update(backend_.Multiply(product)); });
    cublas_rate_ = 2.0 * product.m * product.n * product.k / seconds;
    fmt::print("cuBLAS f16, [{}, {}] by [{}, {}]: {:.0f} TFLOP/s\n\n", product.m, product.k,
               product.k, product.n, cublas_rate_ / 1e12);
    return status;
  }

  Status MatMul(const DTypeInfo& type) {
    const StoredMatrix sample(random_, type.type, 7, shape_.width);
    const int64_t bytes = shape_.hidden * RowBytes(type.type, shape_.width);
    std::vector<Matrix> matrices(DivideUp(shape_.rotation_bytes, bytes));
    for (Matrix& matrix : matrices) {
      RW_ASSIGN_OR_RETURN(matrix, backend_.LoadMatrix(type.type, shape_.hidden, shape_.width,
                                                      [&](int64_t first, std::span<std::byte> out) {
                                                        RepeatRows(sample, first, out);
                                                        return OkStatus();
                                                      }));
    }
    for (const int tokens : {1, shape_.streams, shape_.prompt_tokens}) {
      const DeviceRows x = RandomRows(tokens, shape_.width);
      const DeviceRows out(backend_, tokens, shape_.hidden);
      const double seconds = Time(static_cast<int>(matrices.size()), [&](int i) {
        const Projection projection = {&matrices[i], nullptr, *out};
        backend_.MatMul(*x, {&projection, 1});
      });
      Row(fmt::format("Matmul {}", type.name), tokens, seconds, bytes,
          2.0 * tokens * shape_.hidden * shape_.width);
    }
    return OkStatus();
  }

  Status Attention(int offset, int tokens) {
    const KvLayout layout = {1, shape_.layers, shape_.kv_heads, shape_.head_dim, DType::kF16};
    std::vector<PageId> table(DivideUp(offset + tokens, kPageTokens));
    std::iota(table.begin(), table.end(), 0);
    const int64_t bytes = std::ssize(table) * layout.page_bytes();
    RW_ASSIGN_OR_RETURN(const Buffer pool, backend_.Allocate(bytes));
    const PageId* tables = table.data();
    const StepSequence sequence = {0, tokens, offset, &tables};
    const Step step = {.sequences = {&sequence, 1}, .kv = {layout, pool.get()}};
    const DeviceRows q = RandomRows(tokens, shape_.heads * shape_.head_dim);
    const DeviceRows out(backend_, tokens, q->width);
    const double seconds = Time(shape_.layers, [&](int layer) {
      if (layer == 0) backend_.BeginStep(step);
      backend_.Attend(step, {0, layer}, *q, *out);
    });
    Row(fmt::format("Attention after {}", offset), tokens, seconds, 1.0 * bytes / shape_.layers,
        4.0 * tokens * (offset + tokens / 2.0) * q->width);
    return OkStatus();
  }

  void Norms() {
    for (const int tokens : {1, shape_.prompt_tokens}) {
      const DeviceRows x = RandomRows(tokens, shape_.width);
      const DeviceRows out(backend_, tokens, shape_.width);
      const Norm norm = {shape_.width, x->data, nullptr, 1e-5F};
      const double seconds = Time(shape_.layers, [&](int) { backend_.Normalize(*x, norm, *out); });
      Row("RmsNorm", tokens, seconds, 8.0 * tokens * shape_.width, 0);
    }
  }

  void Sampling() {
    const DeviceRows logits = RandomRows(1, shape_.vocab_size);
    for (const auto& [name, task] : {std::pair{"Sample, greedy", SampleTask{}},
                                     {"Sample", {.temperature = 0.4F}},
                                     {"Sample, top-p", {.temperature = 0.4F, .top_p = 0.9F}}}) {
      SampleResult result;
      const std::span tasks(&task, 1);
      Row(name, 1, Time(5, [&](int) { backend_.Sample(*logits, tasks, {&result, 1}); }),
          4.0 * shape_.vocab_size, 0);
    }
  }

  CudaBackend& backend_;
  ReportShape shape_;
  double peak_bandwidth_;
  double cublas_rate_ = 0;
  Random random_{1};
};

Status PrintModelReport(const ReportShape& shape, double peak_bandwidth) {
  const SeededModel model(shape);
  const int tokens = shape.prompt_tokens + shape.output_tokens;
  RW_ASSIGN_OR_RETURN(
      const auto engine,
      Engine::Load(model,
                   {.max_context = tokens, .max_sequences = shape.streams, .make_backend = [] {
                      return cuda::MakeBackend({.threads = UsableCores()});
                    }}));
  Random random(1);
  Status status;
  const auto time = [&](int streams, int prompt, int output) {
    const auto run = [&] {
      std::vector<Call> calls;
      calls.reserve(streams);
      for (int i = 0; i < streams; ++i) {
        calls.emplace_back(
            *engine, EngineRequest{.prompt = RandomTokens(random, prompt), .max_tokens = output});
      }
      for (Call& call : calls) status.Update(call.Finish().end.status());
    };
    return std::min(Seconds(run), Seconds(run));
  };
  const double decode = shape.output_tokens / time(1, 1, shape.output_tokens);
  const double prefill = shape.prompt_tokens / time(1, shape.prompt_tokens, 1);
  const double batched =
      shape.streams * shape.output_tokens / time(shape.streams, 1, shape.output_tokens);
  RW_RETURN_IF_ERROR(status);
  // A step reads every weight but the table of embeddings.
  const int64_t step_bytes = engine->info().weight_bytes - model.Find("token_embd.weight")->bytes();
  fmt::print("\nA model of {:.1f}B weights in {:.2f} GB, in tokens a second:\n",
             engine->info().parameters / 1e9, engine->info().weight_bytes / 1e9);
  fmt::print("- Decode: {:.0f}, which is {:.0f}% of peak bandwidth\n", decode,
             100 * decode * step_bytes / peak_bandwidth);
  fmt::print("- Prefill of {}: {:.0f}\n- Decode of {} streams: {:.0f}\n", shape.prompt_tokens,
             prefill, shape.streams, batched);
  return OkStatus();
}

}  // namespace

Status PrintGpuReport(const ReportShape& shape, double peak_bandwidth) {
  {
    RW_ASSIGN_OR_RETURN(const auto backend, cuda::MakeBackend({.threads = UsableCores()}));
    fmt::print("{}, with a peak bandwidth of {:.0f} GB/s\n", backend->info().name,
               peak_bandwidth / 1e9);
    RW_RETURN_IF_ERROR(KernelReport(*backend, shape, peak_bandwidth).Print());
  }
  return PrintModelReport(shape, peak_bandwidth);
}

}  // namespace ropewalk
