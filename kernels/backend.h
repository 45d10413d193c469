// The ops that a model's layers need, on a Device.
//
// Every op gives each row a result that depends on that row alone, to the bit: not on how many
// rows there are, on threads, on addresses or on the device. docs/numerics.md states each.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "base/status.h"
#include "kernels/device.h"
#include "kernels/ops/delta_rule.h"
#include "kernels/ops/experts.h"
#include "kernels/ops/operands.h"
#include "kernels/ops/sampling.h"
#include "kernels/ops/step.h"
#include "kernels/quant/dtype.h"

namespace ropewalk::kernels {

// Raised whenever a change to any kernel alters a result's bits. It is part of the fingerprint.
inline constexpr int kNumericsVersion = 3;

// The most that any later call will ask for.
struct ScratchLimits {
  int rows = 0;
  int matmul_columns = 0;
  int vocab_size = 0;
  int logit_rows = 0;
  ExpertShape experts;
  int expert_width = 0;  // of their input and output

  int expert_rows() const { return std::min(rows, kMaxExpertRows); }
  int expert_slots() const { return expert_rows() * experts.used; }
};

// Products that a device cuts up in the same way.
struct ProductShape {
  static constexpr int kLeastTokens = 16;
  static constexpr int kMostTokens = 512;

  static ProductShape Of(const Matrix& matrix, int tokens) {
    const auto most = std::bit_ceil(static_cast<unsigned>(std::min(tokens, kMostTokens)));
    return {matrix.type, matrix.rounded, matrix.rows, matrix.columns, static_cast<int>(most)};
  }

  DType type;
  bool rounded;
  int rows, columns;
  int tokens;  // the most, which is a power of two
  auto operator<=>(const ProductShape&) const = default;
};

// Names the ops of one Submit.
enum class Ticket : uint64_t {};

// One thread uses a backend at a time. Ops allocate nothing, and are done with the host memory that
// they read when they return. They run in order, but may be put off until the next Submit, which a
// copy implies. If one fails, Wait says so from then on.
class Backend {
 public:
  virtual ~Backend() = default;

  Device& device() const { return device_; }
  const DeviceInfo& info() const { return device_.info(); }
  virtual GraphCounts graph_counts() const { return {}; }

  // The device's lasting memory and copies, in order with the ops that have been put off.
  virtual StatusOr<Buffer> Allocate(int64_t bytes) { return device_.AllocateLasting(bytes); }
  virtual void Upload(std::span<const std::byte> host, void* to) {
    device_.Upload(host, to).IgnoreError();
  }
  virtual void Download(const void* from, std::span<std::byte> host) {
    device_.Download(from, host).IgnoreError();
  }
  // The same for a page of keys and values, whose form on the host is one for all devices.
  virtual void UploadPage(const KvLayout& /*layout*/, std::span<const std::byte> host,
                          std::byte* page) {
    Upload(host, page);
  }
  virtual void DownloadPage(const KvLayout& /*layout*/, std::byte* page,
                            std::span<std::byte> host) {
    Download(page, host);
  }
  // `round_halves` makes a matrix of 16-bit floats Matrix::rounded.
  StatusOr<Matrix> LoadMatrix(DType type, int rows, int columns, bool round_halves,
                              const RowReader& read);

  // How many ways there are to cut a product up, all with the same bits. The first is the default.
  virtual int tilings() const { return 1; }
  void UseTiling(const ProductShape& shape, int tiling) { chosen_tilings_[shape] = tiling; }

  virtual int64_t ScratchBytes(const ScratchLimits& limits) const = 0;
  virtual Status ReserveScratch(const ScratchLimits& limits) = 0;

  // Comes before the ops that take `step`, with no Submit in between. It may keep the device from
  // others until the same thread calls Submit.
  virtual void BeginStep(const Step& step) = 0;
  // Starts the ops so far. Two steps can be in flight; a third first waits for the oldest.
  virtual Ticket Submit() = 0;
  // Also for earlier tickets. After an error the device is lost, and results mean nothing.
  virtual Status Wait(Ticket ticket) = 0;
  Status EndStep() { return Wait(Submit()); }

  // Row i of `out` becomes, or with `add` gains, row ids[i] of the table. An id of ~n stands for
  // the token of the nth task of the last step that sampled, which need not have been waited for.
  virtual void Embed(const Matrix& table, std::span<const int32_t> ids, bool add, Rows out) = 0;
  // Moves row rows[i] of x to row i. `rows` is ascending.
  virtual void KeepRows(std::span<const int32_t> rows, Rows x) = 0;
  virtual void MapRows(const RowOp& op) = 0;
  // `out` may be x.
  void Normalize(Rows x, const Norm& norm, Rows out) { MapRows(NormOp{x, out, norm}); }
  // Several products of one input, which no output may overlap.
  virtual void MatMul(Rows x, std::span<const Projection> projections) = 0;
  // up.out = gating(gate(x)) * up(x). gate.out and both epilogues are not used.
  virtual void GatedMatMul(Rows x, const Projection& gate, const Projection& up,
                           Gating gating = Gating::kSilu) = 0;
  // Each row goes to the experts with its highest scores, of equal ones the lowest. Their outputs,
  // weighed by the softmax of those scores, are added in order of expert to `out` or to zero.
  // `out` may be x, which has at most kMaxExpertRows.
  virtual void MixExperts(Rows x, Rows scores, const ExpertSet& experts, bool add, Rows out) = 0;
  // In place. A `y` of width 1 gives its value to the whole row.
  void ApplyPointwise(Rows x, const Pointwise& change, Rows y = {}) {
    MapRows(PointwiseOp{x, y, change});
  }

  // Row i becomes the cosines, then the sines, of positions[i] times each frequency. Frequencies
  // are in device memory, as 64-bit fractions of a turn. All are multiplied by `magnitude`.
  virtual void RopeAngles(std::span<const int32_t> positions, const uint64_t* frequencies,
                          Rows angles, float magnitude = 1) = 0;
  // Rotates q and k in place, and writes k and v to the cache. With k of width 0, only q is taken.
  virtual void RopeAndStore(const Step& step, KvSlot slot, const Rope& rope, Rows q, Rows k,
                            Rows v) = 0;
  // Attention of each row of q over the cached keys and values that it sees. The kept span of a
  // shifted run is read with Rope::kept_q. A head's sink, if any, is one more score with no value.
  virtual void Attend(const Step& step, KvSlot slot, Rows q, Rows out, Rows kept_q = {},
                      const float* sinks = nullptr) = 0;
  // Fills rule.out, and takes each sequence's recurrent state through its runs.
  virtual void RunDeltaRule(const Step& step, const DeltaRule& rule) = 0;

  // One task and one result for each row of logits, and at most ScratchLimits::rows in a step. The
  // results are filled in by the time that the step has been waited for.
  virtual void Sample(Rows logits, std::span<const SampleTask> tasks,
                      std::span<SampleResult> results) = 0;

 protected:
  explicit Backend(Device& device) : device_(device) {}

  int TilingOf(const Matrix& matrix, int tokens) const {
    const auto found = chosen_tilings_.find(ProductShape::Of(matrix, tokens));
    return found != chosen_tilings_.end() ? found->second : 0;
  }

 private:
  friend class Device;

  Device& device_;
  std::map<ProductShape, int> chosen_tilings_;
  std::unique_ptr<Device> kept_device_;  // unless the device keeps the backend
};

}  // namespace ropewalk::kernels
