// The table of cell types, and moves of cells of any width.

#include "base/dtype.h"

#include <dlpack/dlpack.h>
#include <library_types.h>

#include <cstring>
#include <limits>
#include <stdexcept>
#include <vector>

#include "base/cell_ops.h"
#include "base/shape.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"
#include "kernels/dense/move.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

TEST(DTypeTest, RowsHaveTheLibrariesCodes) {
  const auto codes = [](DType dtype) {
    const DTypeInfo& info = InfoOf(dtype);
    return std::tuple(info.name, info.size, info.cuda, info.dlpack, info.numpy);
  };
  using testing::FieldsAre;
  EXPECT_THAT(codes(DType::kFloat), FieldsAre("float", 4, CUDA_R_32F, kDLFloat, 'f'));
  EXPECT_THAT(codes(DType::kDouble), FieldsAre("double", 8, CUDA_R_64F, kDLFloat, 'f'));
  EXPECT_THAT(codes(DType::kInt64), FieldsAre("int64", 8, CUDA_R_64I, kDLInt, 'i'));
  EXPECT_THAT(codes(DType::kHalf), FieldsAre("half", 2, CUDA_R_16F, kDLFloat, 'f'));
  EXPECT_THAT(codes(DType::kBFloat16), FieldsAre("bfloat16", 2, CUDA_R_16BF, kDLBfloat, 0));
  EXPECT_THAT(codes(DType::kInt32), FieldsAre("int32", 4, CUDA_R_32I, kDLInt, 'i'));
  EXPECT_THAT(codes(DType::kUint8), FieldsAre("uint8", 1, CUDA_R_8U, kDLUInt, 'u'));
}

TEST(DTypeTest, EachTypeIsDispatchedAsItself) {
  for (const DType dtype : kAllTypes) {
    WithCellType(dtype, [&]<typename T>(T) {
      EXPECT_EQ(kDTypeOf<T>, dtype);
      EXPECT_EQ(IsFloating(dtype), !std::numeric_limits<T>::is_integer);
    });
  }
}

TEST(DTypeTest, NoTypeIsTakenForAnother) {
  EXPECT_THROW(WithFloatType(DType::kInt64, [](auto) {}), std::logic_error);
  EXPECT_THROW(ByFloatType(DType::kInt64, 1, 2), std::logic_error);
}

TEST(DTypeTest, ANumberThatIsNoEnumeratorIsRefused) {
  const auto none = static_cast<DType>(200);
  EXPECT_FALSE(IsFloating(none));
  EXPECT_THAT(Fill(2, 2, 1, none).status().message(), testing::HasSubstr("unknown"));
  EXPECT_FALSE(RandomUniform(2, 2, {.dtype = none}).status().ok());
  EXPECT_FALSE(Cast(Fill(2, 2, 1), none).status().ok());
}

TEST(DTypeTest, SetsNameTheirMembers) {
  EXPECT_EQ(ToString({DType::kInt64, DType::kInt64}), "int64");
  EXPECT_EQ(ToString(kFloatTypes), "float or double");
  EXPECT_EQ(ToString(kAllTypes), "float, double, int64, half, bfloat16, int32 or uint8");
  EXPECT_FALSE(kFloatTypes.Has(DType::kInt64));
}

TEST(DTypeTest, EachIntegerSaturatesAtItsOwnLimits) {
  EXPECT_EQ(scalar::Convert<int64_t>(0x1p63), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(scalar::Convert<int64_t>(-1e30F), std::numeric_limits<int64_t>::min());
  EXPECT_EQ(scalar::Convert<int32_t>(0x1p31F), std::numeric_limits<int32_t>::max());
  EXPECT_EQ(scalar::Convert<int32_t>(-3e9), std::numeric_limits<int32_t>::min());
  EXPECT_EQ(scalar::Convert<uint8_t>(300.0), 255);
  EXPECT_EQ(scalar::Convert<uint8_t>(254.5), 254);
  EXPECT_EQ(scalar::Convert<uint8_t>(-2.0), 0);
}

// Moves odd shapes between odd places, in host memory that the device can reach.
void ExpectExactMoves(Device& device, int64_t rows, int64_t cols) {
  device.AdoptThread();
  const std::unique_ptr<Stream> stream = device.CreateStream({.name = "moves"}).value();
  for (const size_t width : {1, 2, 4, 8}) {
    for (const bool is_transposed : {false, true}) {
      const int64_t to_cols = is_transposed ? cols : cols + 2;
      const size_t bytes = (rows * to_cols + 2) * width;
      const std::shared_ptr<void> from_block = device.AllocateHost(bytes).value();
      const std::shared_ptr<void> to_block = device.AllocateHost(bytes).value();
      auto* const from = static_cast<uint8_t*>(from_block.get());
      auto* const to = static_cast<uint8_t*>(to_block.get());
      for (size_t i = 0; i < bytes; ++i) from[i] = i % 251;
      std::memset(to, 255, bytes);
      std::vector<uint8_t> expected(bytes, 255);
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t col = 0; col < cols; ++col) {
          const int64_t cell = is_transposed ? col * rows + row : row * cols + col;
          std::memcpy(&expected[(1 + row * to_cols + col) * width], from + (1 + cell) * width,
                      width);
        }
      }
      const Move move = {to + width, to_cols, from + width, rows, cols, is_transposed};
      EXPECT_TRUE(MoveAll(stream->context(), {move}, width).ok());
      ASSERT_TRUE(Synchronize(*stream).ok());
      EXPECT_EQ(std::memcmp(to, expected.data(), bytes), 0) << width << " " << is_transposed;
    }
  }
}

TEST(MoveTest, CellsOfAnyWidthMoveOnTheCpu) { ExpectExactMoves(*CreateCpuDevice(), 37, 35); }

class GpuMoveTest : public testing::Test {
 protected:
  void SetUp() override { NeedGpu(); }
};

TEST_F(GpuMoveTest, CellsOfAnyWidthMoveInASharedLaunchAndInTheirOwn) {
  const std::unique_ptr<Device> device = CreateCudaDevice(0).value();
  ExpectExactMoves(*device, 37, 35);
  ExpectExactMoves(*device, 1025, 513);
}

}  // namespace
}  // namespace weir
