// Finds the extreme of each contiguous row, in one pass over memory.
#pragma once

#include "kernels/ops/tensor/sort.h"

namespace ropewalk::tensor::inline portable {

struct SearchedValues {
  static constexpr int64_t kPiece = 512;

  // The sought value has the largest, and NaN is sought either way.
  template <Number T>
  RW_HOST_DEVICE auto RankOf(T x) const {
    using Key = decltype(SortKey(x));
    return (SortKey(x) ^ AllOnesIf<Key>(smallest)) | AllOnesIf<Key>(IsNotANumber(x));
  }
  // The largest rank of the values from `first` to before `end`.
  template <typename Stored>
  RW_HOST_DEVICE auto BestRank(Stored element, int64_t first, int64_t end) const {
    using T = decltype(Load(element, values, 0));
    using Key = decltype(RankOf(T{}));
    const auto larger = [](auto a, auto b) { return a > b ? a : b; };
    if constexpr (Real<T>) {
      // A float's bits are cheaper to compare than its rank, and the largest value, the smallest
      // and any NaN are each one of their three extremes.
      Key least = ~Key{0};
      Key most = 0;
      auto most_signed = std::bit_cast<std::make_signed_t<Key>>(Load(element, values, first));
      for (int64_t i = first; i < end; ++i) {
        const auto bits = std::bit_cast<Key>(Load(element, values, i));
        least = bits < least ? bits : least;
        most = larger(bits, most);
        most_signed = larger(static_cast<decltype(most_signed)>(bits), most_signed);
      }
      const auto rank = [&](Key bits) { return RankOf(std::bit_cast<T>(bits)); };
      return larger(larger(rank(least), rank(most)), rank(static_cast<Key>(most_signed)));
    } else {
      Key best = 0;
      for (int64_t i = first; i < end; ++i) best = larger(RankOf(Load(element, values, i)), best);
      return best;
    }
  }
  RW_HOST_DEVICE int64_t pieces() const { return DivideUp(length, kPiece); }
  RW_HOST_DEVICE int64_t PieceSize(int64_t piece) const {
    return piece + 1 < pieces() ? kPiece : length - piece * kPiece;
  }

  const std::byte* values = nullptr;
  uint64_t* ranks = nullptr;  // the largest of each piece
  int64_t length = 0;
  Type type = Type::kU8;
  bool smallest = false;
};

// An item is a piece of a row.
struct RankPiecesKernel {
  SearchedValues rows;
};

RW_SCALAR void RunItem(const RankPiecesKernel& kernel, int64_t item) {
  const SearchedValues rows = kernel.rows;
  const int64_t piece = item % rows.pieces();
  const int64_t first = item / rows.pieces() * rows.length + piece * SearchedValues::kPiece;
  const int64_t end = first + rows.PieceSize(piece);
  VisitType(rows.type,
            [&](auto element) { rows.ranks[item] = rows.BestRank(element, first, end); });
}

// An item is a row, of which only the best piece is read again.
struct PlaceExtremeKernel {
  SearchedValues rows;
  int64_t* places = nullptr;
  bool last = false;  // of equal ones
};

RW_SCALAR void RunItem(const PlaceExtremeKernel& kernel, int64_t row) {
  const SearchedValues& rows = kernel.rows;
  const uint64_t* ranks = rows.ranks + row * rows.pieces();
  int64_t piece = 0;
  for (int64_t i = 1; i < rows.pieces(); ++i) {
    if (ranks[i] > ranks[piece] || (kernel.last && ranks[i] == ranks[piece])) piece = i;
  }
  int64_t place = piece * SearchedValues::kPiece + (kernel.last ? rows.PieceSize(piece) - 1 : 0);
  VisitType(rows.type, [&](auto element) {
    while (rows.RankOf(Load(element, rows.values, row * rows.length + place)) != ranks[piece]) {
      place += kernel.last ? -1 : 1;
    }
  });
  kernel.places[row] = place;
}

}  // namespace ropewalk::tensor::inline portable
