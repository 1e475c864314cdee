// Sparse values in the cache, the tiers, leases and tasks.

#include <cuda_runtime_api.h>

#include <cstring>

#include <cstring>

#include "tests/runtime/squares.h"
#include "tests/support/tasks.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

template <typename T>
void Write(CUstream_st* stream, void* to, const std::vector<T>& items) {
  if (stream == nullptr) {
    std::memcpy(to, items.data(), items.size() * sizeof(T));
    return;
  }
  cudaMemcpyAsync(to, items.data(), items.size() * sizeof(T), cudaMemcpyDefault, stream);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
}

void WriteCsr(CUstream_st* stream, const CsrArrays& to, const std::vector<int32_t>& offsets,
              const std::vector<int32_t>& columns) {
  Write(stream, to.offsets, offsets);
  Write(stream, to.columns, columns);
  Write(stream, to.values, std::vector<double>(columns.size(), 7));
}

class SparseMemoryTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(SparseMemoryTest);

TEST_P(SparseMemoryTest, TheTransposeAndOtherResultsAreCached) {
  const Matrix s = ToSparse(Eye(40) * 2);
  for (int i = 1; i < 4; ++i)
    EXPECT_EQ(Scalar(Sum(MatMul(Transpose(s), Uniformly(40, 1, i)))), 80 * i);
  EXPECT_EQ(runtime().Steps("SparseTranspose"), 1);
  EXPECT_EQ(runtime().Steps("ToSparse"), 1);

  int runs = 0;
  const Function doubled("Doubled", [&](Runtime&, absl::Span<const Matrix> inputs, auto) {
    ++runs;
    return std::vector{inputs[0] + Transpose(inputs[0])};
  });
  for (int i = 0; i < 2; ++i)
    EXPECT_EQ(Cells(runtime()->Call(doubled, {s})->at(0)), Cells(Eye(40) * 4));
  EXPECT_EQ(runs, 1);
}

TEST_P(SparseMemoryTest, AllOfAMatrixGoesThroughEveryTierTogether) {
  const TestRuntime runtime(GetParam(), {.host_memory = 20000, .spill_folder = testing::TempDir()});
  const Matrix dense = Relu(FromHost(RandomHost(50, 50, 1)));
  const std::vector<Matrix> held = runtime->Materialize({ToSparse(dense), ToSparse(-dense)});
  for (const Matrix& matrix : held) {
    EXPECT_OK(runtime->Ready(matrix).Get(kPatience));
    EXPECT_OK(runtime->Evict(matrix).Get(kPatience));
  }
  EXPECT_TRUE(runtime->Locate(held[0]).Get(kPatience)->on_host);
  EXPECT_TRUE(runtime->Locate(held[1]).Get(kPatience)->on_disk);
  EXPECT_EQ(runtime.Cells(held[0] - held[1]), runtime.Cells(dense * 2));
}

TEST_P(SparseMemoryTest, ALeaseChangesValuesOrGivesANewNumberOfEntries) {
  const Variable variable(ToSparse(Eye(2)));
  for (const double value : {3, 4}) {
    absl::StatusOr<DeviceLease> lease = runtime()->AcquireDeviceModify(variable).Get(kPatience);
    ASSERT_OK(lease);
    ASSERT_EQ(lease->modifies()[0].entries, 2);
    Write<double>(lease->stream(), lease->modifies()[0].csr().values, {value});
    EXPECT_OK(std::move(*lease).Commit().Get(kPatience));
    EXPECT_THAT(Cells(variable.Snapshot()), ElementsAre(value, 0, 0, 1));
  }
  const auto replace = [&](const std::vector<int32_t>& offsets,
                           const std::vector<int32_t>& columns) {
    DeviceLease lease = *runtime()->AcquireDeviceModify(variable, {.entries = 3}).Get(kPatience);
    WriteCsr(lease.stream(), lease.modifies()[0].csr(), offsets, columns);
    return std::move(lease).Commit().Get(kPatience);
  };
  EXPECT_OK(replace({0, 1, 3}, {1, 0, 1}));
  EXPECT_TRUE(
      Fails(replace({0, 1, 3}, {1, 1, 1}), StatusCode::kInvalidArgument, "column of entry 2"));
  EXPECT_TRUE(
      Fails(replace({0, 1, 3}, {2, 0, 1}), StatusCode::kInvalidArgument, "column of entry 0"));
  EXPECT_TRUE(Fails(replace({0, 1 << 30, 3}, {1, 0, 1}), StatusCode::kInvalidArgument, "offset 2"));
  EXPECT_THAT(Cells(variable.Snapshot()), ElementsAre(0, 7, 7, 7));
}

TEST_P(SparseMemoryTest, OutsideArraysAreCopiedCheckedAndReleased) {
  alignas(8) std::array<char, 96> on_host = {};
  void* memory = on_host.data();
  cudaStream_t stream = nullptr;
  if (GetParam() == TestDevice::kCuda) {
    ASSERT_EQ(cudaMalloc(&memory, on_host.size()), cudaSuccess);
    stream = cudaStreamPerThread;
  }
  const CsrArrays arrays = {memory, static_cast<char*>(memory) + 32,
                            static_cast<char*>(memory) + 64};
  std::atomic<int> releases = 0;
  const auto adopted = [&](const std::vector<int32_t>& columns) {
    WriteCsr(stream, arrays, {0, 2}, columns);
    return Get(runtime()->Adopt({1, 3, DType::kDouble, 2}, arrays, [&] { ++releases; }, stream));
  };
  EXPECT_THAT(CellsOf(*adopted({0, 2})), ElementsAre(7, 0, 7));
  EXPECT_TRUE(Fails(adopted({2, 0}), StatusCode::kInvalidArgument, "Adopt: the column of entry 1"));
  EXPECT_TRUE(squares::Eventually([&] { return releases == 2; }));
  if (stream != nullptr) cudaFree(memory);
}

TEST_P(SparseMemoryTest, ATaskOutputWithItsInputsShapeHasItsEntries) {
  const Task copy({.sparse = true}, [](const TaskContext& context) {
    const View& from = context.inputs[0];
    void* const to = context.outputs[0].data;
    if (context.device == DeviceKind::kCpu) std::memcpy(to, from.data, from.bytes());
    if (context.device == DeviceKind::kCuda)
      cudaMemcpyAsync(to, from.data, from.bytes(), cudaMemcpyDefault, context.stream);
    return absl::OkStatus();
  });
  const Matrix s = ToSparse(Eye(5));
  EXPECT_EQ(Cells(copy.Apply({s}, s.shape())), Cells(Eye(5)));
}

TEST_P(SparseMemoryTest, ATaskSeesDenseCellsUnlessItAsksForSparseOnes) {
  for (const bool sparse : {false, true}) {
    const Task task({.sparse = sparse}, [&](const TaskContext& context) {
      EXPECT_EQ(context.inputs[0].entries, sparse ? 30 : Shape::kDense);
      SetBytes(context, context.outputs[0], 0);
      return absl::OkStatus();
    });
    EXPECT_OK(Get(task.Apply({ToSparse(Eye(30))}, {1, 1})));
  }
}

}  // namespace
}  // namespace weir
