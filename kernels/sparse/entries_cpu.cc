#include <algorithm>
#include <array>
#include <utility>

#include "async/parallel.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/fused/cpu_tile.h"
#include "kernels/sparse/entry_kernels.h"
#include "kernels/sparse/zeros.h"

namespace weir {
namespace {

using Kind = Fetch::Kind;
using Sink = EntryProgram::Sink;

constexpr int64_t kBatch = 512;

struct Entry {
  int64_t index, row, col;
};

// Each sum takes its terms one by one, as MakeSampledOrderProduct() does. Several go side by side,
// so that none waits for its last addition.
template <typename T>
void Dots(const T* u, const T* v, int64_t rank, absl::Span<const Entry> entries, T* out) {
  constexpr size_t kAtOnce = 4;
  for (size_t first = 0; first < entries.size(); first += kAtOnce) {
    const size_t count = std::min(kAtOnce, entries.size() - first);
    std::array<T, kAtOnce> sums = {};
    for (int64_t k = 0; k < rank; ++k) {
#pragma GCC unroll 4
      for (size_t i = 0; i < kAtOnce; ++i) {
        const Entry& entry = entries[first + std::min(i, count - 1)];
        sums[i] += u[entry.row * rank + k] * v[entry.col * rank + k];
      }
    }
    std::copy_n(sums.begin(), count, out + first);
  }
}

template <typename T>
void FetchAll(const Fetch& fetch, absl::Span<const View> inputs, absl::Span<const Entry> entries,
              T* out) {
  const View& input = inputs[fetch.input];
  if constexpr (std::floating_point<T>) {
    if (fetch.kind == Kind::kDot)
      return Dots(input.as<T>(), inputs[fetch.input + 1].as<T>(), fetch.by_row, entries, out);
  }
  const Csr csr = input.is_sparse() ? CsrOf(input) : Csr{};
  for (const auto& [index, row, col] : entries) {
    const int64_t offset = fetch.first + row * fetch.by_row + col * fetch.by_col;
    switch (fetch.kind) {
      case Kind::kIndex:
        *out++ = static_cast<T>(offset);
        break;
      case Kind::kDense:
        *out++ = input.as<T>()[offset];
        break;
      case Kind::kOwn:
        *out++ = csr.Value<T>(index);
        break;
      default:
        *out++ = csr.At<T>(row, col, index);
    }
  }
}

// Calls `visit(entry, value)` for each entry of some rows, in order. The fetches of a batch of them
// become the inputs of a dense program.
template <typename T, typename Visit>
void ForEntries(const EntryProgram& program, absl::Span<const View> inputs, int64_t row,
                int64_t end_row, Visit visit) {
  const Csr main = CsrOf(inputs[0]);
  std::vector<std::vector<double>> buffers(program.fetches.size(), std::vector<double>(kBatch));
  std::vector<View> fetched;
  fetched.reserve(buffers.size());
  for (std::vector<double>& buffer : buffers) fetched.push_back({{}, buffer.data()});
  TileValues values(program.cells, fetched, kBatch, {.rows = 1, .cols = kBatch});
  std::vector<Entry> entries;
  for (int64_t next = main.Offset(row), end = main.Offset(end_row); next < end;) {
    for (entries.clear(); next < end && std::ssize(entries) < kBatch; ++next) {
      while (main.Offset(row + 1) <= next) ++row;
      entries.push_back({next, row, main.Column(next)});
    }
    for (size_t i = 0; i < fetched.size(); ++i) {
      const Fetch& fetch = program.fetches[i];
      WithCellType(fetch.dtype, [&]<typename U>(U) {
        if (fetch.kind != Kind::kConstant)
          return FetchAll(fetch, inputs, entries, fetched[i].as<U>());
        std::fill_n(fetched[i].as<U>(), entries.size(), FillValue<U>(fetch.first));
      });
    }
    values.Compute({.rows = 1, .cols = std::ssize(entries)});
    const T* value = static_cast<const T*>(values.Get(program.result, Extent::kFull, 0));
    for (const Entry& entry : entries) visit(entry, *value++);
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
    ParallelFor(csr.rows + csr.entries(), 1 << 13, [&](int64_t begin, int64_t end) {
      WithFloatType(program().dtype(),
                    [&]<typename T>(T) { RunRows<T>(args, row_from(begin), row_from(end)); });
    });
    return absl::OkStatus();
  }

 private:
  template <typename T>
  void RunRows(const KernelArgs& args, int64_t begin, int64_t end) const {
    const View& out = args.outputs[0];
    const Csr csr = CsrOf(args.inputs[0]);
    const auto each = [&](auto visit) { ForEntries<T>(program(), args.inputs, begin, end, visit); };
    if (program().sink == Sink::kMap) {
      const Csr to = CsrOf(out);
      for (int64_t row = begin; row < end; ++row) to.SetOffset(row + 1, csr.Offset(row + 1));
      each([&](const Entry& entry, T value) {
        to.SetColumn(entry.index, entry.col);
        to.Value<T>(entry.index) = value;
      });
    } else if (program().sink == Sink::kProduct) {
      std::fill(out.as<T>() + begin * out.cols, out.as<T>() + end * out.cols, T{0});
      each([&](const Entry& entry, T value) {
        T* const sums = out.as<T>() + entry.row * out.cols;
        const T* const factors = args.inputs.back().as<T>() + entry.col * out.cols;
        for (int64_t i = 0; i < out.cols; ++i) sums[i] += value * factors[i];
      });
    } else {
      std::vector<T> values(csr.Offset(end) - csr.Offset(begin));
      each([&, first = csr.Offset(begin)](const Entry& entry, T value) {
        values[entry.index - first] = value;
      });
      WithReducer<T>(program().reducer,
                     [&]<typename R>(R) { ReduceRows<R>(csr, begin, end, values.data(), out); });
    }
  }

  template <typename R, typename T>
  void ReduceRows(const Csr& csr, int64_t begin, int64_t end, const T* value,
                  const View& out) const {
    for (int64_t row = begin; row < end; ++row) {
      typename R::State state = R::Start();
      for (int64_t i = csr.Offset(row); i < csr.Offset(row + 1); ++i)
        R::Add(state, *value++, csr.Column(i));
      reducer::Deliver<R>(out.data, row, WithZeros<R>(R::Seal(state), csr, row, main().cols),
                          program().gives_states ? 0 : main().cols);
    }
  }
};

}  // namespace

std::unique_ptr<Kernel> MakeCpuEntries(std::shared_ptr<const EntryProgram> program,
                                       const Shape& output) {
  return std::make_unique<CpuEntries>(std::move(program), output);
}

}  // namespace weir
