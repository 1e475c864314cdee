#include "kernels/fused/cpu_tile.h"

#include <algorithm>
#include <cstring>

#include "base/shape.h"

namespace weir {
namespace {

using Code = Instruction::Code;
constexpr int kSlots = 3;

template <typename T>
void ApplyCellOp(CellOp op, T* __restrict out, const T* a, const T* b, const T* c, int64_t count) {
  switch (op) {
#define WEIR_CELL_CASE(name, takes, expression)                                    \
  case CellOp::k##name:                                                            \
    if constexpr (scalar::kTakes<scalar::Takes::takes, T>) {                       \
      for (int64_t i = 0; i < count; ++i) out[i] = scalar::name(a[i], b[i], c[i]); \
    }                                                                              \
    return;
    WEIR_CELL_OPS(WEIR_CELL_CASE)  // NOLINT(bugprone-branch-clone)
#undef WEIR_CELL_CASE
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
      values_(program.instructions.size()) {
  std::vector<size_t> offsets = {0};
  for (size_t i = 0; i < values_.size() + kSlots; ++i) {
    const Extent extent = i < values_.size() ? program.instructions[i].extent : Extent::kFull;
    offsets.push_back(offsets.back() + RoundUp<size_t>(largest.Count(extent) * sizeof(double), 64));
  }
  memory_ = std::make_unique_for_overwrite<char[]>(offsets.back());
  for (size_t offset : offsets) buffers_.push_back(memory_.get() + offset);
}

void TileValues::Compute(const Tile& tile) {
  tile_ = tile;
  for (size_t i = 0; i < values_.size(); ++i) {
    values_[i] = Evaluate(program_.instructions[i], buffers_[i]);
  }
}

const void* TileValues::Get(int instruction, Extent extent, int slot) {
  const Instruction& source = program_.instructions[instruction];
  if (tile_.Count(source.extent) == tile_.Count(extent)) return values_[instruction];
  void* const buffer = buffers_[values_.size() + slot];
  WithCellType(source.dtype, [&]<typename T>(T) {
    const T* from = static_cast<const T*>(values_[instruction]);
    T* to = static_cast<T*>(buffer);
    if (source.extent == Extent::kScalar) {
      std::fill_n(to, tile_.Count(extent), *from);
      return;
    }
    for (int64_t row = 0; row < tile_.rows; ++row, to += tile_.cols) {
      if (source.extent == Extent::kRow) {
        std::fill_n(to, tile_.cols, from[row]);
      } else {
        std::copy_n(from, tile_.cols, to);
      }
    }
  });
  return buffer;
}

const void* TileValues::Reduced(Reducer reducer, const Operands& operands, Extent extent) {
  const void* first = Get(operands[0], extent, 0);
  if (reducer != Reducer::kDot) return first;
  void* const product = buffers_[values_.size() + 2];
  WithFloatType(program_.instructions[operands[0]].dtype, [&]<typename T>(T) {
    const T* second = static_cast<const T*>(Get(operands[1], extent, 1));
    ApplyCellOp(CellOp::kMultiply, static_cast<T*>(product), static_cast<const T*>(first), second,
                second, tile_.Count(extent));
  });
  return product;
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
    for (int64_t i = 0; i < tile_.Count(instruction.extent); ++i) {
      static_cast<T*>(out)[i] =
          input[instruction.vector.Offset(first + i, by_row ? program_.rows : program_.cols)];
    }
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
      const T* cells = static_cast<const T*>(Reduced(instruction.reducer, operands, Extent::kFull));
      for (int64_t row = 0; row < tile_.rows; ++row) {
        results[row] = R::Finish(ReduceRow<R>(cells + row * tile_.cols, tile_.cols, 0), tile_.cols);
      }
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
      for (int64_t i = 0; i < count; ++i) {
        static_cast<int64_t*>(out)[i] = line[0] + line[1] * (first + i);
      }
      break;
    }
    case Code::kCell:
      WithCellType(instruction.dtype, [&]<typename T>(T) {
        const T* in[kSlots];
        for (int i = 0; i < kSlots; ++i) {
          in[i] = i < std::ssize(operands)
                      ? static_cast<const T*>(Get(operands[i], instruction.extent, i))
                      : in[0];
        }
        ApplyCellOp(instruction.cell_op, static_cast<T*>(out), in[0], in[1], in[2], count);
      });
      break;
    case Code::kCast:
      WithCellType(instruction.dtype, [&]<typename To>(To) {
        WithCellType(program_.instructions[operands[0]].dtype, [&]<typename From>(From) {
          const From* in = static_cast<const From*>(values_[operands[0]]);
          std::transform(in, in + count, static_cast<To*>(out),
                         [](From cell) { return scalar::Convert<To>(cell); });
        });
      });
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
