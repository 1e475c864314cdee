// Floats on tensor cores, with all their bits. For NVRTC, as text.
//
// A float is the sum of three bfloat16 *pieces*. Six of the nine products of pieces are taken, and
// the rest come to at most 2^-24 of the term. Tensor cores truncate as they add, so they add only a
// *slab* of 32 terms, small products first, and the slabs are added in order as floats.
//
// Operands are scaled up first, so that no piece is subnormal. A cell that is then not finite, from
// an infinity, a NaN or a sum past 2^80, is computed again term by term. So a cell's bits depend on
// its own row and column alone.

#include "kernels/products/selecting.cuh"

namespace weir {

constexpr int kSlab = 32;
constexpr float kScale = 0x1p24F;
constexpr int kProducts = 6;

// Which piece of an operand goes into a product.
DEVICE constexpr int PieceOf(int operand, int product) {
  return (operand == (kIsMirrored ? 1 : 0) ? 0x001102 : 0x010120) >> 4 * product & 3;
}

// Tensor cores take a line's slab as four *chunks* of four pairs. The terms are dealt out so that a
// thread with the same pair of each chunk can load them four at a time.
DEVICE int FirstTermOf(int chunk, int pair) { return chunk / 2 * 16 + pair * 4 + chunk % 2 * 2; }

// Four pairs of terms of one line, in pieces.
struct Pieces {
  Pieces() = default;
  DEVICE explicit Pieces(const float (&cells)[8]) {
    EACH(pair, 4) {
      float low = cells[2 * pair] * kScale;
      float high = cells[2 * pair + 1] * kScale;
      EACH(piece, 3) {
        Bits& both = of[piece][pair];
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
        low -= __uint_as_float(both << 16);
        high -= __uint_as_float(both & 0xffff0000);
      }
    }
  }

  Bits of[3][4];
};

template <int kCount>
struct alignas(4 * kCount) Floats {
  float cells[kCount];
};

// One layer of an operand.
template <int kOperand>
struct Lines {
  static constexpr bool kIsAlong = kIsAlongTerms[kOperand];

  DEVICE Lines(const Arguments& a, Spot at)
      : factor(a.factors[kOperand]),
        cells(static_cast<const float*>(factor.cells) + at.Member() * factor.batch_stride),
        a(a),
        first(at.Moved(0, -at.col)) {}

  // Past the last line, this is in the last line.
  DEVICE const float* At(int64_t line, int64_t term) const {
    line = kIsListed && kOperand == 1 ? first.Column(a, line) : min(line, factor.lines - 1);
    return cells + (kIsAlong ? line * factor.stride + term : term * factor.stride + line);
  }

  const Arguments::Factor& factor;
  const float* cells;
  const Arguments& a;
  Spot first;
};

// A thread's share of the slabs of `kCount` adjacent lines: pair `part` of each chunk or, if
// `kIsChunk`, the whole of chunk `part`. With kIsAligned, an operand's stored rows start at
// multiples of 16 bytes, and have whole fours if they run across the lines.
template <int kOperand, int kCount, bool kIsChunk = false>
struct Share {
  static constexpr bool kIsAlong = kIsAlongTerms[kOperand];
  static constexpr bool kIsWide = kIsAligned[kOperand];

  static DEVICE int TermOf(int part, int i) {
    return (kIsChunk ? FirstTermOf(part, i / 2) : FirstTermOf(i / 2, part)) + i % 2;
  }

  DEVICE void Start(const Lines<kOperand>& lines, int64_t line, int own_part) {
    part = own_part;
    if (kIsWide && !kIsAlong) line = min(line, lines.factor.lines - kCount);
    EACH(i, kCount) starts[i] = lines.At(line + i, TermOf(part, 0));
    step = kIsAlong ? 1 : lines.factor.stride;
  }

  // The slab from `term`. Terms from `end` on are 0.
  DEVICE void Load(int64_t term, int64_t end) {
    if (term + kSlab > end) {
      const int left = end - term;
      EACH(i, kCount) EACH(t, 8) cells[i][t] = TermOf(part, t) < left ? *At(i, term, t) : 0;
    } else if constexpr (kIsWide && kIsAlong) {
      EACH(i, kCount) EACH(half, 2) {
        const auto four = *reinterpret_cast<const Floats<4>*>(At(i, term, 4 * half));
        EACH(t, 4) cells[i][4 * half + t] = four.cells[t];
      }
    } else if constexpr (kIsWide) {
      EACH(t, 8) {
        const auto some = *reinterpret_cast<const Floats<kCount>*>(At(0, term, t));
        EACH(i, kCount) cells[i][t] = some.cells[i];
      }
    } else {
      EACH(i, kCount) EACH(t, 8) cells[i][t] = *At(i, term, t);
    }
  }

  DEVICE const float* At(int line, int64_t term, int t) const {
    const float* const start = kIsWide && !kIsAlong ? starts[0] + line : starts[line];
    return start + term * step + TermOf(0, t) * step;
  }

  int part;
  int64_t step;
  const float* starts[kCount];
  float cells[kCount][8];
};

DEVICE bool IsFinite(float sum) { return fabsf(sum) <= 0x1.fffffep127F; }

// The pack at `at`, from its scaled sums.
__device__ __noinline__ Pack<float> Mended(const Arguments& a, Spot at, Pack<float> scaled) {
  constexpr int kRun = 8;
  const Terms terms(a, at.layer);
  const Lines<0> left(a, at);
  const Lines<1> right(a, at);
  Pack<float> sums = {};
  bool is_open = at.IsInside(a);
  for (int64_t first = terms.begin; is_open && first < terms.end; first += kRun) {
    float lefts[kRun], rights[kRun][kPack];
    EACH(t, kRun) {
      const bool is_there = first + t < terms.end;
      lefts[t] = is_there ? *left.At(at.row, first + t) : 0;
      EACH(e, kPack) rights[t][e] = is_there ? *right.At(at.col + e, first + t) : 0;
    }
    is_open = false;
    EACH(e, kPack) {
      float& sum = sums.cells[e];
      EACH(t, kRun) sum = fmaf(lefts[t], rights[t][e], sum);
      is_open |= !IsFinite(scaled.cells[e]) && sum == sum;
    }
  }
  EACH(e, kPack) {
    if (IsFinite(scaled.cells[e])) sums.cells[e] = scaled.cells[e] * (1 / kScale / kScale);
  }
  return sums;
}

DEVICE Pack<float> Unscaled(const Arguments& a, Spot at, Pack<float> sums) {
  bool are_finite = true;
  EACH(e, kPack) are_finite &= IsFinite(sums.cells[e]);
  if (!are_finite) return Mended(a, at, sums);
  EACH(e, kPack) sums.cells[e] *= 1 / kScale / kScale;
  return sums;
}

}  // namespace weir
