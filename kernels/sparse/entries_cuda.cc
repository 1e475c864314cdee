#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/addresses.h"
#include "kernels/dense/move.h"
#include "kernels/fused/user_source.h"
#include "kernels/sparse/entry_kernels.h"
#include "kernels/sparse/entry_layout.h"
#include "kernels/sparse/packs.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

using absl::Substitute;
using Kind = Fetch::Kind;
using Sink = EntryProgram::Sink;

constexpr int kBlock = EntryLayout::kBlock;
constexpr int64_t kMostGridY = 65535;
constexpr size_t kFetchWords = 4;

constexpr std::string_view kPrelude =
#include "kernels/sparse/entries_text.inc"
    ;

std::string_view TypeName(DType dtype) { return InfoOf(dtype).source_name; }

std::string DotsText(const Fetch& fetch, const EntryLayout& layout, bool is_aligned) {
  const int64_t row_bytes = fetch.by_row * static_cast<int64_t>(SizeOf(fetch.dtype));
  return Substitute("Dots<$0, $1, $2, $3>", TypeName(fetch.dtype), LanesFor(row_bytes, kDotSums),
                    is_aligned && row_bytes % kPackBytes == 0, layout.is_by_rows());
}

// Its words are an address or the first value, by_row, by_col, and the next input's address.
std::string FetchText(const Fetch& fetch, size_t word, const EntryLayout& layout, bool is_aligned) {
  constexpr std::string_view kByKind[] = {
      "FromBits<$0>($1)",
      "$1 + at.row * $2 + at.col * $3",
      "FromBits<const $0*>($1)[at.row * $2 + at.col * $3]",
      "a.CsrIn(a.main).Value<$0>(at.index)",
      "Csr::Tagged(FromBits<char*>($1), a.rows).At<$0>(at.row, at.col, at.index)",
      "$5(at, count, FromBits<const $0*>($1), FromBits<const $0*>($4), $2)"};
  const auto at = [&](size_t i) { return absl::StrCat("a.words[", word + i, "]"); };
  const std::string dots = fetch.kind == Kind::kDot ? DotsText(fetch, layout, is_aligned) : "";
  return Substitute(kByKind[static_cast<int>(fetch.kind)], TypeName(fetch.dtype), at(0), at(1),
                    at(2), at(3), dots);
}

std::string ValueText(const EntryProgram& program, const Instruction& step,
                      const EntryLayout& layout, bool is_aligned) {
  const auto uses = [](const Operands& operands) {
    return absl::StrJoin(operands, ", ",
                         [](std::string* text, int id) { absl::StrAppend(text, "v", id); });
  };
  switch (step.code) {
    case Instruction::Code::kLoad:
      return FetchText(program.fetches[step.vector.matrix], step.vector.matrix * kFetchWords,
                       layout, is_aligned);
    case Instruction::Code::kCast:
      return Substitute("scalar::Convert<$0>($1)", TypeName(step.dtype), uses(step.operands));
    case Instruction::Code::kUser:
      return UserCall(program.cells, step, uses);
    default:
      return Substitute("scalar::$0<$1>($2)", Name(step.cell_op), TypeName(step.dtype),
                        uses(step.operands));
  }
}

std::string SinkText(const EntryProgram& program, const EntryLayout& layout, bool is_aligned) {
  const std::string_view type = TypeName(program.dtype());
  if (program.sink == Sink::kMap) return Substitute("MapSink<$0>", type);
  if (layout.is_by_rows()) {
    return Substitute("WideProductSink<$0, $1, $2>", type, layout.lanes(),
                      is_aligned && layout.width() * SizeOf(program.dtype()) % kPackBytes == 0);
  }
  if (layout.width() > 1) {
    return Substitute("NarrowProductSink<$0, $1, $2>", type, layout.staged_cells(),
                      is_aligned && layout.width() == layout.staged_cells());
  }
  return Substitute("ReduceSink<$0, reducer::$1<$0>, $3, $2>", type, Name(program.reducer),
                    program.gives_states, program.sink == Sink::kProduct);
}

std::string VisitText(const EntryProgram& program, const EntryLayout& layout) {
  if (layout.is_by_rows()) return "VisitRows<Sink>";
  const bool needs_rows = std::ranges::any_of(program.fetches, [](const Fetch& fetch) {
    return fetch.kind == Kind::kLookUp || fetch.by_row != 0;
  });
  return Substitute("VisitStaged<Sink, $0, $1>", needs_rows, HasDots(program));
}

// On a multiprocessor. A short program does best with 32 registers, which lets the most threads
// run.
int LeastBlocks(const EntryProgram& program, const EntryLayout& layout) {
  if (HasDots(program) || !program.cells.bodies.empty()) return 1;
  const bool is_short =
      program.cells.instructions.size() <= 8 && layout.width() <= 1 && layout.slot_bytes() <= 16;
  return is_short ? 16 : 8;
}

class CudaEntries final : public EntryKernel {
 public:
  CudaEntries(std::shared_ptr<const EntryProgram> fused, const Shape& output, bool is_aligned,
              ModuleCache& modules)
      : EntryKernel(std::move(fused), output),
        layout_(program(), output),
        is_aligned_(is_aligned),
        modules_(modules) {}

  std::optional<Future<void>> Prepare() override {
    module_ = modules_.Get(EntryKernels(program(), output(), is_aligned_), [&] {
      return ModuleSource{.text = EntrySource(program(), output(), is_aligned_),
                          .block = kBlock,
                          .has_set_up = true};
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
    if (main().rows == 0 || layout_.width() == 0) return absl::OkStatus();
    WorkspaceCursor cursor(args.workspace);
    const auto [first_rows, joined_rows, partials] = LayOut(cursor);
    const auto word = [](const void* address) { return reinterpret_cast<intptr_t>(address); };
    std::vector<int64_t> words = {main().rows,
                                  main().cols,
                                  main().entries,
                                  main().index_bytes() == 8,
                                  tiles(),
                                  layout_.TileItems(main()),
                                  word(args.inputs[0].data),
                                  word(out.data),
                                  word(args.inputs.back().data),
                                  layout_.width(),
                                  lists_rows() ? word(first_rows) : 0,
                                  word(joined_rows),
                                  word(partials),
                                  0};
    const size_t first_col = words.size() - 1;
    for (const Fetch& fetch : program().fetches) {
      int64_t first =
          fetch.kind > Kind::kIndex ? TaggedAddress(args.inputs[fetch.input]) : fetch.first;
      if (fetch.kind == Kind::kConstant) first = ConstantWord(first, fetch.dtype);
      words.insert(words.end(),
                   {first, fetch.by_row, fetch.by_col,
                    fetch.kind == Kind::kDot ? word(args.inputs[fetch.input + 1].data) : 0});
    }
    const CudaModule& code = *module_->code();
    const auto blocks = [&](int tile_threads) {
      return CeilDiv<int64_t>(tiles() * tile_threads, kBlock);
    };
    if (lists_rows()) {
      WEIR_RETURN_IF_ERROR(
          code.Launch(CudaModule::kSetUp, context.stream, blocks(1), 1, words.data()));
    }
    const int64_t strips = CeilDiv(layout_.width(), layout_.strip_cols());
    for (int64_t strip = 0; strip < strips; strip += kMostGridY) {
      words[first_col] = strip * layout_.strip_cols();
      const int across = static_cast<int>(std::min(strips - strip, kMostGridY));
      WEIR_RETURN_IF_ERROR(code.Launch(CudaModule::kMain, context.stream,
                                       blocks(layout_.is_by_rows() ? EntryLayout::kWarp : kBlock),
                                       across, words.data()));
      WEIR_RETURN_IF_ERROR(code.Launch(CudaModule::kJoin, context.stream, blocks(layout_.lanes()),
                                       across, words.data()));
    }
    return absl::OkStatus();
  }

 private:
  int64_t tiles() const { return CeilDiv(main().rows + main().entries, layout_.TileItems(main())); }

  // A few tiles all find their rows at once, which costs less than a launch.
  bool lists_rows() const { return tiles() > 2048; }

  std::tuple<int64_t*, int64_t*, char*> LayOut(WorkspaceCursor& cursor) const {
    return {cursor.Take<int64_t>(tiles()), cursor.Take<int64_t>(tiles()),
            cursor.Take<char>(2 * tiles() * layout_.slot_bytes())};
  }

  const EntryLayout layout_;
  const bool is_aligned_;
  ModuleCache& modules_;
  std::shared_ptr<Module> module_;
};

}  // namespace

std::string EntryKernels(const EntryProgram& program, const Shape& output, bool is_aligned) {
  const EntryLayout layout(program, output);
  std::string body;
  for (size_t id = 0; const Instruction& step : program.cells.instructions) {
    absl::SubstituteAndAppend(&body, "    const $0 v$1 = $2;\n", TypeName(step.dtype), id++,
                              ValueText(program, step, layout, is_aligned));
  }
  return UserBodies(program.cells) + Substitute(R"(using namespace weir;
using Sink = $1;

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
  JoinTile<Sink>(a);
}
)",
                                                VisitText(program, layout),
                                                SinkText(program, layout, is_aligned), body,
                                                program.result, LeastBlocks(program, layout));
}

std::string EntrySource(const EntryProgram& program, const Shape& output, bool is_aligned) {
  return absl::StrCat("constexpr int kBlock = ", kBlock,
                      ", kLoads = ", EntryLayout(program, output).loads(),
                      ", kArguments = ", program.fetches.size() * kFetchWords, ";\n", kPrelude,
                      EntryKernels(program, output, is_aligned));
}

std::unique_ptr<Kernel> MakeCudaEntries(std::shared_ptr<const EntryProgram> program,
                                        const Shape& output, bool is_aligned,
                                        ModuleCache& modules) {
  return std::make_unique<CudaEntries>(std::move(program), output, is_aligned, modules);
}

}  // namespace weir
