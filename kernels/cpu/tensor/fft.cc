// Fourier transforms by KissFFT. It takes quadratic time on a large prime factor, so such a length
// goes through Bluestein's convolution at a power of two.
#include <algorithm>
#include <bit>
#include <complex>
#include <kissfft/kissfft.hh>
#include <numbers>
#include <optional>
#include <vector>

#include "kernels/cpu/tensor/routines.h"

namespace ropewalk::kernels::cpu::tensors {
namespace {

using Complex = std::complex<double>;
using Plan = kissfft<double>;

constexpr int kLargestDirectFactor = 31;

bool HasNoFactorAbove(int64_t length, int bound) {
  for (int factor = 2; factor <= bound; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

int64_t WorkingLength(int64_t length) {
  if (HasNoFactorAbove(length, kLargestDirectFactor)) return length;
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
}

class Transform {
 public:
  Transform(int64_t length, bool inverse)
      : length_(length), size_(WorkingLength(length)), plan_(size_, inverse && size_ == length) {
    if (size_ == length_) return;
    std::vector<Complex> filter(size_);
    for (int64_t i = 0; i < length; ++i) {
      // Reduced as an integer, since a large angle has no precision left.
      const double half_turns =
          static_cast<double>(i * i % (2 * length)) / static_cast<double>(length);
      chirp_.push_back(std::polar(1.0, (inverse ? 1 : -1) * std::numbers::pi * half_turns));
      filter[i] = filter[(size_ - i) % size_] = std::conj(chirp_[i]) / static_cast<double>(size_);
    }
    spectrum_.resize(size_);
    plan_.transform(filter.data(), spectrum_.data());
  }

  template <typename T>
  void Apply(const tensor::Runs& runs, int64_t begin, int64_t end) const {
    // Radixes other than 2 to 5 write to the plan, so each thread needs its own.
    std::optional<Plan> own;
    const Plan& plan = size_ > 1 && HasNoFactorAbove(size_, 5) ? plan_ : own.emplace(plan_);
    std::vector<Complex> in(size_);
    std::vector<Complex> out(size_);
    for (int64_t run = begin; run < end; ++run) {
      std::copy_n(static_cast<const std::complex<T>*>(runs.from) + run * length_, length_,
                  in.begin());
      if (chirp_.empty()) {
        plan.transform(in.data(), out.data());
      } else {
        Convolve(in, out);
      }
      std::transform(out.begin(), out.begin() + length_,
                     static_cast<std::complex<T>*>(runs.to) + run * length_,
                     [](Complex x) { return static_cast<std::complex<T>>(x); });
    }
  }

 private:
  void Convolve(std::vector<Complex>& in, std::vector<Complex>& out) const {
    for (int64_t i = 0; i < size_; ++i) in[i] = i < length_ ? in[i] * chirp_[i] : Complex();
    plan_.transform(in.data(), out.data());
    // Between two conjugations, the forward transform is the inverse one.
    for (int64_t i = 0; i < size_; ++i) in[i] = std::conj(out[i] * spectrum_[i]);
    plan_.transform(in.data(), out.data());
    for (int64_t i = 0; i < length_; ++i) out[i] = std::conj(out[i]) * chirp_[i];
  }

  int64_t length_, size_;
  Plan plan_;
  std::vector<Complex> chirp_, spectrum_;
};

}  // namespace

Status Compute(const tensor::Fft& fft, const Workers& workers) {
  const tensor::Runs& runs = fft.runs;
  const int64_t size = WorkingLength(runs.length);
  // Never touched: it holds the quota for the vectors above, of which a long transform has five.
  RW_ASSIGN_OR_RETURN(const Buffer reserved,
                      workers.device.Allocate(5 * size * int64_t{sizeof(Complex)}));
  const Transform transform(runs.length, fft.inverse);
  const double cost = (size == runs.length ? 3.0 : 6.0) * static_cast<double>(size) *
                      static_cast<double>(std::bit_width<uint64_t>(size));
  return workers.slices.ForEach(runs.batch, cost, [&](int64_t begin, int64_t end) {
    if (runs.doubles) return transform.Apply<double>(runs, begin, end);
    transform.Apply<float>(runs, begin, end);
  });
}

}  // namespace ropewalk::kernels::cpu::tensors
