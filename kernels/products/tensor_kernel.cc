#include "kernels/products/tensor_kernel.h"

#include <algorithm>
#include <utility>
#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_driver.h"
#include "kernels/dense/move.h"
#include "kernels/products/source.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

using Kind = ProductTiling::Kind;

// A product of fewer ends within a few launches' time.
constexpr double kShortFlops = 1e10;

bool IsCopied(const ProductSpec& product, const ProductTiling& tiling, int operand) {
  return tiling.kind == Kind::kCopiedTiles && UnitOf(product, tiling, operand) == kStrideUnit;
}

// An operand as the kernel reads it. If its stride differs, it must be padded first.
ProductSpec::Factor AsRead(const ProductSpec& product, const ProductTiling& tiling, int operand) {
  ProductSpec::Factor factor = product.factors[operand];
  if (IsCopied(product, tiling, operand) && factor.stride % kStrideUnit != 0)
    factor.stride = RoundUp(factor.stored_cols, kStrideUnit);
  return factor;
}

struct Spares {
  Spares(const ProductSpec& product, const ProductTiling& tiling, void* workspace) {
    WorkspaceCursor cursor(workspace);
    for (int i = 0; i < 2; ++i) {
      const ProductSpec::Factor factor = AsRead(product, tiling, i);
      if (factor.stride != product.factors[i].stride)
        padded[i] = cursor.Take<uint16_t>(product.batches * factor.batch_stride());
    }
    parts = cursor.Take<float>(tiling.is_split() ? tiling.Layers(product) * product.cells() : 0);
    bytes = cursor.used();
  }

  std::array<void*, 2> padded = {};
  float* parts;
  size_t bytes;
};

}  // namespace

bool ReadsAnyLayout(const ProductSpec& product, const ProductTiling& tiling) {
  return product.is_aligned || tiling.kind != Kind::kCopiedTiles;
}

size_t SpareBytes(const ProductSpec& product, const ProductTiling& tiling) {
  return Spares(product.Simplified(), tiling, nullptr).bytes;
}

TensorProduct::TensorProduct(std::string name, const ProductSpec& product,
                             const ProductTiling& tiling, const Program* epilogue,
                             ModuleCache& modules)
    : SpecializedKernel(
          {.name = std::move(name), .reads_any_layout = ReadsAnyLayout(product, tiling)},
          SpecializeProduct(product.Simplified(), tiling, epilogue), modules),
      product_(product.Simplified()),
      tiling_(tiling),
      scalar_count_(epilogue != nullptr ? epilogue->scalar_count : 0) {}

absl::Status TensorProduct::RunWith(const StreamContext& context, const KernelArgs& args,
                                    void* result, const SelectionArguments& selection) const {
  const Spares spares(product_, tiling_, args.workspace);
  ProductArguments arguments = {.terms = product_.terms,
                                .layers = tiling_.Layers(product_),
                                .layer_terms = tiling_.layer_terms,
                                .is_short = product_.flops() < kShortFlops,
                                .parts = spares.parts,
                                .selection = selection,
                                .result = result};
  for (int i = 0; i < 2; ++i)
    WEIR_RETURN_IF_ERROR(SetFactor(context, i, args.inputs[i].data, spares.padded[i], arguments));
  std::ranges::transform(args.inputs.subspan(2), arguments.sides, &View::data);
  if (args.scalars.are_on_device) {
    arguments.device_scalars = args.scalars.words;
  } else {
    std::copy_n(args.scalars.words, scalar_count_, arguments.scalars);
  }

  const int64_t blocks = Blocks(context);
  WEIR_RETURN_IF_ERROR(Launch(context, CudaModule::kMain, blocks, &arguments));
  if (!tiling_.has_join()) return absl::OkStatus();
  if (tiling_.kind == Kind::kListing) return Launch(context, CudaModule::kJoin, blocks, &arguments);
  const int64_t in_row =
      tiling_.is_split() ? CeilDiv<int64_t>(product_.cols, PackOf(product_, tiling_)) : 1;
  return Launch(context, CudaModule::kJoin,
                CeilDiv<int64_t>(product_.rows * in_row, tiling_.Threads()), &arguments);
}

int64_t TensorProduct::Blocks(const StreamContext& context) const {
  const int64_t tiles = tiling_.Tiles(product_);
  const bool takes_several = tiling_.kind == Kind::kCopiedTiles ||
                             (tiling_.kind == Kind::kSplitSlabs && tiling_.is_listed);
  const int resident = blocks_per_multiprocessor() * context.multiprocessors;
  return takes_several ? std::min<int64_t>(tiles, resident - resident % tiling_.cluster) : tiles;
}

absl::Status TensorProduct::SetFactor(const StreamContext& context, int operand, void* cells,
                                      void* spare, ProductArguments& arguments) const {
  const ProductSpec::Factor factor = AsRead(product_, tiling_, operand);
  if (spare != nullptr) {
    const int64_t rows = product_.batches * factor.stored_rows;
    const View from = {{rows, product_.factors[operand].stride, product_.operand_type}, cells};
    const View to = {{rows, factor.stride, product_.operand_type}, spare};
    WEIR_RETURN_IF_ERROR(CopyRectangle(context, {to}, {from}, rows, factor.stored_cols));
    cells = spare;
  }
  arguments.factors[operand] = {cells, factor.stride, factor.batch_stride(),
                                product_.lines(operand)};
  if (!IsCopied(product_, tiling_, operand)) return absl::OkStatus();

  constexpr cuuint32_t kBoxTerms = 64;
  const cuuint32_t lines = BoxLines(product_, tiling_, operand);
  const cuuint32_t box[] = {factor.is_along_terms ? kBoxTerms : lines,
                            factor.is_along_terms ? lines : kBoxTerms, 1};
  const cuuint32_t steps[] = {1, 1, 1};
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(factor.stored_cols),
                              static_cast<cuuint64_t>(factor.stored_rows),
                              static_cast<cuuint64_t>(product_.batches)};
  const cuuint64_t strides[] = {sizeof(uint16_t) * factor.stride,
                                sizeof(uint16_t) * factor.batch_stride()};
  const CUtensorMapSwizzle swizzle = box[0] == 64   ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : box[0] == 32 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                    : CU_TENSOR_MAP_SWIZZLE_32B;
  return WEIR_CALL_DRIVER(cuTensorMapEncodeTiled,
                          reinterpret_cast<CUtensorMap*>(&arguments.maps[operand]),
                          CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, cells, sizes, strides, box, steps,
                          CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                          CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

}  // namespace weir
