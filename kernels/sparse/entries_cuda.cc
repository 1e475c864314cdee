#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/addresses.h"
#include "kernels/dense/move.h"
#include "kernels/sparse/entry_kernels.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

using absl::Substitute;
using Kind = Fetch::Kind;
using Sink = EntryProgram::Sink;

constexpr int kBlock = 128;
constexpr int kLoads = 4;  // Items for each thread, where a block takes a tile.
constexpr int64_t kWarp = 32;
constexpr size_t kFetchWords = 4;

constexpr std::string_view kPrelude =
#include "kernels/sparse/entries_text.inc"
    ;

std::string_view TypeName(DType dtype) { return dtype == DType::kInt64 ? "int64_t" : Name(dtype); }

// Its words are an address or the first value, by_row, by_col, and the next input's address.
std::string FetchText(const Fetch& fetch, size_t word) {
  constexpr std::string_view kByKind[] = {
      "FromBits<$0>($1)",
      "$1 + at.row * $2 + at.col * $3",
      "FromBits<const $0*>($1)[at.row * $2 + at.col * $3]",
      "a.CsrIn(a.main).Value<$0>(at.index)",
      "Csr::Tagged(FromBits<char*>($1), a.rows).At<$0>(at.row, at.col, at.index)",
      "Dots(at, count, FromBits<const $0*>($1), FromBits<const $0*>($4), $2)"};
  const auto at = [&](size_t i) { return absl::StrCat("a.words[", word + i, "]"); };
  return Substitute(kByKind[static_cast<int>(fetch.kind)], TypeName(fetch.dtype), at(0), at(1),
                    at(2), at(3));
}

std::string SinkText(const EntryProgram& program, const Shape& output) {
  const std::string_view type = TypeName(program.dtype());
  if (program.sink == Sink::kMap) return Substitute("MapSink<$0>", type);
  if (output.cols > 1) return Substitute("ProductSink<$0>", type);
  return Substitute("ReduceSink<$0, reducer::$1<$0>, $2>", type, Name(program.reducer),
                    program.sink == Sink::kProduct);
}

bool ReadsDenseRows(const EntryProgram& program, const Shape& output) {
  return (program.sink == Sink::kProduct && output.cols > 1) ||
         std::ranges::count(program.fetches, Kind::kDot, &Fetch::kind) > 0;
}

std::string VisitText(const EntryProgram& program, const Shape& output) {
  if (ReadsDenseRows(program, output))
    return Substitute("VisitRows<$0>", SinkText(program, output));
  const bool needs_rows = std::ranges::any_of(program.fetches, [](const Fetch& fetch) {
    return fetch.kind == Kind::kLookUp || fetch.by_row != 0;
  });
  return Substitute("VisitStaged<$0, $1>", SinkText(program, output), needs_rows);
}

class CudaEntries final : public EntryKernel {
 public:
  CudaEntries(std::shared_ptr<const EntryProgram> program, const Shape& output,
              ModuleCache& modules)
      : EntryKernel(std::move(program), output), modules_(modules) {}

  std::optional<Future<void>> Prepare() override {
    module_ = modules_.Get(EntryKernels(program(), output()), [&] {
      return ModuleSource{
          .text = EntrySource(program(), output()), .block = kBlock, .has_set_up = true};
    });
    return module_->Pending();
  }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    WorkspaceCursor cursor;
    LayOut(cursor);
    return cursor.used();
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const View& out = args.outputs[0];
    if (out.is_sparse()) WEIR_RETURN_IF_ERROR(ZeroBytes(context, out.data, out.index_bytes()));
    if (main().rows == 0 || width() == 0) return absl::OkStatus();
    WorkspaceCursor cursor(args.workspace);
    const auto [first_rows, joined_rows, partials] = LayOut(cursor);
    const size_t row_bytes = width() * SizeOf(out.dtype);
    const bool is_packed = (TaggedAddress(args.inputs.back()) | row_bytes) % 16 == 0;
    const auto word = [](const void* address) { return reinterpret_cast<intptr_t>(address); };
    std::vector<int64_t> words = {main().rows,
                                  main().cols,
                                  main().entries,
                                  main().index_bytes() == 8,
                                  tiles(),
                                  tile_items(),
                                  word(args.inputs[0].data),
                                  word(out.data),
                                  word(args.inputs.back().data),
                                  width(),
                                  is_packed,
                                  lists_rows() ? word(first_rows) : 0,
                                  word(joined_rows),
                                  word(partials)};
    for (const Fetch& fetch : program().fetches) {
      int64_t first =
          fetch.kind > Kind::kIndex ? TaggedAddress(args.inputs[fetch.input]) : fetch.first;
      if (fetch.kind == Kind::kConstant && fetch.dtype == DType::kFloat)
        first = std::bit_cast<uint32_t>(FillValue<float>(first));
      words.insert(words.end(),
                   {first, fetch.by_row, fetch.by_col,
                    fetch.kind == Kind::kDot ? word(args.inputs[fetch.input + 1].data) : 0});
    }
    WEIR_ASSIGN_OR_RETURN(const int across,
                          ToInt(CeilDiv<int64_t>(is_packed ? row_bytes / 16 : width(), kWarp),
                                "the number of columns"));
    const CudaModule& code = *module_->code();
    const auto thread_each = CeilDiv<int64_t>(tiles(), kBlock);
    const auto warp_each = CeilDiv<int64_t>(tiles() * kWarp, kBlock);
    if (lists_rows()) {
      WEIR_RETURN_IF_ERROR(
          code.Launch(CudaModule::kSetUp, context.stream, thread_each, 1, words.data()));
    }
    WEIR_RETURN_IF_ERROR(code.Launch(CudaModule::kMain, context.stream,
                                     ReadsDenseRows(program(), output()) ? warp_each : tiles(),
                                     across, words.data()));
    return code.Launch(CudaModule::kJoin, context.stream, width() > 1 ? warp_each : thread_each,
                       across, words.data());
  }

 private:
  int64_t width() const { return program().sink == Sink::kProduct ? output().cols : 1; }
  int64_t items() const { return main().rows + main().entries; }
  int64_t tiles() const { return CeilDiv(items(), tile_items()); }

  // A few tiles all find their rows at once, which costs less than a launch.
  bool lists_rows() const { return tiles() > 2048; }

  // A warp's tile is small in a small matrix, to fill the card. Partial results take at most 8
  // bytes an item.
  int64_t tile_items() const {
    if (!ReadsDenseRows(program(), output())) return int64_t{kLoads} * kBlock;
    return std::max(std::clamp<int64_t>(items() >> 14, 32, 256), 2 * width());
  }

  std::tuple<int64_t*, int64_t*, char*> LayOut(WorkspaceCursor& cursor) const {
    const size_t state = program().sink == Sink::kMap
                             ? 0
                             : StateBytes(program().reducer, program().dtype()) * width();
    return {cursor.Take<int64_t>(tiles()), cursor.Take<int64_t>(tiles()),
            cursor.Take<char>(2 * tiles() * state)};
  }

  ModuleCache& modules_;
  std::shared_ptr<Module> module_;
};

}  // namespace

std::string EntryKernels(const EntryProgram& program, const Shape& output) {
  std::string body;
  for (size_t id = 0; const Instruction& step : program.cells.instructions) {
    const std::string_view type = TypeName(step.dtype);
    const std::string operands = absl::StrCat("v", absl::StrJoin(step.operands, ", v"));
    absl::SubstituteAndAppend(
        &body, "    const $0 v$1 = $2;\n", type, id++,
        step.code == Instruction::Code::kLoad
            ? FetchText(program.fetches[step.lane.matrix], step.lane.matrix * kFetchWords)
        : step.code == Instruction::Code::kCast
            ? Substitute("scalar::Convert<$0>($1)", type, operands)
            : Substitute("scalar::$0<$1>($2)", Name(step.cell_op), type, operands));
  }
  // A short program does best with 32 registers, which lets the most threads run.
  const bool is_short =
      program.cells.instructions.size() <= 8 && StateBytes(program.reducer, program.dtype()) <= 16;
  const int least_blocks = ReadsDenseRows(program, output) ? 1 : is_short ? 16 : 8;
  return Substitute(R"(using namespace weir;

extern "C" __global__ void __launch_bounds__(kBlock) weir_set_up(const Arguments a) {
  AwaitEarlierKernels();
  LetNextKernelStart();
  ListFirstRows(a);
}

extern "C" __global__ void __launch_bounds__(kBlock, $4) weir_main(const Arguments a) {
  AwaitEarlierKernels();
  const auto value_at = [](const Arguments& a, const Entry& at, int count) {
$2    return v$3;
  };
  WithIndexWidth(a, [&](const Arguments& known) { $0(known, value_at); });
}

extern "C" __global__ void __launch_bounds__(kBlock) weir_join(const Arguments a) {
  AwaitEarlierKernels();
  LetNextKernelStart();
  JoinTile<$1>(a);
}
)",
                    VisitText(program, output), SinkText(program, output), body, program.result,
                    least_blocks);
}

std::string EntrySource(const EntryProgram& program, const Shape& output) {
  return absl::StrCat("constexpr int kBlock = ", kBlock, ", kLoads = ", kLoads,
                      ", kArguments = ", program.fetches.size() * kFetchWords, ";\n", kPrelude,
                      EntryKernels(program, output));
}

std::unique_ptr<Kernel> MakeCudaEntries(std::shared_ptr<const EntryProgram> program,
                                        const Shape& output, ModuleCache& modules) {
  return std::make_unique<CudaEntries>(std::move(program), output, modules);
}

}  // namespace weir
