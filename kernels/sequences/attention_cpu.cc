// A thread takes a tile of one sentence's queries, for one head, and goes through the keys a tile
// at a time. BLAS chooses its order by shapes and alignment. So it gets copies, of tiles that are
// counted from the start of the whole sentence.

#include <cblas.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "async/parallel.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "kernels/sequences/attention.h"

namespace weir {
namespace {

// The longest side of a product. OpenBLAS keeps one of this size on the thread that calls it.
constexpr int64_t kSide = 64;

// Up to kSide queries, from `top` on in their whole sentence.
struct QueryTile {
  Segment sentence;
  int64_t top;
};

// One thread's.
template <typename Real>
class TileAttention {
 public:
  // Converts some cells of a matrix to the start of a tile.
  using Reader = void (*)(const View& matrix, int64_t start, int64_t stride, int64_t rows,
                          int64_t cols, Real* to);
  using Writer = void (*)(const Real* from, int64_t count, const View& matrix, int64_t start);

  TileAttention(const AttentionSizes& sizes, const KernelArgs& args, Reader read, Writer write)
      : sizes_(sizes),
        args_(args),
        read_(read),
        write_(write),
        queries_(CeilDiv(sizes.head_size, kSide)),
        sums_(CeilDiv(sizes.value_size, kSide)) {}

  void Run(const QueryTile& tile, int64_t head) {
    const Segment& sentence = tile.sentence;
    const int64_t all_queries =
        sizes_.has_offsets ? sentence.length : sizes_.keys - sizes_.extra_keys;
    const int64_t all_keys = sizes_.has_offsets ? sentence.length : sizes_.keys;
    rows_ = std::min(kSide, all_queries - tile.top);
    diagonal_ = sizes_.is_causal != 0 ? all_keys - all_queries + tile.top : all_keys;
    // A panel may have only some of the tile's rows. No row's bits depend on another's cells.
    const int64_t top = tile.top - sizes_.first_query;
    const int64_t begin = std::max<int64_t>(-top, 0);
    const int64_t end = std::min(rows_, sentence.length - top);
    const int64_t first_row = sentence.begin + top + begin;

    ForEachPart(sizes_.head_size, [&](int64_t part, int64_t col, int64_t cols) {
      if (end - begin < rows_) queries_[part] = {};
      read_(args_.inputs[0], first_row * sizes_.q_stride + head * sizes_.head_size + col,
            sizes_.q_stride, end - begin, cols, queries_[part].row(begin));
    });
    for (Tile& sums : sums_) std::fill_n(sums.row(0), rows_ * kSide, 0);
    largest_.fill(-kInfinity);
    total_.fill(0);
    const int64_t key_head = head / (sizes_.heads / sizes_.key_heads);
    const int64_t keys = std::min(all_keys, diagonal_ + rows_);
    for (int64_t first = 0; first < keys; first += kSide, diagonal_ -= kSide) {
      const int64_t count = std::min(kSide, keys - first);
      Score(sentence.begin + first, count, key_head);
      for (int64_t i = 0; i < rows_; ++i) TakeScores(i, count);
      Weigh(sentence.begin + first, count, key_head);
    }
    const View& result = args_.outputs[0];
    ForEachPart(sizes_.value_size, [&](int64_t part, int64_t col, int64_t cols) {
      for (int64_t i = begin; i < end; ++i) {
        Real* const sums = sums_[part].row(i);
        for (int64_t j = 0; keys > 0 && j < cols; ++j) sums[j] /= total_[i];
        write_(sums, cols, result,
               (first_row + i - begin) * result.cols + head * sizes_.value_size + col);
      }
    });
  }

 private:
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

  struct alignas(64) Tile {
    Real* row(int64_t i) { return cells.data() + i * kSide; }

    std::array<Real, kSide * kSide> cells;
  };

  static void ForEachPart(int64_t cols, auto visit) {
    for (int64_t col = 0; col < cols; col += kSide)
      visit(col / kSide, col, std::min(kSide, cols - col));
  }

  void AddProduct(Tile& left, Tile& right, CBLAS_TRANSPOSE turn, int64_t cols, int64_t terms,
                  Tile& sums) const {
    ByType<Real>(cblas_sgemm, cblas_dgemm)(CblasRowMajor, CblasNoTrans, turn, rows_, cols, terms, 1,
                                           left.row(0), kSide, right.row(0), kSide, 1, sums.row(0),
                                           kSide);
  }

  // How many of the current keys a query sees.
  int64_t Seen(int64_t i, int64_t count) const {
    return std::clamp<int64_t>(diagonal_ + i + 1, 0, count);
  }

  void Score(int64_t first_row, int64_t count, int64_t key_head) {
    std::fill_n(scores_.row(0), rows_ * kSide, 0);
    ForEachPart(sizes_.head_size, [&](int64_t part, int64_t col, int64_t cols) {
      read_(args_.inputs[1], first_row * sizes_.k_stride + key_head * sizes_.head_size + col,
            sizes_.k_stride, count, cols, operand_.row(0));
      AddProduct(queries_[part], operand_, CblasTrans, count, cols, scores_);
    });
  }

  // Turns a query's scores into weights, against its largest score so far.
  void TakeScores(int64_t i, int64_t count) {
    Real* const scores = scores_.row(i);
    const int64_t seen = Seen(i, count);
    const auto scale = static_cast<Real>(sizes_.scale());
    Real top = largest_[i];
    for (int64_t j = 0; j < seen; ++j) top = std::max(top, scores[j] *= scale);
    const Real origin = top == -kInfinity ? 0 : top;
    const Real fading = std::exp(largest_[i] - origin);
    Real sum = 0;
    for (int64_t j = 0; j < seen; ++j) sum += scores[j] = std::exp(scores[j] - origin);
    std::fill(scores + seen, scores + count, 0);
    largest_[i] = top;
    total_[i] = total_[i] * fading + sum;
    if (fading == 1) return;
    for (Tile& sums : sums_) {
      for (int64_t j = 0; j < kSide; ++j) sums.row(i)[j] *= fading;
    }
  }

  // 0 times NaN is not 0, so a value that is not finite goes only to the queries that see it.
  void Weigh(int64_t first_row, int64_t count, int64_t key_head) {
    ForEachPart(sizes_.value_size, [&](int64_t part, int64_t col, int64_t cols) {
      read_(args_.inputs[2], first_row * sizes_.v_stride + key_head * sizes_.value_size + col,
            sizes_.v_stride, count, cols, operand_.row(0));
      for (int64_t key = Seen(0, count); key < count; ++key) {
        for (int64_t j = 0; j < cols; ++j) {
          Real& value = operand_.row(key)[j];
          if (std::isfinite(value)) continue;
          for (int64_t i = key - diagonal_; i < rows_; ++i)
            sums_[part].row(i)[j] += scores_.row(i)[key] * value;
          value = 0;
        }
      }
      AddProduct(scores_, operand_, CblasNoTrans, cols, count, sums_[part]);
    });
  }

  const AttentionSizes& sizes_;
  const KernelArgs& args_;
  const Reader read_;
  const Writer write_;
  std::vector<Tile> queries_, sums_;  // By kSide columns.
  Tile operand_, scores_;
  std::array<Real, kSide> largest_, total_;
  int64_t rows_ = 0;
  int64_t diagonal_ = 0;  // The last of the current keys that the first query sees.
};

template <typename T>
class CpuAttention final : public Kernel {
 public:
  explicit CpuAttention(const KernelSpec& spec)
      : Kernel({.name = std::string(spec.name), .verdicts = spec.inputs.size() > 3 ? 1U : 0U}),
        sizes_(spec) {}

  absl::Status Run(const StreamContext&, const KernelArgs& args) const override {
    const Offsets sentences = sizes_.SentencesIn(args);
    if (sizes_.has_offsets && !CheckOffsets(sentences, *args.verdict)) return absl::OkStatus();
    if (args.outputs[0].cells() == 0) return absl::OkStatus();
    std::vector<QueryTile> tiles;
    for (int64_t index = 0; index < sentences.segments; ++index) {
      const Segment sentence = sentences.Get(index);
      const int64_t first = sizes_.first_query;
      for (int64_t top = first / kSide * kSide; top < first + sentence.length; top += kSide)
        tiles.push_back({sentence, top});
    }
    const int64_t count = std::ssize(tiles) * sizes_.heads;
    ParallelFor(count, count / (8 * int64_t{CoreCount()}) + 1, [&](int64_t begin, int64_t end) {
      const auto attention = std::make_unique<TileAttention<Real>>(sizes_, args, Read, Write);
      for (int64_t i = begin; i < end; ++i)
        attention->Run(tiles[i / sizes_.heads], i % sizes_.heads);
    });
    return absl::OkStatus();
  }

  absl::Status Judge(const Verdict& verdict) const override {
    return JudgeOffsets(sizes_.sentences, verdict);
  }

 private:
  using Real = scalar::ComputeType<T>;

  static void Read(const View& matrix, int64_t start, int64_t stride, int64_t rows, int64_t cols,
                   Real* to) {
    for (int64_t i = 0; i < rows; ++i)
      std::copy_n(matrix.as<T>() + start + i * stride, cols, to + i * kSide);
  }
  static void Write(const Real* from, int64_t count, const View& matrix, int64_t start) {
    std::transform(from, from + count, matrix.as<T>() + start, scalar::Convert<T, Real>);
  }

  const AttentionSizes sizes_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCpuAttention(const KernelSpec& spec) {
  return WithTypeIn<kAllFloatingTypes>(spec.inputs[0].dtype,
                                       [&]<typename T>(T) -> std::unique_ptr<Kernel> {
                                         return std::make_unique<CpuAttention<T>>(spec);
                                       });
}

}  // namespace weir
