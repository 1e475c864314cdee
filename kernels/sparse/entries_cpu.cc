#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "async/parallel.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/fused/cpu_tile.h"
#include "kernels/sparse/entry_kernels.h"
#include "kernels/sparse/walks.h"
#include "kernels/sparse/zeros.h"
#include "kernels/widest_vectors.h"

namespace weir {
namespace {

using Kind = Fetch::Kind;
using Sink = EntryProgram::Sink;

constexpr int64_t kBatch = 512;
constexpr int64_t kPieceItems = 1 << 13;  // Counting both entries and rows.

// Each sum takes its terms one by one, as MakeSampledOrderProduct() does. Several go side by side,
// so that none waits for its last addition.
template <typename T>
void Dots(const T* u, const T* v, int64_t rank, const Csr& main, int64_t begin, int64_t end,
          T* out) {
  constexpr int64_t kAtOnce = 4;
  std::array<int64_t, kBatch> rows;
  ForRowParts(main, begin, end, [&](int64_t row, int64_t first, int64_t last) {
    std::fill_n(&rows[first - begin], last - first, row);
  });
  for (int64_t first = begin; first < end; first += kAtOnce) {
    std::array<const T*, kAtOnce> left, right;
    for (int64_t i = 0; i < kAtOnce; ++i) {
      const int64_t entry = std::min(first + i, end - 1);
      left[i] = u + rows[entry - begin] * rank;
      right[i] = v + main.Column(entry) * rank;
    }
    std::array<T, kAtOnce> sums = {};
    for (int64_t k = 0; k < rank; ++k) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kAtOnce; ++i) sums[i] += left[i][k] * right[i][k];
    }
    std::copy_n(sums.begin(), std::min(kAtOnce, end - first), out + (first - begin));
  }
}

// For a batch of entries. Gives `out`, or where they lie already.
template <typename T>
T* FetchAll(const Fetch fetch, absl::Span<const View> inputs, int64_t begin, int64_t end, T* out) {
  const Csr main = CsrOf(inputs[0]);
  const View& input = inputs[fetch.input];
  if (fetch.kind == Kind::kOwn) return &main.Value<T>(begin);
  if (fetch.kind == Kind::kConstant) {
    std::fill_n(out, end - begin, FillValue<T>(fetch.first));
  } else if (fetch.kind == Kind::kDot) {
    if constexpr (std::floating_point<T>)
      Dots(input.as<T>(), inputs[fetch.input + 1].as<T>(), fetch.by_row, main, begin, end, out);
  } else if (fetch.kind == Kind::kLookUp) {
    const Csr other = CsrOf(input);
    ForMatches(main, other, begin, end, [&](int64_t entry, int64_t place, bool is_there) {
      out[entry - begin] = is_there ? other.Value<T>(place) : T();
    });
  } else {
    ForRowParts(main, begin, end, [&](int64_t row, int64_t entry, int64_t last) {
      for (; entry < last; ++entry) {
        const int64_t offset = fetch.first + row * fetch.by_row + main.Column(entry) * fetch.by_col;
        out[entry - begin] =
            fetch.kind == Kind::kIndex ? static_cast<T>(offset) : input.as<T>()[offset];
      }
    });
  }
  return out;
}

// One thread's buffers. The fetches of a batch of entries become the inputs of a dense program.
class EntryValues {
 public:
  EntryValues(const EntryProgram& program, absl::Span<const View> inputs)
      : program_(program),
        inputs_(inputs),
        buffers_(program.fetches.size() * kBatch),
        fetched_(program.fetches.size()),
        values_(program.cells, fetched_, kBatch, {.rows = 1, .cols = kBatch}) {}

  template <typename T>
  void Write(int64_t begin, int64_t end, T* out) {
    for (; begin < end; begin += kBatch, out += kBatch) {
      const int64_t count = std::min(kBatch, end - begin);
      for (size_t i = 0; i < fetched_.size(); ++i) {
        WithCellType(program_.fetches[i].dtype, [&]<typename U>(U) {
          fetched_[i].data = FetchAll(program_.fetches[i], inputs_, begin, begin + count,
                                      reinterpret_cast<U*>(&buffers_[i * kBatch]));
        });
      }
      values_.Compute({.rows = 1, .cols = count});
      std::memcpy(out, values_.Get(program_.result, Extent::kFull, 0), count * sizeof(T));
    }
  }

  // Valid until the next call.
  template <typename T>
  const T* Of(int64_t begin, int64_t end) {
    if (program_.cells.instructions.size() == 1 && program_.fetches[0].kind == Kind::kOwn)
      return &CsrOf(inputs_[0]).Value<T>(begin);
    results_.resize(std::max<size_t>(results_.size(), (end - begin) * sizeof(T)));
    Write(begin, end, reinterpret_cast<T*>(results_.data()));
    return reinterpret_cast<const T*>(results_.data());
  }

 private:
  const EntryProgram& program_;
  const absl::Span<const View> inputs_;
  std::vector<double> buffers_;
  std::vector<View> fetched_;
  TileValues values_;
  std::vector<char> results_;
};

template <typename T>
WEIR_WIDEST_VECTORS void MultiplyEntries(const Csr csr, int64_t begin, int64_t end, const T* value,
                                         const T* factors, int64_t width, T* __restrict out) {
  for (int64_t row = begin, entry = csr.Offset(begin); row < end; ++row) {
    const int64_t last = csr.Offset(row + 1);
    if (width == 1) {
      T sum = 0;
      for (; entry < last; ++entry) sum += *value++ * factors[csr.Column(entry)];
      out[row] = sum;
      continue;
    }
    T* const sums = out + row * width;
    std::fill_n(sums, width, T{0});
    for (; entry < last; ++entry, ++value) {
      const T* const line = factors + csr.Column(entry) * width;
      for (int64_t i = 0; i < width; ++i) sums[i] += *value * line[i];
    }
  }
}

class CpuEntries final : public EntryKernel {
 public:
  using EntryKernel::EntryKernel;

  // Pieces are whole rows, with about equal numbers of entries and rows.
  absl::Status Run(const StreamContext&, const KernelArgs& args) const override {
    WEIR_RETURN_IF_ERROR(CheckCpuBodies(program().cells));
    const Csr csr = CsrOf(args.inputs[0]);
    if (args.outputs[0].is_sparse()) CsrOf(args.outputs[0]).SetOffset(0, 0);
    const auto row_from = [&](int64_t item) {
      return FirstWhere(0, csr.rows, [&](int64_t row) { return csr.Offset(row) + row >= item; });
    };
    ParallelFor(csr.rows + csr.entries(), kPieceItems, [&](int64_t begin, int64_t end) {
      EntryValues values(program(), args.inputs);
      for (; begin < end; begin += kPieceItems) {
        WithFloatType(program().dtype(), [&]<typename T>(T) {
          RunRows<T>(args, values, row_from(begin), row_from(std::min(begin + kPieceItems, end)));
        });
      }
    });
    return absl::OkStatus();
  }

 private:
  template <typename T>
  void RunRows(const KernelArgs& args, EntryValues& values, int64_t begin, int64_t end) const {
    const View& out = args.outputs[0];
    const Csr csr = CsrOf(args.inputs[0]);
    const int64_t first = csr.Offset(begin);
    const int64_t last = csr.Offset(end);
    if (program().sink == Sink::kMap) {
      const Csr to = CsrOf(out);
      for (int64_t row = begin; row < end; ++row) to.SetOffset(row + 1, csr.Offset(row + 1));
      for (int64_t entry = first; entry < last; ++entry) to.SetColumn(entry, csr.Column(entry));
      values.Write(first, last, &to.Value<T>(first));
    } else if (program().sink == Sink::kProduct) {
      MultiplyEntries(csr, begin, end, values.Of<T>(first, last), args.inputs.back().as<T>(),
                      out.cols, out.as<T>());
    } else {
      WithReducer<T>(program().reducer, [&]<typename R>(R) {
        ReduceEntries<R>(csr, begin, end, values.Of<T>(first, last), out.data);
      });
    }
  }

  template <typename R, typename T>
  void ReduceEntries(const Csr csr, int64_t begin, int64_t end, const T* value, void* out) const {
    const int64_t cols = main().cols;
    const int64_t reduced = program().gives_states ? 0 : cols;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t first = csr.Offset(row);
      const int64_t count = csr.Offset(row + 1) - first;
      typename R::State state = R::Start();
      if (count >= kLeastVectorRow) {
        state = ReduceRow<R>(program().reducer, value, count, first);
        if constexpr (requires { state.index; }) state.index = csr.Column(state.index);
      } else {
        for (int64_t i = 0; i < count; ++i) R::Add(state, value[i], csr.Column(first + i));
        state = R::Seal(state);
      }
      value += count;
      reducer::Deliver<R>(out, row, WithZeros<R>(state, csr, row, cols), reduced);
    }
  }
};

}  // namespace

std::unique_ptr<Kernel> MakeCpuEntries(std::shared_ptr<const EntryProgram> program,
                                       const Shape& output) {
  return std::make_unique<CpuEntries>(std::move(program), output);
}

}  // namespace weir
