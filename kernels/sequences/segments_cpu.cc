// A segment is cut, from its start, into pieces. A thread takes a piece's rows in turn, for a tile
// of columns, and the pieces are then joined in turn.

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "async/parallel.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "kernels/dense/indexing_loops.h"
#include "kernels/sequences/offsets_verdict.h"
#include "kernels/sequences/segments.h"

namespace weir {
namespace {

constexpr int64_t kTileCols = 256;
constexpr int64_t kPieceCells = 1 << 18;

constexpr int64_t kRowsAhead = 8;  // Of a table, that are on their way to the cache.
constexpr size_t kCacheLineBytes = 64;

// Some columns of one row of x, made from what is stored.
class RowReader {
 public:
  RowReader(const SegmentJob& job, const KernelArgs& args)
      : cells_(static_cast<const std::byte*>(args.inputs[job.attrs.stored_input()].data)),
        cell_bytes_(SizeOf(job.stored.dtype)),
        stride_(job.stride),
        widen_(CastOf(job.stored.dtype, job.attrs.weighted)),
        finish_(CastOf(job.attrs.weighted, job.attrs.reduced)) {
    if (!job.attrs.gathers) return;
    const View& ids = args.inputs[SegmentInput::kIds];
    ids_ = {ids.data, ids.dtype == DType::kInt64, job.x.rows, job.stored.rows};
    if (!job.has_weights) return;
    weights_ = args.inputs[SegmentInput::kWeights].data;
    weigh_ = WithCellType(job.attrs.weighted, []<typename T>(T) { return &Weigh<T>; });
  }

  // Writes the verdict if one is bad.
  bool CheckIds(Verdict& verdict) const {
    for (int64_t i = 0; i < ids_.count; ++i) {
      if (ids_.Allows(ids_[i])) continue;
      verdict[kBadPosition] = i - ids_.count;
      verdict[kBadOffset] = ids_[i];
      return false;
    }
    return true;
  }

  // A tile of the widest cells, after each stage.
  using Scratch = std::array<std::array<std::byte, kTileCols * sizeof(double)>, 3>;

  const void* Read(int64_t row, int64_t left, int64_t cols, Scratch& scratch) const {
    if (row + kRowsAhead < ids_.count) {
      const std::byte* const later = Stored(row + kRowsAhead, left);
      for (size_t i = 0; i < cols * cell_bytes_; i += kCacheLineBytes)
        __builtin_prefetch(later + i);
    }
    const void* cells = Stored(row, left);
    if (widen_ != nullptr) cells = widen_(cells, cols, scratch[0].data());
    if (weigh_ != nullptr) cells = weigh_(cells, cols, weights_, row, scratch[1].data());
    return finish_ != nullptr ? finish_(cells, cols, scratch[2].data()) : cells;
  }

 private:
  using CastCells = void* (*)(const void* from, int64_t count, void* to);

  template <typename From, typename To>
  static void* Cast(const void* from, int64_t count, void* to) {
    std::transform(static_cast<const From*>(from), static_cast<const From*>(from) + count,
                   static_cast<To*>(to), [](From cell) { return scalar::Convert<To>(cell); });
    return to;
  }

  // Null if there is nothing to do.
  static CastCells CastOf(DType from, DType to) {
    if (from == to) return nullptr;
    return WithCellType(from, [&]<typename From>(From) {
      return WithCellType(to, []<typename To>(To) { return &Cast<From, To>; });
    });
  }

  template <typename T>
  static void* Weigh(const void* from, int64_t count, const void* weights, int64_t row, void* to) {
    const T weight = static_cast<const T*>(weights)[row];
    std::transform(static_cast<const T*>(from), static_cast<const T*>(from) + count,
                   static_cast<T*>(to),
                   [weight](T cell) { return scalar::Multiply(cell, weight); });
    return to;
  }

  const std::byte* Stored(int64_t row, int64_t left) const {
    return cells_ + ((ids_.count > 0 ? ids_[row] : row) * stride_ + left) * cell_bytes_;
  }

  const std::byte* const cells_;
  const size_t cell_bytes_;
  const int64_t stride_;
  const CastCells widen_, finish_;
  IndexList ids_ = {};
  const void* weights_ = nullptr;
  decltype(&Weigh<float>) weigh_ = nullptr;
};

template <typename T, typename Result, template <typename> typename Reduction>
class CpuSegments final : public Kernel {
 public:
  explicit CpuSegments(const KernelSpec& spec)
      : Kernel({.name = std::string(spec.name), .verdicts = 1}), job_(spec) {}

  absl::Status Run(const StreamContext&, const KernelArgs& args) const override {
    const Shape& x = job_.x;
    const RowReader reader(job_, args);
    Offsets offsets = job_.offsets;
    offsets.words = args.inputs[SegmentInput::kOffsets].data;
    if (!reader.CheckIds(*args.verdict) || !CheckOffsets(offsets, *args.verdict))
      return absl::OkStatus();
    const int64_t tiles = CeilDiv(x.cols, kTileCols);
    const int64_t count = offsets.segments * tiles;
    ParallelFor(count, count / (x.cells() / (1 << 15) + 1) + 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Segment segment = offsets.Get(i / tiles);
        const int64_t col = i % tiles * kTileCols;
        Reduce(reader, segment, col, std::min(kTileCols, x.cols - col),
               args.outputs[0].as<Result>() + segment.index * x.cols + col);
      }
    });
    return absl::OkStatus();
  }

  absl::Status Judge(const Verdict& verdict) const override { return job_.Judge(verdict); }

 private:
  using R = Reduction<scalar::ComputeType<Result>>;
  using State = typename R::State;

  static void TakeRows(const RowReader& reader, int64_t top, int64_t rows, int64_t left,
                       int64_t cols, State* states) {
    alignas(kCacheLineBytes) RowReader::Scratch scratch;
    std::fill_n(states, cols, R::Start());
    for (int64_t row = top; row < top + rows; ++row) {
      const auto* const cells = static_cast<const T*>(reader.Read(row, left, cols, scratch));
      for (int64_t j = 0; j < cols; ++j)
        R::Add(states[j], static_cast<typename R::Result>(cells[j]), 0);
    }
    std::transform(states, states + cols, states, R::Seal);
  }

  void Reduce(const RowReader& reader, const Segment& segment, int64_t left, int64_t cols,
              Result* results) const {
    std::array<State, kTileCols> states;
    const int64_t rows = kPieceCells / std::min(int64_t{job_.attrs.width}, kTileCols);
    if (segment.length <= rows) {
      TakeRows(reader, segment.begin, segment.length, left, cols, states.data());
    } else {
      std::vector<State> pieces(CeilDiv(segment.length, rows) * cols);
      ParallelFor(CeilDiv(segment.length, rows), 1, [&](int64_t begin, int64_t end) {
        std::array<State, kTileCols> own;  // Or threads would share lines of the cache.
        for (int64_t i = begin; i < end; ++i) {
          TakeRows(reader, segment.begin + i * rows, std::min(rows, segment.length - i * rows),
                   left, cols, own.data());
          std::copy_n(own.begin(), cols, &pieces[i * cols]);
        }
      });
      std::fill_n(states.begin(), cols, R::Start());
      for (int64_t i = 0; i < std::ssize(pieces); ++i)
        states[i % cols] = R::Merge(states[i % cols], pieces[i]);
    }
    for (int64_t j = 0; j < cols; ++j)
      results[j] = scalar::Convert<Result>(R::Finish(states[j], segment.length));
  }

  const SegmentJob job_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCpuSegments(const KernelSpec& spec) {
  const auto attrs = spec.attrs<SegmentAttrs>();
  return WithCellType(attrs.reduced, [&]<typename T>(T) -> std::unique_ptr<Kernel> {
    constexpr bool kIsInteger = scalar::kIsInteger<T>;
    switch (attrs.reducer) {
      case Reducer::kMin:
        return std::make_unique<CpuSegments<T, T, reducer::Min>>(spec);
      case Reducer::kMax:
        return std::make_unique<CpuSegments<T, T, reducer::Max>>(spec);
      case Reducer::kMean:
        return std::make_unique<
            CpuSegments<T, std::conditional_t<kIsInteger, double, T>, reducer::Mean>>(spec);
      default:
        if constexpr (kIsInteger) {
          return std::make_unique<CpuSegments<T, int64_t, reducer::IntegerSum>>(spec);
        } else {
          return std::make_unique<CpuSegments<T, T, reducer::Sum>>(spec);
        }
    }
  });
}

}  // namespace weir
