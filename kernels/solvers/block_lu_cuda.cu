// The factors are row-major in the workspace, and are made a panel of columns at a time. A panel is
// factored in registers with a thread for each row. It is then applied to the columns on its right
// with a thread for each pair of columns, and the substitutions apply it to theirs in the same way.

#include "kernels/solvers/block_lu_cuda.h"

#include "kernels/launch.cuh"
#include "kernels/solvers/lu_steps.h"

namespace weir {
namespace {

constexpr int kPanel = 16;
constexpr int kStripRows = 256;  // With these, shared memory stays within 48 KiB.
constexpr int kRowsInFlight = 4;
constexpr int kMostWarps = kBlockLuThreads / kWarpLanes;
constexpr int kSidesForThreads = 64;  // From here on, a side gets a thread and not a warp.

template <typename T>
struct alignas(2 * sizeof(T)) Pair {
  T first, second;

  __device__ void Subtract(T weight, const Pair& other) {
    first = fma(-weight, other.first, first);
    second = fma(-weight, other.second, second);
  }
};

// A matrix whose rows are whole pairs. The cell that pads a row may hold anything.
template <typename T>
struct Paired {
  Pair<T>* pairs;
  int stride;

  __device__ Pair<T>& at(int row, int pair) const { return pairs[row * stride + pair]; }
  __device__ T& cell(int row, int col) const { return reinterpret_cast<T*>(&at(row, 0))[col]; }
  __device__ Strided<T> strided() const { return {&cell(0, 0), 2 * stride, 1}; }
};

// Padded, so that neighbours start in different banks of shared memory.
template <typename T>
struct alignas(16) PanelRow {
  T cells[kPanel + 16 / sizeof(T)];
};

template <typename T>
struct SharedMemory {
  PanelRow<T> strip[kStripRows];
  PanelRow<T> triangle[kPanel];
  T reciprocals[kPanel];
  // Each warp's best row for the next pivot. Steps take turns with the two sets.
  PanelRow<T> candidates[2][kMostWarps];
  unsigned ranks[2][kMostWarps];
  // For each of the panel's first rows: where its pivot row was, and where it has gone itself.
  int sources[kPanel];
  int targets[kPanel];
  int order[kBlockLuThreads];
  ProbeSize probe_size;
};

template <typename T>
__device__ __forceinline__ SharedMemory<T>& Shared() {
  __shared__ SharedMemory<T> memory;
  return memory;
}

// One system's workspace, in pairs of cells.
template <typename T>
struct Layout {
  __host__ __device__ Layout(int n, int sides)
      : lu_stride((n + 1) / 2),
        work_stride((LuSystem<T>::kTrials + sides + 1) / 2),
        probe(n * lu_stride),
        work(probe + n),
        integers(work + n * work_stride),
        size(integers + LuSystem<T>::IntegerCount(n, sides) * sizeof(int) / sizeof(Pair<T>) + 1) {
    constexpr int kLine = 128 / sizeof(Pair<T>);
    size = (size + kLine - 1) / kLine * kLine;
  }

  int lu_stride, work_stride;
  int probe, work, integers, size;
};

__device__ unsigned WarpMax(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0U, value);
#else
  return Team{0, kWarpLanes}.Max(value);
#endif
}

__device__ unsigned LeadingBits(float x) { return __float_as_uint(x); }
__device__ unsigned LeadingBits(double x) { return __double2hiint(x); }

// Greater for a larger magnitude, to 11 bits or more, and then for an earlier place. Never 0.
constexpr unsigned kPlaceBits = 511;
static_assert(kBlockLuThreads <= kPlaceBits + 1);
template <typename T>
__device__ unsigned RankOf(T cell, int place) {
  return (1U << 31 | LeadingBits(cell) | kPlaceBits) - place;
}
__device__ int PlaceOf(unsigned rank) { return ~rank & kPlaceBits; }

// Factors the columns from `corner`, and exchanges the rows within them. A thread keeps its row
// throughout, and only notes the place that the exchanges have taken it to.
template <typename T>
__device__ void FactorPanel(Paired<T> lu, int n, int corner) {
  SharedMemory<T>& shared = Shared<T>();
  const int width = min(kPanel, n - corner);
  const int warps = (n - corner + kWarpLanes - 1) / kWarpLanes;
  const int warp = threadIdx.x / kWarpLanes;
  const int lane = threadIdx.x % kWarpLanes;
  const int row = corner + threadIdx.x;
  const int source = row < n ? shared.order[row] : 0;
  T cells[kPanel];
#pragma unroll
  for (int k = 0; k < kPanel; k += 2) {
    const Pair<T> pair = row < n && k < width ? lu.at(row, (corner + k) / 2) : Pair<T>{};
    cells[k] = pair.first;
    cells[k + 1] = pair.second;
  }
  int place = threadIdx.x;
#pragma unroll
  for (int k = 0; k < kPanel; ++k) {
    if (k == width) break;
    const bool is_below = row < n && place >= k;
    const unsigned rank = is_below ? RankOf(cells[k], place) : 0;
    if (warp < warps && rank == WarpMax(rank) && (is_below || lane == 0)) {
      shared.ranks[k % 2][warp] = rank;
#pragma unroll
      for (int j = k; j < kPanel; ++j) shared.candidates[k % 2][warp].cells[j] = cells[j];
    }
    __syncthreads();
    if (warp >= warps) continue;
    const unsigned offered = lane < warps ? shared.ranks[k % 2][lane] : 0;
    const unsigned best = WarpMax(offered);
    const PanelRow<T>& pivot =
        shared.candidates[k % 2][__ffs(__ballot_sync(~0U, offered == best)) - 1];
    if (rank == best) {
      place = k;
    } else if (is_below) {
      if (place == k) place = PlaceOf(best);
      cells[k] /= pivot.cells[k];
#pragma unroll
      for (int j = k + 1; j < kPanel; ++j) cells[j] = fma(-cells[k], pivot.cells[j], cells[j]);
    }
  }
  if (row < n) {
#pragma unroll
    for (int k = 0; k < kPanel; k += 2) {
      if (k < width) lu.at(corner + place, (corner + k) / 2) = {cells[k], cells[k + 1]};
    }
    shared.order[corner + place] = source;
    if (place < width) shared.sources[place] = row;
    if (row < corner + width) shared.targets[threadIdx.x] = corner + place;
  }
  __syncthreads();
}

// Makes the panel's exchanges in the other columns.
template <typename T>
__device__ void ExchangeRows(Paired<T> lu, int n, int corner) {
  const SharedMemory<T>& shared = Shared<T>();
  const int width = min(kPanel, n - corner);
  const int col = threadIdx.x;
  if (col < n && (col < corner || col >= corner + width)) {
    T rising[kPanel] = {};
    T sinking[kPanel] = {};
#pragma unroll
    for (int k = 0; k < kPanel; ++k) {
      if (k >= width || shared.sources[k] == corner + k) continue;
      rising[k] = lu.cell(shared.sources[k], col);
      sinking[k] = lu.cell(corner + k, col);
    }
#pragma unroll
    for (int k = 0; k < kPanel; ++k) {
      if (k >= width || shared.sources[k] == corner + k) continue;
      lu.cell(corner + k, col) = rising[k];
      lu.cell(shared.targets[k], col) = sinking[k];
    }
  }
  __syncthreads();
}

enum class Factor : uint8_t { kLower, kUpper };

template <Factor kFactor, typename T>
__device__ void SolveWithTriangle(Pair<T> (&solved)[kPanel]) {
  const SharedMemory<T>& shared = Shared<T>();
#pragma unroll
  for (int step = 0; step < kPanel; ++step) {
    const int k = kFactor == Factor::kLower ? step : kPanel - 1 - step;
    const T* const row = shared.triangle[k].cells;
#pragma unroll
    for (int earlier = 0; earlier < step; ++earlier) {
      const int j = kFactor == Factor::kLower ? earlier : kPanel - 1 - earlier;
      solved[k].Subtract(row[j], solved[j]);
    }
    if (kFactor == Factor::kLower) continue;
    solved[k] = {Quotient(solved[k].first, row[k], shared.reciprocals[k]),
                 Quotient(solved[k].second, row[k], shared.reciprocals[k])};
  }
}

// Copies `count` rows of the panel at `corner`, from `first`, with zeros past its width.
template <typename T>
__device__ void Stage(PanelRow<T>* to, Paired<T> lu, int first, int count, int corner, int width) {
#pragma unroll 4
  for (int i = threadIdx.x; i < count * (kPanel / 2); i += blockDim.x) {
    const int row = i / (kPanel / 2);
    const int k = i % (kPanel / 2) * 2;
    Pair<T> pair = k < width ? lu.at(first + row, (corner + k) / 2) : Pair<T>{};
    if (k + 1 >= width) pair.second = 0;
    *reinterpret_cast<Pair<T>*>(to[row].cells + k) = pair;
  }
}

// One step of a substitution, for `pairs` pairs of columns of `sides`. Solves for the panel's rows
// with its triangle, and takes them out of the rows that are still to come. Several groups of
// threads share those rows, and each solves for itself rather than wait for another.
template <Factor kFactor, typename T>
__device__ __forceinline__ void ApplyPanel(Paired<T> lu, int n, int corner, Paired<T> sides,
                                           int pairs) {
  SharedMemory<T>& shared = Shared<T>();
  const int width = min(kPanel, n - corner);
  const int begin = kFactor == Factor::kLower ? corner + width : 0;
  const int end = kFactor == Factor::kLower ? n : corner;
  for (int i = threadIdx.x; i < kPanel * kPanel; i += blockDim.x) {
    const int row = i / kPanel;
    const int k = i % kPanel;
    const T cell = max(row, k) < width ? lu.cell(corner + row, corner + k) : row == k ? 1 : 0;
    shared.triangle[row].cells[k] = cell;
    if (kFactor == Factor::kUpper && row == k) shared.reciprocals[k] = 1 / cell;
  }
  for (int done = 0; done < pairs; done += blockDim.x) {
    const int span = min(pairs - done, blockDim.x);
    const int groups = min(blockDim.x / span, (end - begin) / kRowsInFlight + 1);
    const int group = threadIdx.x / span;
    const int pair = done + threadIdx.x % span;
    Pair<T> solved[kPanel];
#pragma unroll
    for (int k = 0; k < kPanel; ++k) {
      solved[k] = group < groups && k < width ? sides.at(corner + k, pair) : Pair<T>{};
    }
    for (int first = begin; first == begin || first < end; first += kStripRows) {
      const int count = min(kStripRows, end - first);
      Stage(shared.strip, lu, first, count, corner, width);
      __syncthreads();
      if (group < groups && first == begin) {
        SolveWithTriangle<kFactor>(solved);
#pragma unroll
        for (int k = 0; k < kPanel; ++k) {
          if (group == 0 && k < width) sides.at(corner + k, pair) = solved[k];
        }
      }
      for (int row = group; group < groups && row < count; row += kRowsInFlight * groups) {
        Pair<T> cells[kRowsInFlight];
#pragma unroll
        for (int i = 0; i < kRowsInFlight; ++i) {
          cells[i] =
              row + i * groups < count ? sides.at(first + row + i * groups, pair) : Pair<T>{};
        }
#pragma unroll
        for (int k = 0; k < kPanel; ++k) {
#pragma unroll
          for (int i = 0; i < kRowsInFlight; ++i) {
            cells[i].Subtract(shared.strip[min(row + i * groups, count - 1)].cells[k], solved[k]);
          }
        }
#pragma unroll
        for (int i = 0; i < kRowsInFlight; ++i) {
          if (row + i * groups < count) sides.at(first + row + i * groups, pair) = cells[i];
        }
      }
      __syncthreads();
    }
  }
}

template <Factor kFactor, typename T>
__device__ void Substitute(Paired<T> lu, int n, Paired<T> sides) {
  const int last = (n - 1) / kPanel * kPanel;
  for (int done = 0; done <= last; done += kPanel) {
    ApplyPanel<kFactor>(lu, n, kFactor == Factor::kLower ? done : last - done, sides, sides.stride);
  }
}

template <typename T>
__device__ void FactorAll(Paired<T> lu, int n) {
  for (int corner = 0; corner < n; corner += kPanel) {
    FactorPanel(lu, n, corner);
    ExchangeRows(lu, n, corner);
    const int done = (corner + kPanel) / 2;
    if (done >= lu.stride) break;
    ApplyPanel<Factor::kLower>(lu, n, corner, {lu.pairs + done, lu.stride}, lu.stride - done);
  }
}

template <LuStep kStep, typename T>
__device__ void TakeAll(const LuSystem<T>& system, int count, int team_size = kWarpLanes) {
  const Team team = {static_cast<int>(threadIdx.x % team_size), team_size};
  for (int i = threadIdx.x / team_size; i < count; i += blockDim.x / team_size) {
    system.Take(kStep, i, team);
  }
}

template <typename T>
__global__ void __launch_bounds__(kBlockLuThreads)
    SolveInBlocks(const __grid_constant__ Table<BlockSolve<T>> solves, int n, int sides,
                  Pair<T>* workspace, BlockVerdict* verdicts) {
  using enum LuStep;
  SharedMemory<T>& shared = Shared<T>();
  const BlockSolve<T>& solve = solves.items[blockIdx.x];
  int64_t* const verdict = verdicts[blockIdx.x];
  const Layout<T> layout(n, sides);
  workspace += int64_t{blockIdx.x} * layout.size;
  const Paired<T> lu = {workspace, layout.lu_stride};
  const Paired<T> probe = {workspace + layout.probe, 1};
  const Paired<T> work = {workspace + layout.work, layout.work_stride};
  const LuSystem<T> system = {.n = n,
                              .sides = sides,
                              .a = solve.a,
                              .b = solve.b,
                              .x = solve.x,
                              .lu = lu.strided(),
                              .probe = probe.strided().col(0),
                              .work = work.strided(),
                              .order = shared.order,
                              .integers = reinterpret_cast<int*>(workspace + layout.integers),
                              .probe_size = &shared.probe_size,
                              .non_finite = verdict,
                              .finding = verdict + 1};
  const int side_team = sides < kSidesForThreads ? kWarpLanes : 1;
  shared.order[threadIdx.x] = threadIdx.x;
  if (threadIdx.x < std::extent_v<BlockVerdict>) verdict[threadIdx.x] = 0;
  __syncthreads();
  TakeAll<kMeasureRow>(system, n);
  TakeAll<kMeasureCol>(system, n, 1);
  __syncthreads();
  TakeAll<kTestBalance>(system, 1);
  __syncthreads();
  TakeAll<kRemeasureRow>(system, n);
  TakeAll<kRemeasureCol>(system, n, 1);
  __syncthreads();
  TakeAll<kChooseScales>(system, 1);
  __syncthreads();
  TakeAll<kScaleLine>(system, n);
  __syncthreads();
  FactorAll(lu, n);
  TakeAll<kCheckPivot>(system, n);
  Substitute<Factor::kUpper>(lu, n, probe);
  TakeAll<kMeasureProbe>(system, 1);
  __syncthreads();
  TakeAll<kLoadTrials>(system, n);
  TakeAll<kLoadSide>(system, sides, side_team);
  __syncthreads();
  Substitute<Factor::kLower>(lu, n, work);
  Substitute<Factor::kUpper>(lu, n, work);
  TakeAll<kJudgeTrials>(system, n, 1);
  TakeAll<kStoreSide>(system, sides, side_team);
}

}  // namespace

template <typename T>
size_t BlockLuBytes(int n, int sides) {
  return Layout<T>(n, sides).size * sizeof(Pair<T>);
}

template <typename T>
cudaError_t CudaBlockLu(cudaStream_t stream, const BlockSolve<T>* solves, size_t count, int n,
                        int sides, void* workspace, BlockVerdict* verdicts) {
  static_assert(kMostBlockSolves <= Table<BlockSolve<T>>::kSize);
  const int threads = std::min(kMostWarps, std::max(n, sides / kWarpLanes)) * kWarpLanes;
  return ForEachTable(solves, count, [&](const Table<BlockSolve<T>>& table, unsigned size) {
    return Launch(stream, SolveInBlocks<T>, size, threads, table, n, sides,
                  static_cast<Pair<T>*>(workspace), verdicts);
  });
}

template size_t BlockLuBytes<float>(int, int);
template size_t BlockLuBytes<double>(int, int);
template cudaError_t CudaBlockLu(cudaStream_t, const BlockSolve<float>*, size_t, int, int, void*,
                                 BlockVerdict*);
template cudaError_t CudaBlockLu(cudaStream_t, const BlockSolve<double>*, size_t, int, int, void*,
                                 BlockVerdict*);

}  // namespace weir
