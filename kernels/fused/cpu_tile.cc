#include "kernels/fused/cpu_tile.h"

#include <algorithm>
#include <cstring>

#include "base/shape.h"
#include "kernels/fused/cpu_cells.h"
#include "kernels/widest_vectors.h"
#include "kernels/words.h"

namespace weir {
namespace {

using Code = Instruction::Code;
constexpr int kSlots = 3;

template <size_t kBytes>
WEIR_WIDEST_VECTORS void RepeatEach(const char* __restrict cells, int64_t count, int64_t times,
                                    char* __restrict out) {
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < times; ++j)
      std::memcpy(out + (i * times + j) * kBytes, cells + i * kBytes, kBytes);
  }
}

// The input has several rows, and so its value varies by row or by column.
template <typename T>
const T* LoadByStride(const Instruction& load, InputLayout layout, const Tile& tile, const T* input,
                      T* out) {
  const bool parts_vectors = layout.PartsVectors(load.vector);
  const int64_t along = parts_vectors ? 1 : layout.stride;
  const int64_t across = parts_vectors ? layout.stride : 1;
  const bool is_full = load.extent == Extent::kFull;
  const bool by_row = VariesByRow(load.extent);
  const T* const first = input + (by_row ? tile.top : tile.left) * along +
                         (is_full ? tile.left : load.vector.index) * across;
  const int64_t positions = by_row ? tile.rows : tile.cols;
  const int64_t width = is_full ? tile.cols : 1;
  if (positions == 1 && across == 1) return first;
  for (int64_t i = 0; i < positions; ++i) {
    for (int64_t j = 0; j < width; ++j) out[i * width + j] = first[i * along + j * across];
  }
  return out;
}

}  // namespace

TileValues::TileValues(const Program& program, absl::Span<const View> inputs, int64_t width,
                       const Tile& largest, const int64_t* scalars)
    : program_(program),
      inputs_(inputs),
      width_(width),
      scalars_(scalars),
      values_(program.instructions.size()),
      stretched_(values_.size()) {
  std::vector<size_t> offsets = {0};
  for (size_t i = 0; i < values_.size() + kSlots; ++i) {
    const bool is_by_row = i < values_.size() && program.instructions[i].extent == Extent::kRow;
    const int64_t count = largest.Count(is_by_row ? Extent::kRow : Extent::kFull);
    offsets.push_back(offsets.back() + RoundUp<size_t>(count * sizeof(double), 64));
  }
  memory_ = std::make_unique_for_overwrite<char[]>(offsets.back());
  for (size_t offset : offsets) buffers_.push_back(memory_.get() + offset);
}

void TileValues::Compute(const Tile& tile) {
  const bool is_below = tile.left == tile_.left && tile.cols == tile_.cols;
  tile_ = tile;
  for (size_t i = 0; i < values_.size(); ++i) {
    const Instruction& instruction = program_.instructions[i];
    if (is_below && !VariesByRow(instruction.extent)) continue;
    values_[i] = Evaluate(instruction, buffers_[i]);
    stretched_[i] = 0;
  }
}

const void* TileValues::Get(int instruction, Extent extent, int slot) {
  const Instruction& source = program_.instructions[instruction];
  const int64_t own = tile_.Count(source.extent);
  const int64_t wanted = tile_.Count(extent);
  if (own == wanted) return values_[instruction];
  if (source.extent == Extent::kRow) {
    void* const buffer = buffers_[values_.size() + slot];
    WithWord<8>(SizeOf(source.dtype), [&]<typename Word>(Word) {
      RepeatEach<sizeof(Word)>(static_cast<const char*>(values_[instruction]), own, tile_.cols,
                               static_cast<char*>(buffer));
    });
    return buffer;
  }
  char* const buffer = static_cast<char*>(buffers_[instruction]);
  const size_t cell = SizeOf(source.dtype);
  int64_t& done = stretched_[instruction];
  if (done == 0) {
    std::memmove(buffer, values_[instruction], own * cell);
    done = own;
  }
  for (; done < wanted; done = std::min(2 * done, wanted))
    std::memcpy(buffer + done * cell, buffer, std::min(done, wanted - done) * cell);
  return buffer;
}

View TileValues::Reduced(Reducer reducer, const Operands& operands, Extent extent) {
  const Shape shape = {tile_.rows, VariesByCol(extent) ? tile_.cols : 1,
                       program_.instructions[operands[0]].dtype};
  const void* const first = Get(operands[0], extent, 0);
  if (reducer != Reducer::kDot) return {shape, const_cast<void*>(first)};
  void* const product = buffers_[values_.size() + 2];
  ApplyCellOp(CellOp::kMultiply, shape.dtype, {first, Get(operands[1], extent, 1), first},
              shape.cells(), product);
  return {shape, product};
}

void* TileValues::RowStates() {
  if (std::ssize(row_states_) < tile_.rows) row_states_.resize(tile_.rows);
  return row_states_.data();
}

const void* TileValues::Load(const Instruction& instruction, void* out) const {
  return WithCellType(instruction.dtype, [&]<typename T>(T) -> const void* {
    const T* input = inputs_[instruction.vector.matrix].as<T>();
    if (const InputLayout layout = program_.LayoutOf(instruction.vector.matrix); layout.stride > 0)
      return LoadByStride(instruction, layout, tile_, input, static_cast<T*>(out));
    if (instruction.extent == Extent::kFull) return input + tile_.top * width_ + tile_.left;
    if (instruction.extent == Extent::kScalar) return input + instruction.vector.index;
    const bool by_row = instruction.extent == Extent::kRow;
    const int64_t first = by_row ? tile_.top : tile_.left;
    const NarrowVector vector = instruction.vector;
    input += vector.Offset(first, by_row ? program_.rows : program_.cols);
    if (vector.is_contiguous || vector.count == 1) return input;
    for (int64_t i = 0, count = tile_.Count(instruction.extent); i < count; ++i)
      static_cast<T*>(out)[i] = input[i * vector.count];
    return out;
  });
}

void TileValues::LookUp(const Instruction& instruction, void* out) const {
  const Csr csr = CsrOf(inputs_[instruction.vector.matrix]);
  WithFloatType(instruction.dtype, [&]<typename T>(T zero) {
    T* cells = static_cast<T*>(out);
    std::fill_n(cells, tile_.rows * tile_.cols, zero);
    for (int64_t row = tile_.top; row < tile_.top + tile_.rows; ++row, cells += tile_.cols) {
      const int64_t end = csr.Find(row, tile_.left + tile_.cols);
      for (int64_t i = csr.Find(row, tile_.left); i < end; ++i)
        cells[csr.Column(i) - tile_.left] = csr.Value<T>(i);
    }
  });
}

void TileValues::Reduce(const Instruction& instruction, void* out) {
  const Operands& operands = instruction.operands;
  const DType dtype = program_.instructions[operands[0]].dtype;
  WithReducerOf(instruction.reducer, dtype, [&]<typename R, typename T>(R, T) {
    auto* results = static_cast<typename R::Result*>(out);
    if (instruction.code == Code::kReduceRow) {
      auto* const states = static_cast<typename R::State*>(RowStates());
      ReduceRows(instruction.reducer, Reduced(instruction.reducer, operands, Extent::kFull), 0,
                 states);
      std::transform(states, states + tile_.rows, results,
                     [cols = tile_.cols](auto state) { return R::Finish(state, cols); });
      return;
    }
    for (int64_t row = 0; row < tile_.Count(instruction.extent); ++row) {
      typename R::State state = R::Start();
      for (int i = 0; i < std::ssize(operands); ++i) {
        const bool varies = VariesByRow(program_.instructions[operands[i]].extent);
        R::Add(state, static_cast<const T*>(values_[operands[i]])[varies ? row : 0], i);
      }
      results[row] = R::Finish(R::Seal(state), std::ssize(operands));
    }
  });
}

void TileValues::CallUser(const Instruction& instruction, void* out) const {
  const UserCode& code = program_.bodies[instruction.constant];
  const Operands& operands = instruction.operands;
  const size_t cells = operands.size() - 2;
  const int64_t cols = VariesByCol(instruction.extent) ? tile_.cols : 1;
  WithFloatType(instruction.dtype, [&]<typename T>(T) {
    const auto body = std::get<CellBody::Function<T>>(code.body->on_cpu);
    std::vector<T> values(cells);
    for (int64_t i = 0; i < tile_.Count(instruction.extent); ++i) {
      const auto at = [&]<typename U>(U, size_t operand) {
        const int64_t positions[] = {0, i / cols, i % cols, i};  // By Extent.
        const Extent extent = program_.instructions[operands[operand]].extent;
        return static_cast<const U*>(
            values_[operands[operand]])[positions[static_cast<int>(extent)]];
      };
      for (size_t operand = 0; operand < cells; ++operand) values[operand] = at(T{}, operand);
      static_cast<T*>(out)[i] = body(values[0], values.data() + 1, values.data() + 1 + code.sides,
                                     at(int64_t{}, cells), at(int64_t{}, cells + 1));
    }
  });
}

const void* TileValues::Evaluate(const Instruction& instruction, void* out) {
  const int64_t count = tile_.Count(instruction.extent);
  const Operands& operands = instruction.operands;
  switch (instruction.code) {
    case Code::kLoad:
      return Load(instruction, out);
    case Code::kLookUp:
      LookUp(instruction, out);
      break;
    case Code::kConstant:
      std::memcpy(out, &scalars_[instruction.constant], SizeOf(instruction.dtype));
      break;
    case Code::kIndex: {
      const int64_t* line = &scalars_[instruction.constant];
      const int64_t first = instruction.extent == Extent::kRow   ? tile_.top
                            : instruction.extent == Extent::kCol ? tile_.left
                                                                 : instruction.vector.index;
      OnWidestVectors(
          [to = static_cast<int64_t*>(out), start = line[0], step = line[1], first, count] {
            for (int64_t i = 0; i < count; ++i) to[i] = start + step * (first + i);
          });
      break;
    }
    case Code::kCell: {
      std::array<const void*, kSlots> in = {};
      for (int i = 0; i < kSlots; ++i)
        in[i] = i < std::ssize(operands) ? Get(operands[i], instruction.extent, i) : in[0];
      ApplyCellOp(instruction.cell_op, instruction.dtype, in, count, out);
      break;
    }
    case Code::kCast:
      CastCells(program_.instructions[operands[0]].dtype, values_[operands[0]], count,
                instruction.dtype, out);
      break;
    case Code::kUser:
      CallUser(instruction, out);
      break;
    case Code::kReduceRow:
    case Code::kFold:
      Reduce(instruction, out);
      break;
  }
  return out;
}

}  // namespace weir
