// Brings the keys and values of a piece of attention through shared memory, two stages ahead of
// their use. A stage is one run of 32 dimensions of a segment's keys, or of its values.
#pragma once

#include "kernels/cuda/model/kv_pages.h"

namespace ropewalk::kernels::cuda::model {

struct Segment {
  RW_DEVICE Segment(const AttentionWork& work, int index) {
    const int kept_segments = (work.run.kept + kSegmentTokens - 1) / kSegmentTokens;
    kept = index < kept_segments;
    opens_span = index == 0 || index == kept_segments;
    start = kept ? index * kSegmentTokens
                 : work.recent_start + (index - kept_segments) * kSegmentTokens;
  }

  // The slots that any of these tokens of the run sees.
  RW_DEVICE KeySpan Seen(const KvLayer& kv, const AttentionWork& work, int first, int last) const {
    const Sight sight = work.run.SightIn(kv);
    const auto span = [&](int token) {
      return kept ? sight.Kept(work.offset + token) : sight.Recent(work.offset + token);
    };
    return KeySpan{span(first).begin - start, span(last).end - start}.Within(0, kSegmentTokens);
  }

  bool kept;
  bool opens_span;
  int start;
};

RW_DEVICE bool Reaches(KeySpan slots, int page) {
  return !slots.Within(page * kPageTokens, (page + 1) * kPageTokens).empty();
}

// A lane reads steps 4t to 4t + 3 of a tile, at outputs 4g to 4g + 3. A word is a pair of halves.
using TileShare = Words4[4];

template <DType kType>
struct Stage {
  using Page = HeadPage<kType>;
  static constexpr int kPieces = Page::kTileCodes * sizeof(typename Page::Code) / sizeof(Words4);
  static constexpr int kScalePieces = kPageTokens * sizeof(typename Page::Scale) / sizeof(Words4);

  // Moves each quarter of a tile to other banks, since lanes read the four at once.
  RW_DEVICE static int PlaceOf(int piece) { return piece ^ (piece / (kPieces / 4) * 2); }

  RW_DEVICE void Read(int page, TileShare& share) const {
    const int g = Lane() / 4;
    RW_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int step = 4 * (Lane() % 4) + i;
      if constexpr (Page::kScaledRuns) {
        const Words4& piece = codes[page][PlaceOf(4 * step + g / 2)];
        const uint32_t bytes[2] = {piece.w[g % 2 * 2], piece.w[g % 2 * 2 + 1]};
        const auto at = [&](int index) {
          return static_cast<float>(static_cast<int8_t>(bytes[index / 4] >> (index % 4 * 8)));
        };
        RW_UNROLL
        for (int j = 0; j < 4; ++j) share[i].w[j] = ToHalves(at(2 * j), at(2 * j + 1));
      } else {
        share[i] = codes[page][PlaceOf(8 * step + g)];
      }
    }
  }

  // Of slots 8t to 8t + 7.
  RW_DEVICE void ReadScales(int page, float (&eight)[8]) const {
    constexpr int kLoads = kScalePieces / 4;
    Words4 words[kLoads];
    RW_UNROLL
    for (int i = 0; i < kLoads; ++i) words[i] = scales[page][kLoads * (Lane() % 4) + i];
    RW_UNROLL
    for (int i = 0; i < 8; ++i) {
      eight[i] = Page::kScaledRuns ? HalfAt(words[0].w, i)
                                   : __uint_as_float(words[i / 4 % kLoads].w[i % 4]);
    }
  }

  Words4 codes[kSegmentPages][kPieces];
  Words4 scales[kSegmentPages][kScalePieces];
};

// All of a block's threads use it together.
template <DType kType>
class StageRing {
 public:
  static constexpr int kStages = 3;
  struct Memory {
    Stage<kType> stages[kStages];
  };

  RW_DEVICE StageRing(const KvLayer& kv, const AttentionWork& work, int first_token, int last_token)
      : kv_(kv),
        work_(work),
        first_token_(first_token),
        last_token_(last_token),
        segment_(work.first_segment) {
    Start(0);
    Start(1);
  }

  // Valid until the next call.
  RW_DEVICE const Stage<kType>& Next() {
    WaitForEarlierGroups();
    // This stage has arrived for all, and all are done with the one before.
    __syncthreads();
    const int current = next_;
    next_ = (current + 1) % kStages;
    Start((current + 2) % kStages);
    return Shared<Memory>().stages[current];
  }

 private:
  RW_DEVICE void Start(int place) {
    if (segment_ < work_.end_segment) Copy(Shared<Memory>().stages[place]);
    CloseCopyGroup();
    if (++part_ < 2 * (kv_.stored_dim / 32)) return;
    part_ = 0;
    ++segment_;
  }

  RW_DEVICE void Copy(Stage<kType>& stage) const {
    using Page = HeadPage<kType>;
    const Segment segment(work_, segment_);
    const KeySpan seen = segment.Seen(kv_, work_, first_token_, last_token_);
    const bool of_keys = part_ < kv_.stored_dim / 32;
    const int run = of_keys ? part_ : part_ - kv_.stored_dim / 32;
    RW_UNROLL
    for (int page = 0; page < kSegmentPages; ++page) {
      if (!Reaches(seen, page)) continue;
      const Page from =
          PageAt<kType>(kv_, work_.run, segment.start + page * kPageTokens, blockIdx.y);
      // The values follow the keys.
      const auto* codes = reinterpret_cast<const Words4*>(from.keys + part_ * Page::kTileCodes);
      RW_KEEP_LOOP
      for (int i = Thread(); i < Stage<kType>::kPieces; i += blockDim.x) {
        StartCopy16(&stage.codes[page][Stage<kType>::PlaceOf(i)], codes + i);
      }
      const auto* scales = reinterpret_cast<const Words4*>(
          (of_keys ? from.key_scales : from.value_scales) + Page::ScalesOf(run));
      if (Thread() < Stage<kType>::kScalePieces) {
        StartCopy16(&stage.scales[page][Thread()], scales + Thread());
      }
    }
  }

  const KvLayer& kv_;
  const AttentionWork& work_;
  int first_token_, last_token_;
  // What is copied next.
  int segment_;
  int part_ = 0;
  int next_ = 0;
};

}  // namespace ropewalk::kernels::cuda::model
