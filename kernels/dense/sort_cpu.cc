#include "kernels/dense/sort_cpu.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "async/parallel.h"
#include "base/shape.h"
#include "kernels/ordered_bits.h"
#include "kernels/widest_vectors.h"

namespace weir {
namespace {

// Gives each thread its lines, one by one, and `room` words of the workspace.
template <typename Word, typename Body>
void ForEachLine(const Lines& lines, int64_t room, void* workspace, const Body& body) {
  constexpr int64_t kGrainCells = 1 << 12;
  ParallelFor(lines.count, CeilDiv(kGrainCells, lines.length), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line)
      body(line, static_cast<Word*>(workspace) + begin * room);
  });
}

template <typename Word>
void SortWords(Word* words, int64_t count) {
  using Known = std::conditional_t<sizeof(Word) == 16, hwy::uint128_t, Word>;
  hwy::VQSort(reinterpret_cast<Known*>(words), count, hwy::SortAscending());
}

template <typename Cell, typename Word, typename Function>
void ReadLine(const Lines& lines, int64_t line, const Cell* cells, Word* words, Function word_of) {
  OnWidestVectors([=, first = cells + lines.OffsetOf(line, 0), step = lines.OffsetOf(0, 1)] {
    for (int64_t i = 0; i < lines.length; ++i) words[i] = word_of(first[i * step]);
  });
}

template <typename Cell, typename Word, typename Function>
void WriteLine(const Lines& lines, int64_t line, const Word* words, Cell* cells, Function cell_of) {
  OnWidestVectors([=, first = cells + lines.OffsetOf(line, 0), step = lines.OffsetOf(0, 1)] {
    for (int64_t i = 0; i < lines.length; ++i) first[i * step] = cell_of(words[i]);
  });
}

// Sorts the keys alone, and turns them back into cells. Only the zeros and the NaNs share keys, and
// those are then copied in their order.
template <typename Bits>
void SortKeys(const SortJob<Bits>& job, void* workspace) {
  using Word = std::conditional_t<sizeof(Bits) == 1, uint16_t, Bits>;
  const Lines lines = job.input.lines;
  const Ranking<Bits> ranking = job.input.ranking;
  ForEachLine<Word>(lines, lines.length, workspace, [&](int64_t line, Word* keys) {
    ReadLine(lines, line, job.input.cells, keys, [=](Bits cell) { return ranking.KeyOf(cell); });
    SortWords(keys, lines.length);
    WriteLine(lines, line, keys, job.values, [=](Word word) -> Bits {
      const Bits key = word ^ ranking.flip;
      return ranking.infinity != 0 && key < ranking.sign ? ~key : key ^ ranking.sign;
    });
    if (ranking.infinity == 0) return;
    for (const Bits shared : {ranking.KeyOf(0), ranking.KeyOf(ranking.infinity + 1)}) {
      auto [next, end] = std::equal_range(keys, keys + lines.length, shared);
      for (int64_t i = 0; next < end; ++i) {
        if (job.input.KeyAt(line, i) == shared) job.Emit(line, next++ - keys, i);
      }
    }
  });
}

// A word has a key above a position, so no two are equal, and any sort of them is stable. They
// gather until their room is full, and then all but the best are dropped.
template <typename Word, typename Bits>
void SortWithPositions(const SortJob<Bits>& shared, int64_t room, void* workspace) {
  constexpr int kShift = 8 * (sizeof(Word) - sizeof(Bits));
  ForEachLine<Word>(shared.input.lines, room, workspace, [&](int64_t line, Word* words) {
    const SortJob<Bits> job = shared;  // So that its fields can stay in registers.
    int64_t size = 0;
    Word bar = ~Word{0};
    for (int64_t i = 0; i < job.input.lines.length; ++i) {
      const Word word = Word{job.input.KeyAt(line, i)} << kShift | i;
      if (word > bar) continue;
      if (size == room) {
        size = job.kept;
        std::nth_element(words, words + size - 1, words + room);
        bar = words[size - 1];
      }
      words[size++] = word;
    }
    std::nth_element(words, words + job.kept, words + size);
    SortWords(words, job.kept);
    for (int64_t rank = 0; rank < job.kept; ++rank)
      job.Emit(line, rank, static_cast<int64_t>(words[rank] & ((Word{1} << kShift) - 1)));
  });
}

}  // namespace

template <typename Bits>
void SortOnCpu(const SortJob<Bits>& job, int64_t room, void* workspace) {
  const int64_t length = job.input.lines.length;
  if (job.positions == nullptr && job.kept == length) return SortKeys(job, workspace);
  if constexpr (sizeof(Bits) < sizeof(uint32_t)) {
    if (length <= int64_t{1} << 8 * (sizeof(uint32_t) - sizeof(Bits)))
      return SortWithPositions<uint32_t>(job, room, workspace);
  }
  using Word = std::conditional_t<sizeof(Bits) < sizeof(uint64_t), uint64_t, __uint128_t>;
  SortWithPositions<Word>(job, room, workspace);
}

template <typename T>
void SelectOnCpu(const Lines& lines, const Lines& kept, const T* from, T* to, void* workspace) {
  using Key = SignedLike<T>;
  constexpr Key kLargest = std::numeric_limits<Key>::max();  // As a cell, it is a NaN.
  ForEachLine<Key>(lines, lines.length, workspace, [&](int64_t line, Key* keys) {
    ReadLine(lines, line, from, keys, [=](T cell) {
      return std::isnan(cell) ? kLargest : InOrder<T>(std::bit_cast<Key>(cell));
    });
    if (kept.length < lines.length)
      hwy::VQSelect(keys, lines.length, kept.length, hwy::SortDescending());
    WriteLine(kept, line, keys, to, [=](Key key) { return std::bit_cast<T>(InOrder<T>(key)); });
  });
}

template void SortOnCpu(const SortJob<uint8_t>&, int64_t, void*);
template void SortOnCpu(const SortJob<uint16_t>&, int64_t, void*);
template void SortOnCpu(const SortJob<uint32_t>&, int64_t, void*);
template void SortOnCpu(const SortJob<uint64_t>&, int64_t, void*);
template void SelectOnCpu(const Lines&, const Lines&, const float*, float*, void*);
template void SelectOnCpu(const Lines&, const Lines&, const double*, double*, void*);

}  // namespace weir
