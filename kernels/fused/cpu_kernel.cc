#include "kernels/fused/cpu_kernel.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "async/parallel.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/fused/cpu_tile.h"

namespace weir {
namespace {

// The space is cut into strips of columns and chunks of rows, by its sizes alone, so that sums do
// not depend on the number of cores. Chunks are joined in pairs, as a GPU's streams are. One thread
// takes a piece, and walks down it tile by tile.
struct Grid {
  explicit Grid(const Program& program) : rows(program.rows), cols(program.cols) {
    if (program.IsFlat()) {
      cols = kTileCells;
      rows = CeilDiv(program.rows * program.cols, cols);
    }
    tile.cols = std::max<int64_t>(1, program.NeedsWholeRows() ? cols : std::min(cols, kTileCells));
    tile.rows = std::clamp<int64_t>(kTileCells / tile.cols, 1, std::max<int64_t>(rows, 1));
    strips = CeilDiv(cols, tile.cols);
    constexpr int64_t kMostChunks = 256;
    const RowOrder order = program.order.value_or(RowOrder{rows, int64_t{1} << 62});
    const int64_t least = std::max({CeilDiv(order.rows, kMostChunks),
                                    8 * kTileCells / std::max<int64_t>(cols, 1), int64_t{32}});
    chunk_rows = std::min<int64_t>(std::bit_ceil<uint64_t>(least), order.most_band);
    chunks = CeilDiv(rows, chunk_rows);
    segments = CeilDiv(cols, kTileCells);
  }

  // For each Axis, the parts that are merged in sequence, and how many such runs there are.
  Partials::Counts across() const { return {segments, strips, 1}; }
  Partials::Counts parts() const { return {segments * chunks, strips, chunks}; }

  int64_t rows, cols;  // A flat program is refolded into rows of one tile, the last of them short.
  Tile tile;
  int64_t strips, segments, chunks, chunk_rows;
};

// One piece's progress with one store.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void Take(TileValues& values, const Tile& tile) = 0;
  virtual void Close() {}
};

struct Piece {
  const Program& program;
  const Grid& grid;
  int64_t strip, chunk;
};

template <typename T>
class CopySink final : public Sink {
 public:
  CopySink(const Piece& piece, const Store& store, T* output)
      : piece_(piece), store_(store), output_(output) {}

  void Take(TileValues& values, const Tile& tile) override {
    const T* cells = static_cast<const T*>(values.Get(store_.operands[0], store_.domain, 0));
    if (store_.domain == Extent::kFull) {
      std::copy_n(cells, tile.rows * tile.cols, output_ + tile.top * piece_.grid.cols + tile.left);
    } else if (piece_.strip == 0) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        output_[store_.vector.Offset(tile.top + row, piece_.program.rows)] = cells[row];
      }
    }
  }

 private:
  const Piece& piece_;
  const Store& store_;
  T* const output_;
};

template <typename R, typename T>
class ReducingSink final : public Sink {
 public:
  using State = typename R::State;

  ReducingSink(const Piece& piece, const Store& store, const View& output, void* partials)
      : piece_(piece),
        store_(store),
        output_(output),
        partials_(static_cast<State*>(partials)),
        states_(store.axis == Axis::kEachCol ? piece.grid.tile.cols
                                             : CeilDiv(piece.grid.tile.cols, kTileCells),
                R::Start()) {}

  void Take(TileValues& values, const Tile& tile) override {
    if (store_.domain == Extent::kRow) return TakeRowValues(values, tile);
    const View cells = values.Reduced(reducer_, store_.operands, Extent::kFull);
    if (store_.axis == Axis::kEachCol)
      return AddToColumns(reducer_, cells, tile.top, states_.data());
    if (store_.axis == Axis::kEachRow) {
      auto* const states = static_cast<State*>(values.RowStates());
      ReduceRows(reducer_, cells, tile.left, states);
      return Put(piece_.strip, tile.top, {states, static_cast<size_t>(tile.rows)});
    }
    const int64_t first = tile.top * piece_.grid.cols + tile.left;
    // A tile of several rows is no longer than a segment.
    for (int64_t done = 0; done < cells.cells(); done += kTileCells) {
      State& state = states_[done / kTileCells];
      state =
          R::Merge(state, ReduceRow<R>(reducer_, cells.as<T>() + done,
                                       std::min(cells.cells() - done, kTileCells), first + done));
    }
  }

  void Close() override {
    const Grid& grid = piece_.grid;
    for (int64_t i = 0; store_.axis == Axis::kAll && i < std::ssize(states_); ++i)
      Put(piece_.chunk * grid.segments + piece_.strip + i, 0, {&states_[i], 1});
    if (store_.axis != Axis::kEachCol) return;
    const int64_t left = piece_.strip * grid.tile.cols;
    states_.resize(std::min(grid.tile.cols, grid.cols - left));
    for (State& state : states_) state = R::Seal(state);
    Put(piece_.chunk, left, states_);
  }

 private:
  void TakeRowValues(TileValues& values, const Tile& tile) {
    if (piece_.strip > 0) return;
    const int64_t vectors = std::ssize(store_.operands);
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const T* cells =
          values.Reduced(reducer_, {store_.operands[vector]}, Extent::kRow).template as<T>();
      State state = R::Start();
      for (int64_t row = 0; row < tile.rows; ++row) {
        R::Add(state, cells[row], (tile.top + row) * vectors + vector);
      }
      states_[0] = R::Merge(states_[0], R::Seal(state));
    }
  }

  void Put(int64_t part, int64_t position, absl::Span<const State> states) {
    const int64_t length = piece_.program.VectorLength(store_);
    const NarrowVector vector = store_.vector;
    const bool is_last = piece_.grid.parts()[static_cast<int>(store_.axis)] == 1;
    void* const to = is_last ? output_.data : partials_ + part * length * vector.count;
    const int64_t count = is_last ? piece_.program.ReducedCount(store_) : 0;
    for (const State& state : states)
      reducer::Deliver<R>(to, vector.Offset(position++, length), state, count);
  }

  const Piece& piece_;
  const Store& store_;
  const Reducer reducer_ = store_.reducer.value_or(Reducer::kSum);
  const View output_;
  State* const partials_;
  std::vector<State> states_;
};

// It joins them where they lie.
template <typename R>
void JoinParts(const Program& program, const Grid& grid, const Store& store, void* partials,
               void* results) {
  const int64_t size = program.VectorLength(store) * store.vector.count;
  const int64_t parts = grid.parts()[static_cast<int>(store.axis)];
  const int64_t across = grid.across()[static_cast<int>(store.axis)];
  auto* const states = static_cast<typename R::State*>(partials);
  ParallelFor(size, CeilDiv<int64_t>(1 << 16, parts), [&](int64_t begin, int64_t end) {
    const auto merge = [&](int64_t into, int64_t from) {
      for (int64_t i = begin; i < end; ++i)
        states[into * size + i] = R::Merge(states[into * size + i], states[from * size + i]);
    };
    for (int64_t part = 0; part < parts; ++part) {
      if (part % across != 0) merge(part - part % across, part);
    }
    for (int64_t stride = across; stride < parts; stride *= 2) {
      for (int64_t part = 0; part + stride < parts; part += 2 * stride) merge(part, part + stride);
    }
    for (int64_t i = begin; i < end; ++i)
      reducer::Deliver<R>(results, i, states[i], program.ReducedCount(store));
  });
}

class CpuFused final : public Kernel {
 public:
  explicit CpuFused(Program program)
      : Kernel({.name = program.name, .has_user_body = !program.bodies.empty()}),
        program_(std::move(program)),
        grid_(program_),
        partials_(program_, grid_.parts()) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return partials_.bytes;
  }

  absl::Status Run(const StreamContext&, const KernelArgs& args) const override {
    WEIR_RETURN_IF_ERROR(CheckCpuBodies(program_));
    if (program_.rows == 0 || program_.cols == 0) return absl::OkStatus();
    const int64_t piece_cells = std::min(grid_.chunk_rows, grid_.rows) * grid_.tile.cols;
    ParallelFor(grid_.strips * grid_.chunks, CeilDiv<int64_t>(1 << 15, piece_cells),
                [&](int64_t begin, int64_t end) {
                  TileValues values(program_, args.inputs, grid_.cols, grid_.tile,
                                    args.scalars.words);
                  for (int64_t i = begin; i < end; ++i) {
                    RunPiece({program_, grid_, i % grid_.strips, i / grid_.strips}, values, args);
                  }
                });
    for (const Store& store : program_.stores) {
      const int64_t parts = grid_.parts()[static_cast<int>(store.axis)];
      if (!store.reducer.has_value() || store.vector.index > 0 || parts == 1) continue;
      WithReducerOf(*store.reducer, program_.OperandType(store), [&]<typename R>(R, auto) {
        JoinParts<R>(program_, grid_, store, PartialsOf(store, args),
                     args.outputs[store.vector.matrix].data);
      });
    }
    return absl::OkStatus();
  }

 private:
  void* PartialsOf(const Store& store, const KernelArgs& args) const {
    return static_cast<char*>(args.workspace) + partials_.offsets[store.vector.matrix];
  }

  std::unique_ptr<Sink> MakeSink(const Piece& piece, const Store& store,
                                 const KernelArgs& args) const {
    const View& output = args.outputs[store.vector.matrix];
    if (!store.reducer.has_value()) {
      return WithCellType(output.dtype, [&]<typename T>(T) -> std::unique_ptr<Sink> {
        return std::make_unique<CopySink<T>>(piece, store, output.as<T>());
      });
    }
    return WithReducerOf(*store.reducer, program_.OperandType(store),
                         [&]<typename R, typename T>(R, T) -> std::unique_ptr<Sink> {
                           return std::make_unique<ReducingSink<R, T>>(piece, store, output,
                                                                       PartialsOf(store, args));
                         });
  }

  void RunPiece(const Piece& piece, TileValues& values, const KernelArgs& args) const {
    std::vector<std::unique_ptr<Sink>> sinks;
    sinks.reserve(program_.stores.size());
    for (const Store& store : program_.stores) sinks.push_back(MakeSink(piece, store, args));
    const int64_t cells = program_.rows * program_.cols;
    const int64_t bottom = std::min((piece.chunk + 1) * grid_.chunk_rows, grid_.rows);
    Tile tile = {.top = piece.chunk * grid_.chunk_rows, .left = piece.strip * grid_.tile.cols};
    for (; tile.top < bottom; tile.top += tile.rows) {
      tile.rows = std::min(grid_.tile.rows, bottom - tile.top);
      tile.cols =
          std::min({grid_.tile.cols, grid_.cols - tile.left, cells - tile.top * grid_.cols});
      values.Compute(tile);
      for (const auto& sink : sinks) sink->Take(values, tile);
    }
    for (const auto& sink : sinks) sink->Close();
  }

  const Program program_;
  const Grid grid_;
  const Partials partials_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCpuFused(Program program) {
  return std::make_unique<CpuFused>(std::move(program));
}

}  // namespace weir
