// What a product's kernels do with its sums if they are selected from, and not stored. See
// selection.h. For NVRTC, as text.

#include "kernels/products/delivery.cuh"

namespace weir {

DEVICE float Lowest() { return __uint_as_float(0xff800000); }

// A NaN is the largest, and +0 is above -0.
DEVICE float Larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

DEVICE float LargestOf(const float (&scores)[kPack]) {
  float best = scores[0];
  EACH(e, kPack - 1) best = Larger(best, scores[e + 1]);
  return best;
}

// An epilogue that takes its shared gates from a list, if there is one. Its loads for their
// conditions are then dead code.
template <typename Epilogue>
struct Scorer : Epilogue {
  DEVICE void Load(const Arguments& a, Spot at) {
    Epilogue::Load(a, at);
    if constexpr (kIsListed) {
      const ColumnList& list = a.selection.list;
      const Bits* const words = (at.HasGaps(a) ? list.shut_places : list.shut_columns) +
                                min(static_cast<unsigned>(at.col), at.listed - 1) / 32 * kGates;
      EACH(gate, kGates) shut[gate] = words[gate];
    }
  }

  DEVICE auto Score(Spot at, auto sum, int e) const {
    return this->Apply(sum, e, [&](int gate, bool condition) {
      if (!kIsListed || (kSharedGates >> gate & 1) == 0) return condition;
      return (shut[gate] >> static_cast<unsigned>(at.col) % 32 & 1 << OffsetOf(e)) == 0;
    });
  }

  Bits shut[kGates + 1];
};

// With kLeads, the best cell that a thread has seen of a row, whose packs come from left to right.
struct Leader {
  // Larger for a better score, and never 0.
  static DEVICE Bits KeyOf(float score) {
    const Bits bits = __float_as_uint(score + 0.0F);
    return score != score ? ~0U : bits ^ (static_cast<int>(bits) >> 31 | 1U << 31);
  }
  static DEVICE float ScoreOf(Bits key) {
    return __uint_as_float(key ^ (static_cast<int>(~key) >> 31 | 1U << 31));
  }

  DEVICE void Start(const Arguments& a, Spot first) {
    if constexpr (kLeads) {
      score = Lowest();
      col = first.col;
      bar = __ldcg(reinterpret_cast<const Bits*>(a.selection.leaders + RowOf(a, first)) + 1);
    }
  }

  DEVICE void Consider(Spot at, const float (&scores)[kPack]) {
    const float best = LargestOf(scores);
    // A score below the bar is never sent, so its column does not matter.
    if (!(best <= score) && score == score && !(best < ScoreOf(bar))) {
      int offset = OffsetOf(kPack - 1);
      if (best == best) {
        EACH(e, kPack) offset = scores[kPack - 1 - e] == best ? OffsetOf(kPack - 1 - e) : offset;
      } else {
        EACH(e, kPack) offset = isnan(scores[kPack - 1 - e]) ? OffsetOf(kPack - 1 - e) : offset;
      }
      col = at.col + offset;
    }
    score = Larger(score, best);
  }

  // Every lane calls this, and `kLanes` adjacent ones have the same row.
  template <int kLanes>
  DEVICE void Send(const Arguments& a, Spot at) const {
    if constexpr (kLeads) {
      unsigned long long word = uint64_t{KeyOf(score)} << 32 | ~col;
#pragma unroll
      for (int apart = 1; apart < kLanes; apart *= 2)
        word = max(word, __shfl_xor_sync(~0U, word, apart));
      if (at.row >= Rows(a)) return;
      if (__float_as_uint(score) == 0) a.selection.has_plus_zero[at.row] = 1;
      if (threadIdx.x % kLanes == 0 && word >> 32 >= bar)
        atomicMax(reinterpret_cast<unsigned long long*>(a.selection.leaders + at.row), word);
    }
  }

  float score;
  unsigned col;
  Bits bar;  // A key that the row has reached in another tile.
};

// With kIsLeast, the leader is that of the negated scores.
template <typename Epilogue>
  requires kLeads
struct Delivery<Epilogue> : Scorer<Epilogue> {
  using Sum = typename Epilogue::Product;

  DEVICE void Put(const Arguments& a, Spot at, const Pack<Sum>& sums, Leader& leader) const {
    float scores[kPack];
    EACH(e, kPack) {
      const float score = this->Score(at, sums.cells[e], e);
      scores[e] = kIsLeast ? -score : score;
    }
    const int left = at.End(a) - at.col;
    if (left <= OffsetOf(kPack - 1)) {
      EACH(e, kPack) scores[e] = OffsetOf(e) < left ? scores[e] : Lowest();
    }
    leader.Consider(at, scores);
  }
};

// With a thread for each row.
template <typename Epilogue>
  requires kLeads
DEVICE void Join(const Arguments& a) {
  AwaitEarlierKernels();
  const int64_t row = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row >= Rows(a)) return;
  const uint64_t word = a.selection.leaders[row];
  float score = Leader::ScoreOf(word >> 32);
  if (score == 0 && a.selection.has_plus_zero[row] == 0) score = -0.0F;
  if (a.result != nullptr)
    static_cast<float*>(a.result)[row] = kIsLeast && score == score ? -score : score;
  const Spot at = {0, row, ~static_cast<Bits>(word), Tiles<16>(a).listed};
  if (a.selection.positions != nullptr) a.selection.positions[row] = at.Column(a, 0);
}

// Rounding keeps the order, so if the epilogue only has gates, only the best is rounded.
template <typename Epilogue>
  requires kScans
struct Delivery<Epilogue> : Scorer<Epilogue> {
  using Sum = Either<kOnlyGates, float, typename Epilogue::Product>;
  using Result = typename Epilogue::Result;

  DEVICE void Put(const Arguments& a, Spot at, const Pack<Sum>& sums, Leader&) const {
    float scores[kPack];
    EACH(e, kPack) scores[e] = this->Score(at, sums.cells[e], e);
    float best = LargestOf(scores);
#pragma unroll
    for (int apart = 1; apart < kGroupCells / kPack; apart *= 2)
      best = Larger(best, __shfl_xor_sync(~0U, best, apart));
    if (threadIdx.x % (kGroupCells / kPack) == 0 && at.IsInside(a)) {
      const unsigned group = static_cast<unsigned>(at.col) / kGroupCells;
      static_cast<Result*>(a.result)[group * Rows(a) + at.row] = scalar::Convert<Result>(best);
    }
  }
};

// Stores the chosen groups of each row, side by side. Cells past the edge lose to all others.
template <typename Epilogue>
  requires(kHasGroups || kHasMarks)
struct Delivery<Epilogue> : Scorer<Epilogue> {
  using Sum = typename Epilogue::Product;
  using Result = typename Epilogue::Result;

  DEVICE void Load(const Arguments& a, Spot at) {
    Scorer<Epilogue>::Load(a, at);
    const unsigned group = static_cast<unsigned>(at.col) / kGroupCells;
    const unsigned layer = at.layer;
    if (kHasGroups) {
      mark = at.row == layer / a.selection.chosen ? layer % a.selection.chosen + 1 : 0;
    } else if (at.row >= Rows(a) || group * kGroupCells >= at.End(a)) {
      mark = 0;
    } else {
      mark = a.selection.marks != nullptr ? a.selection.marks[group * Rows(a) + at.row] : group + 1;
    }
  }

  DEVICE void Put(const Arguments& a, Spot at, const Pack<Sum>& sums, Leader&) const {
    if (mark == 0) return;
    const int left = at.End(a) - at.col;
    CellPack<Result, kPack> scores = {};
    EACH(e, kPack) {
      scores.cells[e] =
          e < left ? this->Score(at, sums.cells[e], e) : scalar::Convert<Result>(Lowest());
    }
    const int64_t group = at.row * a.selection.chosen + (mark - 1);
    scores.StoreAt(static_cast<Result*>(a.result) + group * kGroupCells + at.col % kGroupCells);
  }

  unsigned mark;  // As in SelectionArguments.
};

}  // namespace weir
