#include <cstdlib>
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

// c = a b. With a `size`, the calls only ask how much workspace they need.
class Call {
 public:
  Call(const StreamContext& context, const View& a, const View& b, const View& c, void* workspace,
       size_t* size)
      : handle_(context.sparse),
        a_(a),
        b_(b),
        c_(c),
        type_(a.dtype == DType::kFloat ? CUDA_R_32F : CUDA_R_64F),
        workspace_(workspace),
        size_(size) {}

  absl::Status Run() const {
    const CsrArrays arrays = a_.csr();
    const cusparseIndexType_t index =
        a_.index_bytes() == 4 ? CUSPARSE_INDEX_32I : CUSPARSE_INDEX_64I;
    cusparseConstSpMatDescr_t a = nullptr;
    WEIR_RETURN_IF_ERROR(ToStatus(
        cusparseCreateConstCsr(&a, a_.rows, a_.cols, a_.entries, arrays.offsets, arrays.columns,
                               arrays.values, index, index, CUSPARSE_INDEX_BASE_ZERO, type_),
        "cusparseCreateCsr"));
    const absl::Cleanup destroy = [a] { cusparseDestroySpMat(a); };
    return WithFloatType(a_.dtype, [&]<typename T>(T zero) {
      const T one = 1;
      return c_.cols == 1 ? TimesVector(a, &one, &zero) : TimesMatrix(a, &one, &zero);
    });
  }

 private:
  static constexpr cusparseOperation_t kAsIs = CUSPARSE_OPERATION_NON_TRANSPOSE;

  absl::Status TimesVector(cusparseConstSpMatDescr_t a, const void* one, const void* zero) const {
    // The one whose results repeat bit for bit.
    const cusparseSpMVAlg_t kAlgorithm =
        std::getenv("ALG1") ? CUSPARSE_SPMV_CSR_ALG1 : CUSPARSE_SPMV_CSR_ALG2;
    cusparseConstDnVecDescr_t b = nullptr;
    cusparseDnVecDescr_t c = nullptr;
    WEIR_RETURN_IF_ERROR(
        ToStatus(cusparseCreateConstDnVec(&b, b_.rows, b_.data, type_), "cusparseCreateDnVec"));
    const absl::Cleanup destroy_b = [b] { cusparseDestroyDnVec(b); };
    WEIR_RETURN_IF_ERROR(
        ToStatus(cusparseCreateDnVec(&c, c_.rows, c_.data, type_), "cusparseCreateDnVec"));
    const absl::Cleanup destroy_c = [c] { cusparseDestroyDnVec(c); };
    return ToStatus(
        size_ != nullptr
            ? cusparseSpMV_bufferSize(handle_, kAsIs, one, a, b, zero, c, type_, kAlgorithm, size_)
            : cusparseSpMV(handle_, kAsIs, one, a, b, zero, c, type_, kAlgorithm, workspace_),
        "cusparseSpMV");
  }

  absl::Status TimesMatrix(cusparseConstSpMatDescr_t a, const void* one, const void* zero) const {
    constexpr cusparseSpMMAlg_t kAlgorithm =
        CUSPARSE_SPMM_CSR_ALG2;  // The one for row-major cells.
    cusparseConstDnMatDescr_t b = nullptr;
    cusparseDnMatDescr_t c = nullptr;
    WEIR_RETURN_IF_ERROR(ToStatus(
        cusparseCreateConstDnMat(&b, b_.rows, b_.cols, b_.cols, b_.data, type_, CUSPARSE_ORDER_ROW),
        "cusparseCreateDnMat"));
    const absl::Cleanup destroy_b = [b] { cusparseDestroyDnMat(b); };
    WEIR_RETURN_IF_ERROR(ToStatus(
        cusparseCreateDnMat(&c, c_.rows, c_.cols, c_.cols, c_.data, type_, CUSPARSE_ORDER_ROW),
        "cusparseCreateDnMat"));
    const absl::Cleanup destroy_c = [c] { cusparseDestroyDnMat(c); };
    return ToStatus(size_ != nullptr ? cusparseSpMM_bufferSize(handle_, kAsIs, kAsIs, one, a, b,
                                                               zero, c, type_, kAlgorithm, size_)
                                     : cusparseSpMM(handle_, kAsIs, kAsIs, one, a, b, zero, c,
                                                    type_, kAlgorithm, workspace_),
                    "cusparseSpMM");
  }

  cusparseHandle_t handle_;
  const View &a_, &b_, &c_;
  const cudaDataType type_;
  void* const workspace_;
  size_t* const size_;
};

class CusparseProduct final : public EntryKernel {
 public:
  using EntryKernel::EntryKernel;

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (is_zero()) return 0;
    // Sizing reads no memory, but refuses null.
    alignas(kBlockAlignment) static char nowhere = 0;
    size_t bytes = 0;
    WEIR_RETURN_IF_ERROR(Call(context, {main(), &nowhere},
                              {{main().cols, output().cols, main().dtype}, &nowhere},
                              {output(), &nowhere}, nullptr, &bytes)
                             .Run());
    return bytes;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const View& out = args.outputs[0];
    if (is_zero()) return ZeroBytes(context, out.data, out.bytes());
    return Call(context, args.inputs[0], args.inputs[1], out, args.workspace, nullptr).Run();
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
