#include "kernels/dense/scan.h"

#include <algorithm>
#include <array>

#include "async/parallel.h"
#include "base/shape.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/axis.h"
#include "kernels/dense/scan_cuda.h"
#include "kernels/dense/scanners.h"

namespace weir {
namespace {

// The CPU's share-out: a tile is the same stretch of `width` lines. It depends on the sizes alone,
// and not on the number of cores, so that results repeat. Rows are cut alike however many there
// are.
struct CpuTiling {
  static constexpr int64_t kMostAbreast = 512;
  static constexpr int64_t kTileCells = 1 << 16;
  static constexpr int64_t kEnoughGroups =
      16;  // With fewer, cutting columns is worth a second pass.

  explicit CpuTiling(const Lines& lines)
      : width(lines.interleaved ? std::min(lines.count, kMostAbreast) : 1),
        groups(CeilDiv(lines.count, width)),
        depth(lines.interleaved && groups >= kEnoughGroups
                  ? lines.length
                  : std::min(lines.length, kTileCells / width)),
        stretches(CeilDiv(lines.length, depth)) {}

  int64_t width, groups, depth, stretches;
};

template <typename Scanner, typename T>
class Scan final : public Kernel {
 public:
  explicit Scan(const KernelSpec& spec)
      : Kernel({.name = std::string(spec.name), .recording = Recording::kCaptured}),
        lines_(LinesAlong(spec.attrs<Axis>(), spec.inputs[0])) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (lines_.cells() == 0) return 0;
    if (context.stream != nullptr) return CudaScanStates(lines_) * sizeof(State);
    return (CpuTiling(lines_).stretches - 1) * lines_.count * sizeof(State);
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    if (lines_.cells() == 0) return absl::OkStatus();
    T* const to = args.outputs[0].as<T>();
    const T* const from = args.inputs[0].as<T>();
    auto* const totals = static_cast<State*>(args.workspace);
    if (context.stream != nullptr) {
      return ToStatus(CudaScan<Scanner>(context.stream, to, from, lines_, totals), "scanning");
    }
    const CpuTiling tiling(lines_);
    Pass</*kWritesCells=*/false>(tiling, to, from, totals);
    for (int64_t i = lines_.count; i < (tiling.stretches - 1) * lines_.count; ++i) {
      totals[i] = Scanner::Merge(totals[i - lines_.count], totals[i]);
    }
    Pass</*kWritesCells=*/true>(tiling, to, from, totals);
    return absl::OkStatus();
  }

 private:
  using State = typename Scanner::State;

  // `totals` has a row for each stretch but the last. The first pass writes it, and the second
  // starts from it.
  template <bool kWritesCells>
  void Pass(const CpuTiling& tiling, T* to, const T* from, State* totals) const {
    const int64_t tiles = (tiling.stretches - (kWritesCells ? 0 : 1)) * tiling.groups;
    const int64_t grain = CeilDiv(CpuTiling::kTileCells, tiling.width * tiling.depth);
    ParallelFor(tiles, grain, [&](int64_t begin, int64_t end) {
      std::array<State, CpuTiling::kMostAbreast> states;
      for (int64_t tile = begin; tile < end; ++tile) {
        const int64_t stretch = tile / tiling.groups;
        const int64_t line = tile % tiling.groups * tiling.width;
        const int64_t width = std::min(tiling.width, lines_.count - line);
        const int64_t position = stretch * tiling.depth;
        if (kWritesCells && stretch > 0) {
          std::copy_n(totals + (stretch - 1) * lines_.count + line, width, states.begin());
        } else {
          std::fill_n(states.begin(), width, Scanner::Start());
        }
        const int64_t offset = lines_.OffsetOf(line, position);
        ScanTile<kWritesCells>(to + offset, from + offset, width,
                               std::min(tiling.depth, lines_.length - position), states.data());
        if (!kWritesCells)
          std::copy_n(states.begin(), width, totals + stretch * lines_.count + line);
      }
    });
  }

  template <bool kWritesCells>
  void ScanTile(T* to, const T* from, int64_t width, int64_t depth, State* states) const {
    const auto take = [&](State& state, int64_t offset) {
      state = Scanner::Merge(state, Scanner::Lift(from[offset]));
      if constexpr (kWritesCells) to[offset] = Scanner::template Lower<T>(state);
    };
    if (lines_.interleaved) {
      for (int64_t row = 0; row < depth; ++row) {
        for (int64_t col = 0; col < width; ++col) take(states[col], row * lines_.count + col);
      }
      return;
    }
    State state = states[0];
    for (int64_t i = 0; i < depth; ++i) take(state, i);
    states[0] = state;
  }

  const Lines lines_;
};

template <typename ForFloating, typename ForIntegers>
std::unique_ptr<Kernel> MakeEither(const KernelSpec& spec) {
  return WithTypeIn<kReducedTypes>(
      spec.inputs[0].dtype, [&]<typename T>(T) -> std::unique_ptr<Kernel> {
        using Scanner = std::conditional_t<scalar::kIsInteger<T>, ForIntegers, ForFloating>;
        return std::make_unique<Scan<Scanner, T>>(spec);
      });
}

}  // namespace

std::unique_ptr<Kernel> MakeScan(const KernelSpec& spec, ScanKind kind) {
  switch (kind) {
    case ScanKind::kSum:
      return MakeEither<scanner::Sum, scanner::IntegerSum>(spec);
    case ScanKind::kProduct:
      return MakeEither<scanner::Product, scanner::IntegerProduct>(spec);
    case ScanKind::kMin:
      return MakeEither<scanner::Min, scanner::IntegerMin>(spec);
    case ScanKind::kMax:
      return MakeEither<scanner::Max, scanner::IntegerMax>(spec);
  }
  __builtin_unreachable();
}

}  // namespace weir
