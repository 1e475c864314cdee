#include "kernels/products/tensor_kernel.h"

#include <algorithm>
#include <utility>
#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_driver.h"
#include "kernels/compiler/module_cache.h"
#include "kernels/dense/move.h"
#include "kernels/products/arguments.h"
#include "kernels/products/source.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

using Kind = ProductTiling::Kind;

// What the copy engine asks of a stride, in 16-bit cells.
constexpr int64_t kStrideUnit = 8;
// A product of fewer ends within a few launches' time.
constexpr double kShortFlops = 1e10;

// A single line is the same either way round, and a single row needs no stride.
ProductSpec Simplified(ProductSpec product) {
  for (ProductSpec::Factor& factor : product.factors) {
    if (product.batches > 1) break;
    if (!factor.is_along_terms && factor.stride == 1)
      factor = {true, factor.stored_rows, 1, factor.stored_rows};
    if (factor.stored_rows == 1) factor.stride = RoundUp(factor.stored_cols, kStrideUnit);
  }
  return product;
}

class TensorProduct final : public Kernel {
 public:
  TensorProduct(std::string name, const ProductSpec& product, const ProductTiling& tiling,
                const Program* epilogue, ModuleCache& modules)
      : Kernel({.name = std::move(name),
                .reads_any_layout = product.is_aligned || tiling.kind != Kind::kCopiedTiles}),
        source_(Simplified(product), tiling, epilogue),
        scalar_count_(epilogue != nullptr ? epilogue->scalar_count : 0),
        modules_(modules) {}

  std::optional<Future<void>> Prepare() override {
    module_ = modules_.Get(source_.Signature(), [&] {
      return ModuleSource{.text = source_.Whole(),
                          .block = tiling().Threads(),
                          .shared_bytes = tiling().SharedBytes(),
                          .has_join = tiling().is_split()};
    });
    return module_->Pending();
  }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    WorkspaceCursor cursor;
    Lay(cursor);
    return cursor.used();
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    WorkspaceCursor cursor(args.workspace);
    const Spares spares = Lay(cursor);
    ProductArguments arguments = {.terms = product().terms,
                                  .layers = tiling().Layers(product()),
                                  .layer_terms = tiling().layer_terms,
                                  .is_short = product().flops() < kShortFlops,
                                  .parts = spares.parts,
                                  .result = args.outputs[0].data};
    if (tiling().goal == ProductTiling::Goal::kChosenGroups) {
      arguments.groups = static_cast<const uint32_t*>(args.outputs[1].data);
      arguments.chosen = static_cast<uint32_t>(tiling().chosen);
    }
    for (int i = 0; i < 2; ++i)
      WEIR_RETURN_IF_ERROR(SetFactor(context, i, args.inputs[i].data, spares.padded[i], arguments));
    std::ranges::transform(args.inputs.subspan(2), arguments.sides, &View::data);
    if (args.scalars.are_on_device) {
      arguments.device_scalars = args.scalars.words;
    } else {
      std::copy_n(args.scalars.words, scalar_count_, arguments.scalars);
    }

    const CudaModule& code = *module_->code();
    int64_t blocks = tiling().Tiles(product());
    if (tiling().kind == Kind::kCopiedTiles) {
      const int resident = code.blocks_per_multiprocessor() * context.multiprocessors;
      blocks = std::min<int64_t>(blocks, resident - resident % tiling().cluster);
    }
    WEIR_RETURN_IF_ERROR(code.Launch(CudaModule::kMain, context.stream, blocks, 1, &arguments));
    if (!tiling().is_split()) return absl::OkStatus();
    const int64_t packs =
        product().rows * CeilDiv<int64_t>(product().cols, PackOf(product(), tiling()));
    return code.Launch(CudaModule::kJoin, context.stream,
                       CeilDiv<int64_t>(packs, tiling().Threads()), 1, &arguments);
  }

 private:
  struct Spares {
    std::array<void*, 2> padded;
    float* parts;
  };

  const ProductSpec& product() const { return source_.product; }
  const ProductTiling& tiling() const { return source_.tiling; }

  // An operand as the kernel reads it. If its stride differs, it must be copied first.
  ProductSpec::Factor AsRead(int operand) const {
    ProductSpec::Factor factor = product().factors[operand];
    if (tiling().kind == Kind::kCopiedTiles && factor.stride % kStrideUnit != 0)
      factor.stride = RoundUp(factor.stored_cols, kStrideUnit);
    return factor;
  }
  bool IsPadded(int operand) const {
    return AsRead(operand).stride != product().factors[operand].stride;
  }

  Spares Lay(WorkspaceCursor& cursor) const {
    const auto padded = [&](int i) {
      return cursor.Take<uint16_t>(IsPadded(i) ? product().batches * AsRead(i).batch_stride() : 0);
    };
    return {{padded(0), padded(1)},
            cursor.Take<float>(tiling().is_split() ? tiling().Layers(product()) * product().cells()
                                                   : 0)};
  }

  absl::Status SetFactor(const StreamContext& context, int operand, void* cells, void* spare,
                         ProductArguments& arguments) const {
    const ProductSpec::Factor factor = AsRead(operand);
    if (IsPadded(operand)) {
      const int64_t rows = product().batches * factor.stored_rows;
      const View from = {{rows, product().factors[operand].stride, product().operand_type}, cells};
      const View to = {{rows, factor.stride, product().operand_type}, spare};
      WEIR_RETURN_IF_ERROR(CopyRectangle(context, {to}, {from}, rows, factor.stored_cols));
      cells = spare;
    }
    arguments.factors[operand] = {cells, factor.stride, factor.batch_stride(),
                                  product().lines(operand)};
    if (tiling().kind != Kind::kCopiedTiles) return absl::OkStatus();

    constexpr cuuint32_t kBoxTerms = 64;
    const cuuint32_t lines = BoxLines(product(), tiling(), operand);
    const cuuint32_t box[] = {factor.is_along_terms ? kBoxTerms : lines,
                              factor.is_along_terms ? lines : kBoxTerms, 1};
    const cuuint32_t steps[] = {1, 1, 1};
    const cuuint64_t sizes[] = {static_cast<cuuint64_t>(factor.stored_cols),
                                static_cast<cuuint64_t>(factor.stored_rows),
                                static_cast<cuuint64_t>(product().batches)};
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

  const ProductSource source_;
  const int scalar_count_;
  ModuleCache& modules_;
  std::shared_ptr<Module> module_;
};

}  // namespace

std::unique_ptr<Kernel> MakeTensorProduct(std::string name, const ProductSpec& product,
                                          const ProductTiling& tiling, const Program* epilogue,
                                          ModuleCache& modules) {
  return std::make_unique<TensorProduct>(std::move(name), product, tiling, epilogue, modules);
}

}  // namespace weir
