#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/move.h"
#include "kernels/sparse/entry_kernels.h"

namespace weir {
namespace {

// Calls cusparseSpMM, or its query for a workspace, for c = a b. Descriptors are only host structs,
// and a block may have moved since the last call, so they are made each time.
template <typename Call, typename Last>
absl::Status Multiply(const StreamContext& context, const View& a, const View& b, const View& c,
                      Call call, Last last) {
  const cudaDataType type = a.dtype == DType::kFloat ? CUDA_R_32F : CUDA_R_64F;
  const cusparseIndexType_t index = a.index_bytes() == 4 ? CUSPARSE_INDEX_32I : CUSPARSE_INDEX_64I;
  cusparseConstSpMatDescr_t left = nullptr;
  WEIR_RETURN_IF_ERROR(ToStatus(
      cusparseCreateConstCsr(&left, a.rows, a.cols, a.entries, a.csr().offsets, a.csr().columns,
                             a.csr().values, index, index, CUSPARSE_INDEX_BASE_ZERO, type),
      "cusparseCreateCsr"));
  const absl::Cleanup destroy_left = [left] { cusparseDestroySpMat(left); };
  cusparseConstDnMatDescr_t right = nullptr;
  WEIR_RETURN_IF_ERROR(ToStatus(
      cusparseCreateConstDnMat(&right, b.rows, b.cols, b.cols, b.data, type, CUSPARSE_ORDER_ROW),
      "cusparseCreateDnMat"));
  const absl::Cleanup destroy_right = [right] { cusparseDestroyDnMat(right); };
  cusparseDnMatDescr_t result = nullptr;
  WEIR_RETURN_IF_ERROR(ToStatus(
      cusparseCreateDnMat(&result, c.rows, c.cols, c.cols, c.data, type, CUSPARSE_ORDER_ROW),
      "cusparseCreateDnMat"));
  const absl::Cleanup destroy_result = [result] { cusparseDestroyDnMat(result); };
  return WithFloatType(a.dtype, [&]<typename T>(T zero) {
    constexpr cusparseOperation_t kAsIs = CUSPARSE_OPERATION_NON_TRANSPOSE;
    constexpr cusparseSpMMAlg_t kForRowMajor = CUSPARSE_SPMM_CSR_ALG2;
    const T one = 1;
    return ToStatus(call(context.sparse, kAsIs, kAsIs, &one, left, right, &zero, result, type,
                         kForRowMajor, last),
                    "cusparseSpMM");
  });
}

class CusparseProduct final : public EntryKernel {
 public:
  using EntryKernel::EntryKernel;

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (is_zero()) return 0;
    // Sizing reads no memory, but needs addresses.
    alignas(kBlockAlignment) static char nowhere = 0;
    size_t bytes = 0;
    WEIR_RETURN_IF_ERROR(Multiply(context, {main(), &nowhere},
                                  {{main().cols, output().cols, main().dtype}, &nowhere},
                                  {output(), &nowhere}, cusparseSpMM_bufferSize, &bytes));
    return bytes;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const View& out = args.outputs[0];
    if (is_zero()) return ZeroBytes(context, out.data, out.bytes());
    return Multiply(context, args.inputs[0], args.inputs[1], out, cusparseSpMM, args.workspace);
  }

 private:
  bool is_zero() const { return main().entries == 0 || output().cells() == 0; }
};

}  // namespace

std::unique_ptr<Kernel> MakeCusparseProduct(std::shared_ptr<const EntryProgram> program,
                                            const Shape& output) {
  return std::make_unique<CusparseProduct>(std::move(program), output);
}

}  // namespace weir
