// Cards and libraries that are newer or older than the build's.

#include "kernels/compiler/nvrtc.h"
#include "kernels/dnn/cudnn.h"
#include "tests/support/matchers.h"

namespace weir {
namespace {

constexpr char kKernel[] = "__global__ void k(float* x) { *x = exp(*x); }";

TEST(CompilerTargetTest, EachKnownCardGetsMachineCode) {
  for (const int card : {75, 86, 90, 100, 120}) {
    const absl::StatusOr<std::string> code = CompileKernels(kKernel, CompilerTarget::For(card));
    ASSERT_OK(code);
    EXPECT_THAT(*code, testing::StartsWith("\177ELF"));
  }
}

TEST(CompilerTargetTest, ACardThatNvrtcDoesNotKnowGetsPortablePtx) {
  EXPECT_THAT(*CompileKernels(kKernel, CompilerTarget::For(990)),
              testing::ContainsRegex("\\.target sm_12[0-9]\n"));
  EXPECT_THAT(*CompileKernels(kKernel, CompilerTarget::For(95)),
              testing::HasSubstr(".target sm_90\n"));
  EXPECT_NE(CompilerIdentity(CompilerTarget::For(95)), CompilerIdentity(CompilerTarget::For(90)));
}

TEST(CudnnVersionTest, OneThatIsOldOrForAnotherToolkitIsNamed) {
  constexpr auto kRefused = absl::StatusCode::kFailedPrecondition;
  EXPECT_OK(OpenCudnn("tests/hosts/cudnn_91200_13000.so"));
  EXPECT_TRUE(Fails(OpenCudnn("tests/hosts/cudnn_91100_13000.so"), kRefused, "9.11 for CUDA 13"));
  EXPECT_TRUE(Fails(OpenCudnn("tests/hosts/cudnn_91400_12090.so"), kRefused, "9.14 for CUDA 12"));
  EXPECT_TRUE(Fails(OpenCudnn("tests/hosts/absent.so"), kRefused, "absent.so"));
}

}  // namespace
}  // namespace weir
