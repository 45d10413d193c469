// A few queries' attention over one segment of positions.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <type_traits>

#include "kernels/cpu/model/kv_pages.h"
#include "kernels/cpu/model/wide_codes.h"
#include "kernels/cpu/simd/register_tile.h"
#include "kernels/cpu/simd/table.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

// Queries that share each load of a key or value.
inline constexpr int kTileQueries = HWY_MIN(kMostPairRows, 8);

template <DType kType>
using LanesFor = std::conditional_t<kType == DType::kF32, PlainLanes<float>, PairLanes>;

// One query's reading of one span.
template <DType kType>
struct alignas(64) Query {
  typename LanesFor<kType>::Value codes[kMaxHeadDim];
  float scale;  // with the scores' factor
  KeySpan keys;
};

// x is at most 0.
HWY_INLINE Floats Exp2(Floats x) {
  const Floats rounder = hn::Set(kF32, kExpRounder);
  const Floats shifted = hn::Add(x, rounder);
  const Floats rest = hn::Sub(x, hn::Sub(shifted, rounder));
  Floats series = hn::Set(kF32, Exp2Term(kExp2Degree));
  RW_UNROLL
  for (int k = kExp2Degree - 1; k >= 0; --k) {
    series = hn::MulAdd(series, rest, hn::Set(kF32, Exp2Term(k)));
  }
  const Floats scale = hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kU32, shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(kF32, kLeastExponent)), hn::Mul(series, scale));
}

// How a running total and a segment's share become the next total, for each lane.
struct Folding {
  HWY_INLINE Folding(Floats total_max, Floats segment_max)
      : max(hn::Max(total_max, segment_max)),
        keep(Exp2(hn::Sub(total_max, max))),
        take(Exp2(hn::Sub(segment_max, max))) {}

  Floats max, keep, take;
};

HWY_INLINE Floats Mix(Floats total, Floats keep, Floats segment, Floats take) {
  return hn::MulAdd(segment, take, hn::Mul(total, keep));
}

template <DType kType, int kQueries>
class AttentionTile {
 public:
  // Each query sees a key of the segment at `start`, and no query's keys begin or end before an
  // earlier one's.
  HWY_INLINE AttentionTile(const HeadPages<kType>& pages, int start, int head_dim,
                           const Query<kType>* queries, SoftmaxStates totals)
      : queries_(queries),
        totals_(totals),
        start_(start),
        head_dim_(head_dim),
        first_page_(Seen(0).begin / kPageTokens),
        end_page_(DivideUp(Seen(kQueries - 1).end, kPageTokens)) {
    for (int page = first_page_; page < end_page_; ++page) {
      pages_[page] = pages.At(start / kPageTokens + page);
      later_pages_[page] = pages.Ahead(start / kPageTokens + page + kSegmentPages);
    }
  }

  HWY_INLINE void AddToTotals() {
    for (int page = first_page_; page < end_page_; ++page) Score(page);
    Soften();
    for (int run = 0; 32 * run < head_dim_; ++run) {
      if constexpr (Page::kExact) {
        AddExactValues(run);
      } else {
        if (Page::kScaledRuns || run == 0) Weigh(run);
        AddValues(run);
      }
    }
  }

 private:
  using Page = HeadPage<kType>;
  using Lanes = LanesFor<kType>;
  using Sums = std::conditional_t<Page::kExact, Floats, Ints>;
  static constexpr int kDepth = Page::kDepth;
  static constexpr int kStepCodes = 32 * kDepth;
  // Few queries take more vectors at once, to keep the multipliers busy.
  static constexpr int kVectors = HWY_MIN(kQueries <= 2 ? 4 : 2, 32 / kLanes);
  // A number for each query.
  struct alignas(64) Each {
    float values[RoundUp(kQueries, kLanes)];

    HWY_INLINE Floats Of(int query) const { return hn::Set(kF32, values[query]); }
    HWY_INLINE Floats From(int query) const { return hn::Load(kF32, values + query); }
    HWY_INLINE void Put(int query, Floats vector) { hn::Store(vector, kF32, values + query); }
  };

  KeySpan Seen(int r) const {
    return KeySpan{queries_[r].keys.begin - start_, queries_[r].keys.end - start_}.Within(
        0, kSegmentTokens);
  }

  // Calls visit(slot, its place in the page) for each vector of the pages that some query sees.
  template <typename Visit>
  HWY_INLINE void ForEachVector(const Visit& visit) const {
    for (int first = first_page_ * kPageTokens; first < end_page_ * kPageTokens;
         first += kPageTokens) {
      RW_UNROLL
      for (int i = 0; i < kPageTokens; i += kLanes) visit(first + i, i);
    }
  }

  HWY_INLINE static Floats LoadScales(const typename Page::Scale* scales) {
    return LoadAs<Page::kScaledRuns ? DType::kF16 : DType::kF32>(scales);
  }

  // Asks for as many codes as a vector has, once for each cache line.
  HWY_INLINE static void Prefetch(const typename Page::Code* codes, int v) {
    if (v * kLanes * kDepth * sizeof(*codes) % 64 == 0) PrefetchFar(codes);
  }

  HWY_INLINE void Score(int page) {
    const Page from = pages_[page];
    const Query<kType>* queries = queries_;
    const int steps = DivideUp(head_dim_, kDepth);
    const int scaled_steps = Page::kScaledRuns ? Page::kTileSteps : steps;
    for (int r = 0; r < kQueries && Page::kScaledRuns; ++r) {
      std::fill_n(&scores_[r][page * kPageTokens], kPageTokens, 0.0F);
    }
    for (int begin = 0; begin < steps; begin += scaled_steps) {
      const int scales = Page::ScalesOf(begin / Page::kTileSteps);
      for (int slot = 0; slot < kPageTokens; slot += kVectors * kLanes) {
        if constexpr (!Page::kExact) {
          for (int i = slot; i < slot + kVectors * kLanes; i += 16) {
            PrefetchFar(from.value_scales + scales + i);
            PrefetchFar(later_pages_[page].key_scales + scales + i);
          }
        }
        MultiplyTile<Lanes, kQueries, kVectors>(
            begin, begin + scaled_steps,
            [&](int r, int64_t step)
                RW_INLINE_LAMBDA { return Lanes::WordAt(queries[r].codes + step * kDepth); },
            [&](int v, int64_t step) RW_INLINE_LAMBDA {
              const int64_t index = step * kStepCodes + (slot + v * kLanes) * kDepth;
              Prefetch(from.values + index, v);
              return Lanes::Load(from.keys + index);
            },
            [&](int r, int v, Sums dot) RW_INLINE_LAMBDA {
              float* to = &scores_[r][page * kPageTokens + slot + v * kLanes];
              Floats score;
              if constexpr (Page::kExact) {
                score = dot;
              } else {
                const Floats scale = LoadScales(from.key_scales + scales + slot + v * kLanes);
                score = Page::kScaledRuns
                            ? hn::MulAdd(hn::ConvertTo(kF32, dot), scale, hn::Load(kF32, to))
                            : hn::Mul(hn::ConvertTo(kF32, dot), scale);
              }
              if (!Page::kScaledRuns) score = hn::Mul(score, hn::Set(kF32, queries[r].scale));
              hn::Store(score, kF32, to);
            });
      }
    }
    for (int r = 0; r < kQueries && Page::kScaledRuns; ++r) {
      const float scale = queries[r].scale;
      for (int i = 0; i < kPageTokens; ++i) scores_[r][page * kPageTokens + i] *= scale;
    }
  }

  // Turns the scores into weights, and folds their sums into the totals.
  HWY_INLINE void Soften() {
    Floats lanes[kQueries];
    Each total_max = {};
    Each total_sum = {};
    for (int r = 0; r < kQueries; ++r) {
      float* scores = scores_[r];
      // These may be stale, and so anything.
      std::fill(scores + first_page_ * kPageTokens, scores + Seen(r).begin, -INFINITY);
      std::fill(scores + Seen(r).end, scores + end_page_ * kPageTokens, -INFINITY);
      Floats max = hn::Set(kF32, -FLT_MAX);
      ForEachVector([&](int slot, int)
                        RW_INLINE_LAMBDA { max = hn::Max(hn::Load(kF32, scores + slot), max); });
      lanes[r] = max;
      total_max.values[r] = totals_.max(r);
      total_sum.values[r] = totals_.sum(r);
    }
    CombineRuns<kLanes, kQueries>(lanes, Larger());
    Each max;
    for (int r = 0; r < kQueries; r += kLanes) max.Put(r, lanes[r / kLanes]);

    for (int r = 0; r < kQueries; ++r) {
      const Floats best = max.Of(r);
      ShortSum sum;
      ForEachVector([&](int slot, int lane) RW_INLINE_LAMBDA {
        const Floats weight = Exp2(hn::Sub(hn::Load(kF32, scores_[r] + slot), best));
        hn::Store(weight, kF32, scores_[r] + slot);
        sum.Add(lane, weight);
      });
      lanes[r] = sum.InOneVector();
    }
    CombineRuns<kLanes, kQueries>(lanes, Plus());
    for (int r = 0; r < kQueries; r += kLanes) {
      const Folding folding(total_max.From(r), max.From(r));
      total_max.Put(r, folding.max);
      total_sum.Put(r, Mix(total_sum.From(r), folding.keep, lanes[r / kLanes], folding.take));
      keep_.Put(r, folding.keep);
      take_.Put(r, folding.take);
    }
    for (int r = 0; r < kQueries; ++r) {
      totals_.max(r) = total_max.values[r];
      totals_.sum(r) = total_sum.values[r];
    }
  }

  // Multiplies the weights by the scales of a run's values, and rounds them to codes.
  HWY_INLINE void Weigh(int run) {
    alignas(64) float scales[kSegmentTokens];
    ForEachVector([&](int slot, int lane) RW_INLINE_LAMBDA {
      const auto* stored = pages_[slot / kPageTokens].value_scales + Page::ScalesOf(run);
      hn::Store(LoadScales(stored + lane), kF32, scales + slot);
    });
    alignas(64) float scaled[kQueries][kSegmentTokens];
    Floats maxima[kQueries];
    Floats sums[kQueries];
    for (int r = 0; r < kQueries; ++r) {
      Floats max = hn::Zero(kF32);
      ShortSum sum;
      ForEachVector([&](int slot, int lane) RW_INLINE_LAMBDA {
        const Floats weight = hn::Load(kF32, scores_[r] + slot);
        // A stale scale may be NaN.
        const Floats product = hn::IfThenZeroElse(hn::Eq(weight, hn::Zero(kF32)),
                                                  hn::Mul(weight, hn::Load(kF32, scales + slot)));
        hn::Store(product, kF32, scaled[r] + slot);
        max = hn::Max(max, product);
        sum.Add(lane, product);
      });
      maxima[r] = max;
      sums[r] = sum.InOneVector();
    }
    CombineRuns<kLanes, kQueries>(maxima, Larger());
    CombineRuns<kLanes, kQueries>(sums, Plus());
    Each inverse;
    for (int r = 0; r < kQueries; r += kLanes) {
      const Floats top = hn::Set(kF32, kTopWeightCode);
      const Floats share =
          hn::Mul(sums[r / kLanes], hn::Set(kF32, kTopWeightCode / kWeightCodeTotal));
      const Floats size =
          hn::IfThenElse(hn::Gt(maxima[r / kLanes], share), maxima[r / kLanes], share);
      // As ScaleToFit.
      step_.Put(
          r, hn::IfThenElse(hn::Le(size, hn::Set(kF32, FLT_MAX)),
                            hn::Mul(size, hn::Set(kF32, 1 / kTopWeightCode)), hn::Set(kF32, NAN)));
      inverse.Put(
          r, hn::IfThenElseZero(hn::Ge(size, hn::Set(kF32, kLeastScaledSize)), hn::Div(top, size)));
    }
    const int first = first_page_ * kPageTokens;
    for (int r = 0; r < kQueries; ++r) {
      StoreCodes(end_page_ * kPageTokens - first, weights_[r] + first, [&](int i) RW_INLINE_LAMBDA {
        return ShiftedCode(hn::Load(kF32, scaled[r] + first + i), inverse.values[r]);
      });
    }
  }

  // Sums weights[r][slot] times a run's values over the slots, and calls finish(r, dimension, sum).
  template <int kRows, typename Weight, typename Finish>
  HWY_INLINE void MultiplyValues(int run, KeySpan slots, const Weight (*weights)[kSegmentTokens],
                                 const Finish& finish) const {
    for (int dim = 0; dim < 32; dim += kVectors * kLanes) {
      RegisterTile<Lanes, kRows, kVectors> tile;
      for (int page = slots.begin / kPageTokens; page * kPageTokens < slots.end; ++page) {
        const int first = page * kPageTokens;
        const int offset = run * Page::kTileCodes + dim * kDepth;
        const auto* values = pages_[page].values + offset;
        const auto* later_keys = later_pages_[page].keys + offset;
        tile.Add(
            Page::kExact ? HWY_MAX(slots.begin - first, 0) : 0,
            Page::kExact ? HWY_MIN(slots.end - first, kPageTokens) : Page::kTileSteps,
            [&](int r, int64_t step)
                RW_INLINE_LAMBDA { return Lanes::WordAt(weights[r] + first + step * kDepth); },
            [&](int v, int64_t step) RW_INLINE_LAMBDA {
              const int64_t index = step * kStepCodes + v * kLanes * kDepth;
              Prefetch(later_keys + index, v);
              return Lanes::Load(values + index);
            });
      }
      tile.ForEach([&](int r, int v, Sums sum)
                       RW_INLINE_LAMBDA { finish(r, 32 * run + dim + v * kLanes, sum); });
    }
  }

  HWY_INLINE void Fold(SoftmaxStates totals, int r, int dim, Floats sum) const {
    float* total = totals.weighted(r) + dim;
    hn::Store(Mix(hn::Load(kF32, total), keep_.Of(r), sum, take_.Of(r)), kF32, total);
  }

  // Stale codes are harmless, since their weights are 0.
  HWY_INLINE void AddValues(int run) const {
    const SoftmaxStates totals = totals_;
    MultiplyValues<kQueries>(run, {first_page_ * kPageTokens, end_page_ * kPageTokens}, weights_,
                             [&](int r, int dim, Sums sum) RW_INLINE_LAMBDA {
                               Fold(totals, r, dim, hn::Mul(hn::ConvertTo(kF32, sum), step_.Of(r)));
                             });
  }

  // A slot that a query does not see is left out, since zero times a stale NaN is not zero.
  HWY_INLINE void AddExactValues(int run) const {
    const SoftmaxStates totals = totals_;
    const KeySpan first = Seen(0);
    const KeySpan last = Seen(kQueries - 1);
    if (first.begin == last.begin && first.end == last.end) {
      return MultiplyValues<kQueries>(run, first, scores_,
                                      [&](int r, int dim, Floats sum)
                                          RW_INLINE_LAMBDA { Fold(totals, r, dim, sum); });
    }
    for (int r = 0; r < kQueries; ++r) {
      MultiplyValues<1>(run, Seen(r), scores_ + r, [&](int, int dim, Floats sum) RW_INLINE_LAMBDA {
        Fold(totals, r, dim, sum);
      });
    }
  }

  alignas(64) float scores_[kQueries][kSegmentTokens];
  alignas(64) int16_t weights_[kQueries][kSegmentTokens];
  Each keep_, take_, step_;
  const Query<kType>* queries_;
  SoftmaxStates totals_;
  int start_, head_dim_, first_page_, end_page_;
  Page pages_[kSegmentPages], later_pages_[kSegmentPages];
};

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
