#include "kernels/fused/cuda_source.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/dtype.h"
#include "kernels/fused/user_source.h"

namespace weir {
namespace {

using Code = Instruction::Code;
using absl::StrCat;
using absl::Substitute;

constexpr std::string_view kPrelude =
#include "kernels/fused/prelude.inc"
    ;

std::string_view TypeName(DType dtype) { return InfoOf(dtype).source_name; }

std::string ReducerName(Reducer reducer, DType dtype) {
  return Substitute("reducer::$0<$1>", Name(reducer), TypeName(dtype));
}

// By Extent. A value is an array over the turn's rows r and the thread's cells e, as far as it
// varies.
constexpr std::string_view kSizes[] = {"", "[kRows]", "[kCells]", "[kRows][kCells]"};
constexpr std::string_view kSubscripts[] = {"", "[r]", "[e]", "[r][e]"};
constexpr std::string_view kLoops[] = {"", "EACH(r, kRows) ", "EACH(e, kCells) ",
                                       "EACH(r, kRows) EACH(e, kCells) "};
// Whether the position is inside the matrix.
constexpr std::string_view kGuards[] = {"true", "turn.has_row[r]", "place.has_cols[e / kPack]",
                                        "turn.has[r][e / kPack]"};

std::string OffsetIn(const NarrowVector& vector, std::string_view position,
                     std::string_view length) {
  if (vector.count == 1) return std::string(position);
  return vector.is_contiguous ? Substitute("$0 * $1 + $2", vector.index, length, position)
                              : Substitute("$0 * $1 + $2", position, vector.count, vector.index);
}

class Writer {
 public:
  explicit Writer(const Program& program) : program_(program), layout_(program) {}

  std::string Write() {
    // A few loads all start before anything waits for one. Many would not fit in registers.
    const auto is_row_load = [](const Instruction& instruction) {
      return instruction.code == Code::kLoad && VariesByRow(instruction.extent);
    };
    const auto is_cell_load = [](const Instruction& instruction) {
      return instruction.code == Code::kLoad && instruction.extent == Extent::kFull;
    };
    const bool load_first = std::ranges::count_if(program_.instructions, is_cell_load) <= 6;
    for (const bool early : {true, false}) {
      for (int i = 0; i < std::ssize(program_.instructions); ++i) {
        if (early == (load_first && is_row_load(program_.instructions[i]))) Define(i);
      }
    }
    for (int i = 0; i < std::ssize(program_.stores); ++i) Emit(i);
    // Nobody knows how long a user's body takes.
    const std::string_view if_short =
        program_.bodies.empty() ? "  if (a.cells <= 1 << 20) LetNextKernelStart();\n" : "";
    return UserBodies(program_) + Substitute(R"(using namespace weir;

extern "C" __global__ void __launch_bounds__(kBlock) weir_main(const Arguments a) {
  AwaitEarlierKernels();
$4  const Place place(a);
$0#pragma unroll 1
  for (int64_t down = 0; down < place.height; down += a.across * kRows) {
    const Turn turn(a, place, down);
$1  }
$2}

extern "C" __global__ void __launch_bounds__(kBlock) weir_join(const Arguments a) {
  AwaitEarlierKernels();
  LetNextKernelStart();
$3}
)",
                                             before_, inside_, after_, join_, if_short);
  }

 private:
  static void Line(std::string& section, int depth, std::string_view text) {
    absl::StrAppend(&section, std::string(2 * static_cast<size_t>(depth), ' '), text, "\n");
  }
  void Inside(std::string_view text) { Line(inside_, 2, text); }

  std::string Use(int id) const {
    return StrCat("v", id, kSubscripts[static_cast<int>(program_.instructions[id].extent)]);
  }

  std::string Uses(const Operands& operands) const {
    return absl::StrJoin(operands, ", ", [&](std::string* out, int id) { *out += Use(id); });
  }

  static std::string Word(std::string_view type, int word) {
    return Substitute("FromBits<$0>(a.words[$1])", type, word);
  }

  DType TypeOf(const Operands& operands) const { return program_.instructions[operands[0]].dtype; }

  // A statement that adds `cells`, which are two for a dot, to `state`.
  static std::string Add(Reducer reducer, DType dtype, std::string_view cells,
                         std::string_view state, std::string_view index) {
    if (reducer == Reducer::kDot) return Substitute("$0 = fma($1, $0);", state, cells);
    return Substitute("$0::Add($1, $2, $3);", ReducerName(reducer, dtype), state, cells, index);
  }

  // An expression for the sealed state of a row. `cells` are the operands at position e of `line`.
  static std::string ReduceLine(Reducer reducer, DType dtype, std::string_view line,
                                std::string_view cells, std::string_view index) {
    const std::string name = ReducerName(reducer, dtype);
    if (IsSpread(reducer))
      return Substitute("ReduceSpread<$0>($1, [&](int e) { return $2; })", name, line, cells);
    return Substitute("$0<$1>($2, [&](auto& state, int e) { $3 })",
                      IsOrdered(reducer) ? "ReduceInOrder" : "ReduceInAnyOrder", name, line,
                      Add(reducer, dtype, cells, "state", index));
  }

  std::string ReduceRow(Reducer reducer, const Operands& operands) const {
    return ReduceLine(reducer, TypeOf(operands), "SharedLine{place, a.cols}", Uses(operands),
                      "place.Col(e)");
  }

  std::string Expression(const Instruction& instruction) const {
    const std::string_view type = TypeName(instruction.dtype);
    const Extent extent = instruction.extent;
    const int constant = instruction.constant;
    switch (instruction.code) {
      case Code::kConstant:
        return Substitute("FromBits<$0>(a.Scalar($1))", type, constant);
      case Code::kIndex:
        return Substitute("a.Scalar($0) + a.Scalar($1) * $2", constant, constant + 1,
                          extent == Extent::kRow   ? "turn.row[r]"
                          : extent == Extent::kCol ? "place.Col(e)"
                                                   : StrCat(instruction.vector.index));
      case Code::kCell:
        return Substitute("scalar::$0<$1>($2)", Name(instruction.cell_op), type,
                          Uses(instruction.operands));
      case Code::kCast:
        return Substitute("scalar::Convert<$0>($1)", type, Uses(instruction.operands));
      case Code::kLookUp:
        return Substitute(
            "turn.has[r][e / kPack] ? Csr::Tagged($0, a.rows).At<$1>(turn.row[r], place.Col(e)) : "
            "1",
            Word("char*", instruction.vector.matrix), type);
      case Code::kUser:
        // A body may look things up by position, so it must never see one outside the matrix.
        return Substitute(
            "$0 ? $1 : 1", kGuards[static_cast<int>(extent)],
            UserCall(program_, instruction, [&](const Operands& some) { return Uses(some); }));
      default:
        break;
    }
    const NarrowVector& vector = instruction.vector;
    const std::string input =
        Word(StrCat("const ", type, "*"), ArgumentLayout::Input(vector.matrix));
    if (extent == Extent::kScalar) return Substitute("$0[$1]", input, vector.index);
    return Substitute("$0 ? $1[$2] : $3(1)", kGuards[static_cast<int>(extent)], input,
                      LoadOffset(instruction), type);
  }

  std::string StrideOf(const NarrowVector& vector) const {
    return Substitute("a.words[$0]", layout_.Stride(vector.matrix));
  }

  std::string LoadOffset(const Instruction& load) const {
    const NarrowVector& vector = load.vector;
    const InputLayout layout = program_.LayoutOf(vector.matrix);
    const bool by_row = VariesByRow(load.extent);
    std::string position = by_row ? "turn.row[r]" : "place.Col(e)";
    if (layout.stride == 0) return OffsetIn(vector, position, by_row ? "a.rows" : "a.cols");
    std::string index = load.extent == Extent::kFull ? "place.Col(e)" : StrCat(vector.index);
    if (layout.PartsVectors(vector)) position.swap(index);
    return Substitute("$0 * $1 + $2", position, StrideOf(vector), index);
  }

  void Define(int id) {
    const Instruction& instruction = program_.instructions[id];
    const int extent = static_cast<int>(instruction.extent);
    const std::string_view type = TypeName(instruction.dtype);
    const auto line = [&](std::string_view text) {
      VariesByRow(instruction.extent) ? Inside(text) : Line(before_, 1, text);
    };
    line(Substitute("$0 v$1$2;", type, id, kSizes[extent]));
    const NarrowVector& vector = instruction.vector;
    if (instruction.code == Code::kLoad && instruction.extent == Extent::kFull &&
        !program_.LayoutOf(vector.matrix).is_transposed) {
      return line(
          Substitute("LoadCells(v$0, $1, $2, place, turn);", id,
                     Word(StrCat("const ", type, "*"), vector.matrix),
                     program_.LayoutOf(vector.matrix).stride > 0 ? StrideOf(vector) : "a.cols"));
    }
    if (instruction.code != Code::kReduceRow && instruction.code != Code::kFold) {
      return line(StrCat(kLoops[extent], Use(id), " = ", Expression(instruction), ";"));
    }
    const Operands& operands = instruction.operands;
    const DType dtype = TypeOf(operands);
    const std::string name = ReducerName(instruction.reducer, dtype);
    if (instruction.code == Code::kReduceRow) {
      return line(Substitute("EACH(r, kRows) $0 = $1::Finish($2, a.cols);", Use(id), name,
                             ReduceRow(instruction.reducer, operands)));
    }
    const std::string own =
        Substitute("OwnLine<$0, $1>{}", operands.size(), PackOf(std::ssize(operands), dtype));
    line(StrCat(kLoops[extent], "{"));
    line(Substitute("  const $0 cells[] = {$1};", TypeName(dtype), Uses(operands)));
    line(Substitute("  $0 = $1::Finish($2, $3);", Use(id), name,
                    ReduceLine(instruction.reducer, dtype, own, "cells[e]", "e"), operands.size()));
    line("}");
  }

  void Emit(int id) {
    const Store& store = program_.stores[id];
    if (store.reducer.has_value()) return EmitReduction(id, *store.reducer);
    const std::string_view type = TypeName(program_.ResultType(store));
    const std::string output = Word(StrCat(type, "*"), layout_.Output(store.vector.matrix));
    if (store.domain == Extent::kRow) {
      Inside(Substitute("EACH(r, kRows) if (turn.leads[r] && place.tile == 0) $0[$1] = $2;", output,
                        OffsetIn(store.vector, "turn.row[r]", "a.rows"), Use(store.operands[0])));
      return;
    }
    Inside(Substitute("$0 out$1[kRows][kCells];", type, id));
    Inside(Substitute("$0out$1[r][e] = $2;", kLoops[3], id, Use(store.operands[0])));
    Inside(Substitute("StoreCells($0, out$1, place, turn);", output, id));
  }

  void EmitReduction(int id, Reducer reducer) {
    const Store& store = program_.stores[id];
    const NarrowVector& vector = store.vector;
    const std::string name = ReducerName(reducer, program_.OperandType(store));
    constexpr std::string_view kLengths[] = {"1", "a.rows", "a.cols"};
    constexpr std::string_view kParts[] = {"a.chunks, a.tiles", "1, a.tiles", "a.chunks, 1"};
    const int axis = static_cast<int>(store.axis);
    const std::string output =
        Substitute("Reduction<$0>{$1, $2, $3 * $4, $5, a.words[$6]}", name,
                   Word("void*", layout_.Output(vector.matrix)),
                   Word(StrCat(name, "::State*"), layout_.States(vector.matrix)), kLengths[axis],
                   vector.count, kParts[axis], layout_.ReducedCount(vector.matrix));
    if (vector.index == 0) {
      Line(join_, 1, Substitute("if (blockIdx.y == $0) $1.Join();", vector.matrix, output));
    }
    if (store.axis == Axis::kEachRow) {
      Inside("EACH(r, kRows) {");
      Inside(StrCat("  const auto state = ", ReduceRow(reducer, store.operands), ";"));
      Inside(Substitute("  if (turn.leads[r]) $0.Put(place.tile, $1, state);", output,
                        OffsetIn(vector, "turn.row[r]", "a.rows")));
      Inside("}");
      return;
    }

    // A thread keeps a state for each of its columns, for each pack, or for everything.
    const bool by_cols = store.axis == Axis::kEachCol;
    const std::string_view size = by_cols ? "kCells" : store.is_ordered() ? "kPacks" : "1";
    const std::string states = StrCat("states", id);
    Line(before_, 1, Substitute("$0::State $1[$2];", name, states, size));
    Line(before_, 1, Substitute("EACH(i, $0) $1[i] = $2::Start();", size, states, name));
    if (store.domain == Extent::kFull) {
      Inside(StrCat(kLoops[3], "if (turn.has[r][e / kPack]) ",
                    Add(reducer, TypeOf(store.operands), Uses(store.operands),
                        Substitute("$0[e / (kCells / $1)]", states, size),
                        by_cols ? "turn.row[r]" : "turn.start[r] + place.Col(e)")));
    } else {
      AddRowValues(store, reducer, StrCat(states, "[0]"));
    }
    if (by_cols) {
      Line(after_, 1,
           Substitute("$0.PutCols($1, place, a.cols, $2, $3);", output, states,
                      OffsetIn(vector, "0", "a.cols"), vector.is_contiguous ? 1 : vector.count));
    } else {
      Line(after_, 1,
           store.is_ordered()
               ? Substitute("$0.PutAll($1, place, $2);", output, states, vector.index)
               : Substitute("$0.PutAllInAnyOrder($1[0], $2);", output, states, vector.index));
    }
  }

  void AddRowValues(const Store& store, Reducer reducer, std::string_view state) {
    Inside("EACH(r, kRows) if (turn.leads[r] && place.tile == 0) {");
    for (size_t i = 0; i < store.operands.size(); ++i) {
      Inside(StrCat("  ", Add(reducer, TypeOf(store.operands), Use(store.operands[i]), state,
                              Substitute("turn.row[r] * $0 + $1", store.operands.size(), i))));
    }
    Inside("}");
  }

  const Program& program_;
  const ArgumentLayout layout_;
  std::string before_, inside_, after_;  // The row loop of weir_main.
  std::string join_;
};

}  // namespace

bool TakesDeviceScalars(const Program& program) {
  constexpr int64_t kMostCells = 1 << 25;  // A step on more is seldom short enough to be replayed.
  return program.scalar_count > 0 && program.rows * program.cols <= kMostCells;
}

size_t SharedBytesPerThread(const Program& program) {
  size_t bytes = 0;
  for (const Instruction& step : program.instructions) {
    if (step.code != Code::kReduceRow) continue;
    bytes = std::max(bytes, StateBytes(step.reducer, program.instructions[step.operands[0]].dtype));
  }
  for (const Store& store : program.stores) {
    if (!store.reducer.has_value()) continue;
    bytes = std::max(bytes, StateBytes(*store.reducer, program.OperandType(store)));
  }
  return bytes;
}

std::string SourceSignature(const Program& program, const Tiling& tiling) {
  return StrCat(tiling.pack, " ", tiling.packs, " ", tiling.rows_at_once, " ", tiling.block, " ",
                tiling.is_aligned, tiling.is_ragged, TakesDeviceScalars(program),
                program.Signature());
}

std::string CudaKernels(const Program& program) { return Writer(program).Write(); }

std::string CudaSource(const Program& program, const Tiling& tiling) {
  constexpr std::string_view kConstants =
      "constexpr int kPack = $0, kPacks = $1, kSegment = $2, kRows = $3, kBlock = $4, kFlat = $5, "
      "kAligned = $6, kArguments = $7, kFirstScalar = $8, kDeviceScalars = $9;\n";
  return StrCat(Substitute(kConstants, tiling.pack, tiling.packs, SegmentPacks(tiling.pack),
                           tiling.rows_at_once, tiling.block, program.IsFlat(), tiling.is_aligned,
                           ArgumentLayout(program).size(), ArgumentLayout(program).FirstScalar(),
                           TakesDeviceScalars(program)),
                "constexpr int kRagged = ", tiling.is_ragged, ";\n", kPrelude,
                CudaKernels(program));
}

}  // namespace weir
