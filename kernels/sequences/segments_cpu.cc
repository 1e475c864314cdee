// A segment is cut, from its start, into pieces. A thread takes a piece's rows in turn, for a tile
// of columns, and the pieces are then joined in turn.

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

#include "async/parallel.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "kernels/sequences/offsets_verdict.h"
#include "kernels/sequences/segments.h"

namespace weir {
namespace {

constexpr int64_t kTileCols = 256;
constexpr int64_t kPieceCells = 1 << 18;

template <typename T, typename Result, template <typename> typename Reduction>
class CpuSegments final : public Kernel {
 public:
  explicit CpuSegments(const KernelSpec& spec)
      : Kernel({.name = std::string(spec.name), .verdicts = 1}),
        segments_(OffsetsOver(spec.inputs[0].rows, spec.inputs[1])),
        stride_(spec.StrideOf(0)) {}

  absl::Status Run(const StreamContext&, const KernelArgs& args) const override {
    const View& x = args.inputs[0];
    const Offsets offsets = OffsetsOver(x.rows, args.inputs[1], args.inputs[1].data);
    if (!CheckOffsets(offsets, *args.verdict)) return absl::OkStatus();
    const int64_t tiles = CeilDiv(x.cols, kTileCols);
    const int64_t count = offsets.segments * tiles;
    ParallelFor(count, count / (x.cells() / (1 << 15) + 1) + 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Segment segment = offsets.Get(i / tiles);
        const int64_t col = i % tiles * kTileCols;
        Reduce(x.as<T>() + col, segment, std::min(kTileCols, x.cols - col),
               args.outputs[0].as<Result>() + segment.index * x.cols + col);
      }
    });
    return absl::OkStatus();
  }

  absl::Status Judge(const Verdict& verdict) const override {
    return JudgeOffsets(segments_, verdict);
  }

 private:
  using R = Reduction<scalar::ComputeType<Result>>;
  using State = typename R::State;

  // The only place that reads the matrix.
  void TakeRows(const T* x, int64_t top, int64_t rows, int64_t cols, State* states) const {
    std::fill_n(states, cols, R::Start());
    for (int64_t row = top; row < top + rows; ++row) {
      const T* const cells = x + row * stride_;
      for (int64_t j = 0; j < cols; ++j)
        R::Add(states[j], static_cast<typename R::Result>(cells[j]), 0);
    }
    std::transform(states, states + cols, states, R::Seal);
  }

  void Reduce(const T* x, const Segment& segment, int64_t cols, Result* results) const {
    std::array<State, kTileCols> states;
    if (segment.length * cols <= kPieceCells) {
      TakeRows(x, segment.begin, segment.length, cols, states.data());
    } else {
      const int64_t rows = kPieceCells / cols;
      std::vector<State> pieces(CeilDiv(segment.length, rows) * cols);
      ParallelFor(CeilDiv(segment.length, rows), 1, [&](int64_t begin, int64_t end) {
        std::array<State, kTileCols> own;  // Or threads would share lines of the cache.
        for (int64_t i = begin; i < end; ++i) {
          TakeRows(x, segment.begin + i * rows, std::min(rows, segment.length - i * rows), cols,
                   own.data());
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

  const Offsets segments_;  // Without their words.
  const int64_t stride_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCpuSegments(const KernelSpec& spec) {
  return WithCellType(spec.inputs[0].dtype, [&]<typename T>(T) -> std::unique_ptr<Kernel> {
    constexpr bool kIsInteger = scalar::kIsInteger<T>;
    switch (spec.attrs<Reducer>()) {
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
