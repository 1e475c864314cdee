#include <cuda_runtime_api.h>
#include <dlpack/dlpack.h>

#include <atomic>
#include <thread>

#include "tests/runtime/squares.h"
#include "tests/support/stream_holder.h"
#include "tests/support/tasks.h"

namespace weir {
namespace {

using namespace squares;  // NOLINT(google-build-using-namespace)

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

View ViewOf(const DLPackTensor& tensor) {
  const DLTensor& cells = tensor->dl_tensor;
  return {{cells.shape[0], cells.shape[1]}, cells.data};
}

// A host tensor of doubles that counts how often it is deleted.
struct Producer {
  Producer(std::vector<double> values, std::vector<int64_t> shape, std::vector<int64_t> steps = {})
      : cells(std::move(values)), sizes(std::move(shape)), strides(std::move(steps)) {}
  ~Producer() {
    EXPECT_TRUE(Eventually([this] { return deletions == 1; }));
  }

  std::vector<double> cells;
  std::vector<int64_t> sizes, strides;
  std::atomic<int> deletions = 0;
  DLManagedTensorVersioned tensor = {{1, 0},
                                     this,
                                     [](DLManagedTensorVersioned* self) {
                                       ++static_cast<Producer*>(self->manager_ctx)->deletions;
                                     },
                                     0,
                                     {cells.data(),
                                      {kDLCPU, 0},
                                      static_cast<int>(sizes.size()),
                                      {kDLFloat, 64, 1},
                                      sizes.data(),
                                      strides.data()}};
};

class DLPackTest : public RuntimeTest {
 protected:
  void SetUp() override {
    RuntimeTest::SetUp();
    if (IsSkipped() || HasFailure() || GetParam() != TestDevice::kCuda) return;
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
  }
  void TearDown() override {
    if (stream_ == nullptr) return;
    runtime()->Shutdown();  // It may still have to delete an export that it borrowed.
    cudaStreamDestroy(stream_);
  }

  DLPackTensor Export(Matrix matrix) {
    return runtime()->Export(std::move(matrix), stream_).Get(kPatience).value();
  }
  Matrix Import(Producer& producer, ImportMode mode = ImportMode::kCopy) {
    return runtime()->Import(&producer.tensor, mode, stream_);
  }
  std::vector<double> Read(const DLPackTensor& tensor) {
    return CellsOf(ReadCells(stream_, ViewOf(tensor)));
  }
  static bool IsCopied(const DLPackTensor& tensor) {
    return (tensor->flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0;
  }

  cudaStream_t stream_ = nullptr;
};

TEST_P(DLPackTest, AnExportDescribesItsCells) {
  const DLPackTensor tensor = Export(Fill(3, 5, 1, DType::kInt64));
  const DLTensor& cells = tensor->dl_tensor;
  EXPECT_EQ(tensor->version.major, 1);
  EXPECT_EQ(cells.device.device_type, GetParam() == TestDevice::kCuda ? kDLCUDA : kDLCPU);
  EXPECT_THAT(cells.dtype, testing::FieldsAre(kDLInt, 64, 1));
  EXPECT_THAT(absl::MakeSpan(cells.shape, cells.ndim), testing::ElementsAre(3, 5));
  EXPECT_THAT(absl::MakeSpan(cells.strides, cells.ndim), testing::ElementsAre(5, 1));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(cells.data) % 256, 0);
  EXPECT_EQ(Export(Fill(0, 5, 1))->dl_tensor.data, nullptr);
}

TEST_P(DLPackTest, AnUnsharedResultLeavesTheCacheWithoutACopy) {
  const Matrix x = Square(1);
  for (int round = 1; round <= 20; ++round) {
    const DLPackTensor tensor = Export(MatMul(x, x));
    EXPECT_FALSE(IsCopied(tensor));
    EXPECT_EQ(Read(tensor), All(kSide));
    SetBytes(stream_, ViewOf(tensor), 0x41);
    EXPECT_EQ(runtime().Steps("MatMul"), round);
  }
  EXPECT_EQ(Cells(MatMul(x, x)), All(kSide));
  EXPECT_FALSE(IsCopied(Export(MatMul(x, x))));
  EXPECT_EQ(runtime().Steps("MatMul"), 21);
}

TEST_P(DLPackTest, WritingToAnExportChangesNothingThatWeirHas) {
  const Matrix input = Square(2);
  const Matrix held = Held(runtime(), 2);
  const Variable variable(runtime()->Materialize(input * 1));
  const Matrix adopted =
      runtime()->Import(Export(input + 0).release(), ImportMode::kBorrow, stream_);
  for (const Matrix& shared : {input, held, input * 1, variable.Snapshot(), adopted}) {
    const DLPackTensor tensor = Export(shared);
    EXPECT_TRUE(IsCopied(tensor));
    EXPECT_EQ(Read(tensor), All(2));
    SetBytes(stream_, ViewOf(tensor), 0x41);
    EXPECT_EQ(Read(tensor), All(OfBytes(0x41)));
    const DLPackTensor on_host = runtime()->ExportToHost(shared).Get(kPatience).value();
    EXPECT_EQ(CellsOf(ReadCells(nullptr, ViewOf(on_host))), All(2));
    SetBytes(nullptr, ViewOf(on_host), 0x41);
    EXPECT_EQ(Cells(shared), All(2));
    EXPECT_EQ(Cells(shared + 1), All(3));
  }
}

TEST_P(DLPackTest, ExportsOutliveTheirRuntimeAndLeaveItsBudget) {
  std::vector<DLPackTensor> tensors;
  {
    const TestRuntime small(GetParam(), {.device_memory = 4 * kBytes});
    Matrix spilled = Held(small, 0);
    ASSERT_OK(small->Evict(spilled).Get(kPatience));
    tensors.push_back(small->Export(std::move(spilled), stream_).Get(kPatience).value());
    for (int i = 1; i < 20; ++i)
      tensors.push_back(small->Export(Square(i) * 1, stream_).Get(kPatience).value());
  }
  for (int i = 0; i < 20; ++i) EXPECT_EQ(Read(tensors[i]), All(i));
}

TEST_P(DLPackTest, ThreadsExportAndRequestOneValueAtOnce) {
  const Matrix x = Square(1);
  runtime();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < 25; ++round) {
        const DLPackTensor tensor = Export(MatMul(x, x));
        EXPECT_EQ(Read(tensor), All(kSide));
        SetBytes(stream_, ViewOf(tensor), 0x41);
        EXPECT_EQ(Scalar(Max(MatMul(x, x) + round)), kSide + round);
      }
    });
  }
}

TEST_P(DLPackTest, AFailedExportNamesItsCause) {
  const auto exported = [&](const Matrix& matrix) {
    return runtime()->Export(matrix, stream_).Get(kPatience);
  };
  EXPECT_TRUE(Fails(exported(ToSparse(Eye(2))), kInvalid, "ToDense"));
  EXPECT_TRUE(Fails(runtime()->ExportToHost(ToSparse(Eye(2))).Get(kPatience), kInvalid, "ToDense"));
  EXPECT_TRUE(Fails(exported(Solve(Fill(2, 2, 1), Eye(2))), kInvalid, "singular"));
  EXPECT_TRUE(Fails(exported(Eye(2) + Eye(3)), kInvalid, "Add"));
  EXPECT_TRUE(Fails(runtime()->Export(Eye(2), cudaStreamPerThread).Get(kPatience), kInvalid,
                    "cudaStreamPerThread"));
  std::vector<Future<DLPackTensor>> racing(50);
  for (auto& future : racing) future = runtime()->Export(Square(1) * 2, stream_);
  runtime()->Shutdown();
  for (auto& future : racing) {
    const absl::StatusOr<DLPackTensor> tensor = future.Get(kPatience);
    EXPECT_TRUE(tensor.ok() ? Read(*tensor) == All(2) : absl::IsCancelled(tensor.status()));
  }
  EXPECT_TRUE(absl::IsCancelled(exported(Eye(2)).status()));
}

TEST_P(DLPackTest, ACopyIsUnaffectedByItsProducer) {
  Producer host({1, 2}, {2});
  const Matrix from_host = Import(host);
  host.cells[0] = 9;
  EXPECT_EQ(Cells(from_host), (std::vector<double>{1, 2}));

  const DLPackTensor owned = Export(Square(1) * 3);
  DLManagedTensor older = {.dl_tensor = owned->dl_tensor};
  const Matrix copy = runtime()->Import(&older, ImportMode::kCopy, stream_);
  SetBytes(stream_, ViewOf(owned), 0);
  EXPECT_EQ(Cells(copy), All(3));
  runtime()->Shutdown();
}

TEST_P(DLPackTest, BorrowedMemoryIsNotCopiedAndIsKeptWhileItIsNeeded) {
  Producer host({1, 2, 3}, {3});
  {
    const Matrix doubled = 2 * Import(host, ImportMode::kBorrow);
    EXPECT_EQ(Cells(doubled), (std::vector<double>{2, 4, 6}));
    EXPECT_EQ(host.deletions, 0);
  }
  DLPackTensor tensor = Export(Square(1) * 3);
  const void* const address = tensor->dl_tensor.data;
  const Matrix borrowed = runtime()->Import(tensor.release(), ImportMode::kBorrow, stream_);
  EXPECT_EQ(GetParam() == TestDevice::kCuda
                ? runtime()->AcquireDeviceRead(borrowed).Get(kPatience)->reads()[0].data
                : Get(borrowed)->cells().get(),
            address);
  EXPECT_EQ(Cells(borrowed + 1), All(4));
}

TEST_P(DLPackTest, EveryContiguousLayoutIsRead) {
  const std::vector<double> six = {1, 2, 3, 4, 5, 6};
  const auto expect = [&](Producer&& producer, const Shape& shape,
                          const std::vector<double>& cells) {
    const Matrix matrix = Import(producer);
    EXPECT_EQ(matrix.shape(), shape);
    EXPECT_EQ(Cells(matrix), cells);
  };
  expect({six, {}}, {1, 1}, {1});
  expect({six, {6}, {1}}, {6, 1}, six);
  expect({six, {2, 3}, {1, 2}}, {2, 3}, {1, 3, 5, 2, 4, 6});
  expect({six, {1, 2, 1, 3}, {99, 3, 0, 1}}, {1, 6}, six);
  expect({{}, {0, 3}, {7, 7}}, {0, 3}, {});
  Producer offset(six, {2, 2});
  offset.tensor.dl_tensor.byte_offset = 16;
  expect(std::move(offset), {2, 2}, {3, 4, 5, 6});
}

TEST_P(DLPackTest, ARefusedTensorIsDeletedAndItsFaultIsNamed) {
  using Tensor = DLManagedTensorVersioned;
  const std::pair<void (*)(Tensor&), std::string> faults[] = {
      {[](Tensor& t) { t.version.major = 2; }, "Import: the tensor has DLPack version 2"},
      {[](Tensor& t) { t.dl_tensor.dtype = {kDLComplex, 64, 1}; }, "complex64"},
      {[](Tensor& t) { t.dl_tensor.dtype = {kDLUInt, 32, 1}; }, "uint32"},
      {[](Tensor& t) { t.dl_tensor.dtype.lanes = 4; }, "float64x4"},
      {[](Tensor& t) { t.dl_tensor.strides[0] = 4; }, "strides (4, 1) of the shape (2, 2)"},
      {[](Tensor& t) { t.dl_tensor.strides[0] = 0; }, "contiguous"},
      {[](Tensor& t) { t.dl_tensor.shape[1] = -2; }, "negative"},
      {[](Tensor& t) { t.dl_tensor.shape[0] = int64_t{1} << 62; }, "cells"},
      {[](Tensor& t) { t.dl_tensor.ndim = -1; }, "no shape"},
      {[](Tensor& t) { t.dl_tensor.data = nullptr; }, "no data"},
      {[](Tensor& t) { t.dl_tensor.byte_offset = 1; }, "not aligned"},
      {[](Tensor& t) { t.dl_tensor.device = {kDLCUDAManaged, 0}; }, "device type 13"},
      {[](Tensor& t) { t.dl_tensor.device = {kDLCUDA, 99}; }, "on GPU 99"},
  };
  for (const auto& [spoil, text] : faults) {
    Producer producer({1, 2, 3, 4}, {2, 2}, {2, 1});
    spoil(producer.tensor);
    EXPECT_TRUE(Fails(Import(producer, ImportMode::kBorrow).status(), kInvalid, text));
  }
}

WEIR_ON_EVERY_DEVICE(DLPackTest);

// Its stream is kept busy by a kernel that spins until it is released.
class BusyStreamTest : public DLPackTest {
 protected:
  void Occupy() {
    if (!holder_.has_value()) cells_ = holder_.emplace(stream_, kSide * kSide).cells();
    holder_->Occupy();
  }
  void Release() {
    EXPECT_EQ(cudaStreamQuery(stream_), cudaErrorNotReady);
    holder_->Release();
    EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  }

  double* cells_ = nullptr;
  std::optional<StreamHolder> holder_;
};

TEST_P(BusyStreamTest, AnExportIsNotRecycledWhileItsConsumersWorkIsQueued) {
  const auto other = [&] { return Export(Fill(kSide, kSide, 7)); };
  // Loading a kernel or growing the pool may wait for the card, so both happen first.
  for (const DLPackTensor& warm : {other(), other(), other()}) EXPECT_EQ(Read(warm), All(7));
  DLPackTensor tensor = Export(Fill(kSide, kSide, 1));
  const void* const address = tensor->dl_tensor.data;
  Occupy();
  ASSERT_EQ(cudaMemcpyAsync(cells_, address, kBytes, cudaMemcpyDefault, stream_), cudaSuccess);
  tensor.reset();
  for (int round = 0; round < 10; ++round) EXPECT_NE(other()->dl_tensor.data, address);
  Release();
  EXPECT_EQ(std::vector(cells_, cells_ + kSide * kSide), All(1));
}

TEST_P(BusyStreamTest, ACopyTakesWhatTheStreamWritesBeforeItAndNotAfter) {
  const DLPackTensor owned = Export(Fill(kSide, kSide, 1));
  DLManagedTensor older = {.dl_tensor = owned->dl_tensor};
  SetBytes(stream_, ViewOf(owned), 1);
  EXPECT_EQ(Cells(runtime()->Import(&older, ImportMode::kCopy, stream_)), All(OfBytes(1)));
  Occupy();
  SetBytes(stream_, ViewOf(owned), 2);
  const Matrix copy = runtime()->Import(&older, ImportMode::kCopy, stream_);
  SetBytes(stream_, ViewOf(owned), 3);
  Release();
  EXPECT_EQ(Cells(copy), All(OfBytes(2)));
  runtime()->Shutdown();
}

INSTANTIATE_TEST_SUITE_P(, BusyStreamTest, testing::Values(TestDevice::kCuda), TestDeviceName);

}  // namespace
}  // namespace weir
