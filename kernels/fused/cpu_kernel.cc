#include "kernels/fused/cpu_kernel.h"

#include <algorithm>
#include <utility>

#include "async/parallel.h"
#include "base/shape.h"
#include "kernels/fused/cpu_tile.h"

namespace weir {
namespace {

// Small enough for a program's arrays to stay in cache.
constexpr int64_t kTileCells = 2048;

// The space is cut into strips of columns and chunks of rows, by its sizes alone, so that sums do
// not depend on the number of cores. One thread takes a piece, and walks down it tile by tile.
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
    chunk_rows =
        RoundUp(std::max({CeilDiv(rows, kMostChunks), 8 * tile.rows, int64_t{32}}), tile.rows);
    chunks = CeilDiv(rows, chunk_rows);
  }

  Partials::Counts parts() const { return {strips * chunks, strips, chunks}; }

  int64_t rows, cols;  // A flat program is refolded into rows of one tile, the last of them short.
  Tile tile;
  int64_t strips, chunks, chunk_rows;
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
        output_[store_.lane.Offset(tile.top + row, piece_.program.rows)] = cells[row];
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
        states_(store.axis == Axis::kEachCol ? piece.grid.tile.cols : 1, R::Start()) {}

  void Take(TileValues& values, const Tile& tile) override {
    if (store_.domain == Extent::kRow) return TakeRowValues(values, tile);
    const T* cells = Cells(values, store_.operands);
    if (store_.axis == Axis::kAll) {
      const int64_t first = tile.top * piece_.grid.cols + tile.left;
      states_[0] = R::Merge(states_[0], ReduceRun<R>(cells, tile.rows * tile.cols, first));
      return;
    }
    for (int64_t row = tile.top; row < tile.top + tile.rows; ++row, cells += tile.cols) {
      if (store_.axis == Axis::kEachRow) {
        Put(piece_.strip, row, ReduceRun<R>(cells, tile.cols, tile.left));
        continue;
      }
      State* __restrict const states = states_.data();
      const int64_t index = row;
      for (int64_t col = 0; col < tile.cols; ++col) R::Add(states[col], cells[col], index);
    }
  }

  void Close() override {
    const Grid& grid = piece_.grid;
    if (store_.axis == Axis::kAll) Put(piece_.chunk * grid.strips + piece_.strip, 0, states_[0]);
    if (store_.axis != Axis::kEachCol) return;
    const int64_t left = piece_.strip * grid.tile.cols;
    for (int64_t col = left; col < std::min(left + grid.tile.cols, grid.cols); ++col) {
      Put(piece_.chunk, col, R::Seal(states_[col - left]));
    }
  }

 private:
  const T* Cells(TileValues& values, const Operands& operands) const {
    return static_cast<const T*>(
        values.Reduced(store_.reducer.value_or(Reducer::kSum), operands, store_.domain));
  }

  void TakeRowValues(TileValues& values, const Tile& tile) {
    if (piece_.strip > 0) return;
    const bool is_dot = store_.reducer == Reducer::kDot;
    const int64_t lanes = is_dot ? 1 : std::ssize(store_.operands);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const T* cells = Cells(values, is_dot ? store_.operands : Operands{store_.operands[lane]});
      State state = R::Start();
      for (int64_t row = 0; row < tile.rows; ++row) {
        R::Add(state, cells[row], (tile.top + row) * lanes + lane);
      }
      states_[0] = R::Merge(states_[0], R::Seal(state));
    }
  }

  void Put(int64_t part, int64_t position, State state) {
    const Program& program = piece_.program;
    const int64_t offset = store_.lane.Offset(position, program.LaneLength(store_));
    if (piece_.grid.parts()[static_cast<int>(store_.axis)] == 1) {
      output_.as<typename R::Result>()[offset] = R::Finish(state, program.ReducedCount(store_));
    } else {
      partials_[part * output_.cells() + offset] = state;
    }
  }

  const Piece& piece_;
  const Store& store_;
  const View output_;
  State* const partials_;
  std::vector<State> states_;
};

template <typename R>
void JoinParts(const View& output, const void* partials, int64_t parts, int64_t count) {
  const auto* states = static_cast<const typename R::State*>(partials);
  ParallelFor(output.cells(), CeilDiv<int64_t>(1 << 16, parts), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      typename R::State state = R::Start();
      for (int64_t part = 0; part < parts; ++part) {
        state = R::Merge(state, states[part * output.cells() + i]);
      }
      output.as<typename R::Result>()[i] = R::Finish(state, count);
    }
  });
}

class CpuFused final : public Kernel {
 public:
  explicit CpuFused(Program program)
      : Kernel({.name = program.name}),
        program_(std::move(program)),
        grid_(program_),
        partials_(program_, grid_.parts()) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return partials_.bytes;
  }

  absl::Status Run(const StreamContext&, const KernelArgs& args) const override {
    for (const UserCode& code : program_.bodies) {
      if (std::get<0>(code.body->on_cpu) == nullptr) return NoCpuBodyError();
    }
    if (program_.rows == 0 || program_.cols == 0) return absl::OkStatus();
    const int64_t piece_cells = std::min(grid_.chunk_rows, grid_.rows) * grid_.tile.cols;
    ParallelFor(grid_.strips * grid_.chunks, CeilDiv<int64_t>(1 << 15, piece_cells),
                [&](int64_t begin, int64_t end) {
                  TileValues values(program_, args.inputs, grid_.cols, grid_.tile);
                  for (int64_t i = begin; i < end; ++i) {
                    RunPiece({program_, grid_, i % grid_.strips, i / grid_.strips}, values, args);
                  }
                });
    for (const Store& store : program_.stores) {
      const int64_t parts = grid_.parts()[static_cast<int>(store.axis)];
      if (!store.reducer.has_value() || store.lane.index > 0 || parts == 1) continue;
      WithFloatType(program_.OperandType(store), [&]<typename T>(T) {
        WithReducer<T>(*store.reducer, [&]<typename R>(R) {
          JoinParts<R>(args.outputs[store.lane.matrix], PartialsOf(store, args), parts,
                       program_.ReducedCount(store));
        });
      });
    }
    return absl::OkStatus();
  }

 private:
  void* PartialsOf(const Store& store, const KernelArgs& args) const {
    return static_cast<char*>(args.workspace) + partials_.offsets[store.lane.matrix];
  }

  std::unique_ptr<Sink> MakeSink(const Piece& piece, const Store& store,
                                 const KernelArgs& args) const {
    const View& output = args.outputs[store.lane.matrix];
    if (!store.reducer.has_value()) {
      return WithCellType(output.dtype, [&]<typename T>(T) -> std::unique_ptr<Sink> {
        return std::make_unique<CopySink<T>>(piece, store, output.as<T>());
      });
    }
    return WithFloatType(program_.OperandType(store), [&]<typename T>(T) {
      return WithReducer<T>(*store.reducer, [&]<typename R>(R) -> std::unique_ptr<Sink> {
        return std::make_unique<ReducingSink<R, T>>(piece, store, output, PartialsOf(store, args));
      });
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
