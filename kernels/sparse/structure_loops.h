// The loop bodies of the operators that make new patterns. Each first counts the entries of some
// units of work. `starts` are the sums of the counts before each unit.

#ifndef WEIR_KERNELS_SPARSE_STRUCTURE_LOOPS_H_
#define WEIR_KERNELS_SPARSE_STRUCTURE_LOOPS_H_

#include <cstdint>

#include "base/csr.h"
#include "kernels/loop_body.h"
#include "kernels/sparse/walks.h"

namespace weir {

// Float or double cells. Either passes through a double unchanged.
struct Cells {
  void* data;
  bool is_float;

  WEIR_INLINE double Get(int64_t i) const {
    return is_float ? static_cast<float*>(data)[i] : static_cast<double*>(data)[i];
  }
  WEIR_INLINE void Set(int64_t i, double value) const {
    if (is_float) {
      static_cast<float*>(data)[i] = static_cast<float>(value);
    } else {
      static_cast<double*>(data)[i] = value;
    }
  }
};

struct Sparse : Csr {
  bool is_float;

  WEIR_INLINE double Get(int64_t entry) const { return Cells{values, is_float}.Get(entry); }
  WEIR_INLINE void Put(int64_t entry, int64_t col, double value) const {
    SetColumn(entry, col);
    Cells{values, is_float}.Set(entry, value);
  }

  // Copies entries of a matrix of the same type, and adds `shift` to their columns.
  void PutRun(int64_t entry, const Csr from, int64_t source, int64_t count, int64_t shift) const {
    const Csr to = *this;
    for (int64_t i = 0; i < count; ++i) to.SetColumn(entry + i, from.Column(source + i) + shift);
    const int64_t bytes = is_float ? sizeof(float) : sizeof(double);
    memcpy(values + entry * bytes, from.values + source * bytes, count * bytes);
  }
};

// An operator with units of work has Count(unit), and StartOfRow(row, starts), which is asked for
// the row past the last as well. Emit(piece, starts, out) writes some entries. For the CPU it may
// also have CountRun() and EmitRun(), which take a range of those.
template <typename Units>
struct CountUnits {
  Units units;
  int64_t* counts;

  WEIR_INLINE void operator()(int64_t, int64_t unit) const { counts[unit] = units.Count(unit); }

  void Run(int64_t, int64_t begin, int64_t end) const
    requires requires { &Units::CountRun; }
  {
    units.CountRun(begin, end, counts);
  }
};

// Once. Clears a verdict, but for its last word.
struct ReportTotal {
  const int64_t* counted;
  int64_t uncounted;
  int64_t* verdict;
  int64_t words;

  WEIR_INLINE void operator()(int64_t, int64_t) const {
    for (int64_t i = 0; i < words; ++i) verdict[i] = i + 1 < words ? 0 : *counted + uncounted;
  }
};

// Over 1 x (pieces + rows + 1).
template <typename Units>
struct EmitUnits {
  Units units;
  const int64_t* starts;
  Sparse out;
  int64_t pieces;

  WEIR_INLINE void operator()(int64_t, int64_t i) const {
    if (i < pieces) return units.Emit(i, starts, out);
    out.SetOffset(i - pieces, units.StartOfRow(i - pieces, starts));
  }

  void Run(int64_t, int64_t begin, int64_t end) const
    requires requires { &Units::EmitRun; }
  {
    if (begin < pieces) units.EmitRun(begin, scalar::Minimum(end, pieces), starts, out);
    for (int64_t i = scalar::Maximum(begin, pieces); i < end; ++i) (*this)(0, i);
  }
};

// Slices, gathers and binds. A unit is a row of the result: a run of a's entries, and then one of
// b's. A piece is an entry of the result.
struct RowRuns {
  enum class Kind : uint8_t { kSlice, kStacked, kBeside };
  struct Run {
    int64_t begin, end, shift;
  };

  Kind kind;
  Sparse a, b;
  const int64_t* indices;    // The rows of a slice, if they are not those from `top` on.
  int64_t top, left, right;  // For a bind, `right` is a's columns.
  bool has_all_cols;

  WEIR_INLINE Run FromA(int64_t row) const {
    if (kind == Kind::kStacked && row >= a.rows) return {};
    const int64_t own = indices != nullptr ? indices[row] : top + row;
    if (has_all_cols) return {a.Offset(own), a.Offset(own + 1), 0};
    return {a.Find(own, left), a.Find(own, right), -left};
  }
  WEIR_INLINE Run FromB(int64_t row) const {
    const int64_t own = kind == Kind::kStacked ? row - a.rows : row;
    if (kind == Kind::kSlice || own < 0) return {};
    return {b.Offset(own), b.Offset(own + 1), kind == Kind::kBeside ? right : 0};
  }

  WEIR_INLINE int64_t Count(int64_t row) const {
    const Run first = FromA(row);
    const Run second = FromB(row);
    return first.end - first.begin + second.end - second.begin;
  }
  static WEIR_INLINE int64_t StartOfRow(int64_t row, const int64_t* starts) { return starts[row]; }
  static WEIR_INLINE int64_t RowOf(int64_t entry, const int64_t* starts, const Sparse& out) {
    return FirstWhere(0, out.rows, [&](int64_t row) { return starts[row + 1] > entry; });
  }
  WEIR_INLINE void Emit(int64_t entry, const int64_t* starts, const Sparse& out) const {
    const int64_t row = RowOf(entry, starts, out);
    Run run = FromA(row);
    int64_t source = run.begin + entry - starts[row];
    const bool is_in_a = source < run.end;
    if (!is_in_a) {
      const int64_t past = source - run.end;
      run = FromB(row);
      source = run.begin + past;
    }
    const Sparse& from = is_in_a ? a : b;
    out.Put(entry, from.Column(source) + run.shift, from.Get(source));
  }

  void EmitRun(int64_t begin, int64_t end, const int64_t* starts, const Sparse& out) const {
    for (int64_t row = RowOf(begin, starts, out); starts[row] < end; ++row) {
      int64_t entry = starts[row];
      const auto put = [&](const Sparse& from, const Run& run) {
        const int64_t first = scalar::Maximum(entry, begin);
        const int64_t last = scalar::Minimum(entry + run.end - run.begin, end);
        if (first < last)
          out.PutRun(first, from, run.begin + first - entry, last - first, run.shift);
        entry += run.end - run.begin;
      };
      if (starts[row + 1] > entry) put(a, FromA(row));
      if (starts[row + 1] > entry) put(b, FromB(row));
    }
  }
};

// Keeps what is not 0 among a dense matrix's cells or a sparse one's entries. Units and pieces are
// both kChunk of those.
struct NonZeroCells {
  static constexpr int64_t kChunk = 32;

  Cells cells;
  int64_t count, cols;
  Csr pattern;  // With null offsets if it is dense.

  WEIR_INLINE int64_t Between(int64_t begin, int64_t end) const {
    int64_t kept = 0;
    for (int64_t i = begin; i < end; ++i) kept += cells.Get(i) != 0 ? 1 : 0;
    return kept;
  }
  WEIR_INLINE int64_t EndOf(int64_t unit) const {
    return scalar::Minimum((unit + 1) * kChunk, count);
  }

  WEIR_INLINE int64_t Count(int64_t unit) const { return Between(unit * kChunk, EndOf(unit)); }
  WEIR_INLINE int64_t StartOfRow(int64_t row, const int64_t* starts) const {
    const int64_t first = pattern.offsets != nullptr ? pattern.Offset(row) : row * cols;
    return starts[first / kChunk] + Between(first / kChunk * kChunk, first);
  }
  WEIR_INLINE void Emit(int64_t unit, const int64_t* starts, const Sparse& out) const {
    for (int64_t i = unit * kChunk, entry = starts[unit]; entry < starts[unit + 1]; ++i) {
      if (cells.Get(i) != 0)
        out.Put(entry++, pattern.offsets != nullptr ? pattern.Column(i) : i % cols, cells.Get(i));
    }
  }
};

// A unit is one of b's entries, and counts if a lacks it. A piece is one of a's, or then one of
// b's.
struct PatternUnion {
  Sparse a, b;

  WEIR_INLINE int64_t Count(int64_t entry) const {
    const int64_t row = b.RowOf(entry);
    return a.IsAt(a.Find(row, b.Column(entry)), row, b.Column(entry)) ? 0 : 1;
  }
  WEIR_INLINE int64_t StartOfRow(int64_t row, const int64_t* starts) const {
    return a.Offset(row) + starts[b.Offset(row)];
  }
  WEIR_INLINE void Emit(int64_t piece, const int64_t* starts, const Sparse& out) const {
    const int64_t added = piece - a.entries();
    if (added < 0) {
      out.Put(piece + starts[b.Find(a.RowOf(piece), a.Column(piece))], a.Column(piece),
              a.Get(piece));
    } else if (starts[added + 1] > starts[added]) {
      out.Put(starts[added] + a.Find(b.RowOf(added), b.Column(added)), b.Column(added), 0);
    }
  }

  void CountRun(int64_t begin, int64_t end, int64_t* counts) const {
    ForMatches(b, a, begin, end,
               [=](int64_t entry, int64_t, bool is_there) { counts[entry] = is_there ? 0 : 1; });
  }
  void EmitRun(int64_t begin, int64_t end, const int64_t* starts, const Sparse& out) const {
    const int64_t own = a.entries();
    ForMatches(a, b, begin, scalar::Minimum(end, own),
               [=, *this](int64_t entry, int64_t place, bool) {
                 out.Put(entry + starts[place], a.Column(entry), a.Get(entry));
               });
    ForMatches(b, a, scalar::Maximum(begin, own) - own, end - own,
               [=, *this](int64_t entry, int64_t place, bool is_there) {
                 if (!is_there) out.Put(starts[entry] + place, b.Column(entry), 0);
               });
  }
};

// Over 1 x entries, into zeros.
struct ScatterEntries {
  Sparse from;
  Cells to;
  int64_t cols;

  WEIR_INLINE void operator()(int64_t, int64_t entry) const {
    to.Set(from.RowOf(entry) * cols + from.Column(entry), from.Get(entry));
  }

  void Run(int64_t, int64_t begin, int64_t end) const {
    ForRowParts(from, begin, end, [*this](int64_t row, int64_t entry, int64_t last) {
      for (; entry < last; ++entry) to.Set(row * cols + from.Column(entry), from.Get(entry));
    });
  }
};

// Over 1 x entries.
struct KeyByColumn {
  Csr from;
  int64_t* keys;
  int64_t* entries;

  WEIR_INLINE void operator()(int64_t, int64_t entry) const {
    keys[entry] = from.Column(entry);
    entries[entry] = entry;
  }
};

// Over 1 x (entries + the result's rows + 1), once those are sorted by key.
struct PlaceTransposed {
  Sparse from, out;
  const int64_t* keys;
  const int64_t* entries;
  int64_t count;

  WEIR_INLINE void operator()(int64_t, int64_t i) const {
    if (i < count) return out.Put(i, from.RowOf(entries[i]), from.Get(entries[i]));
    out.SetOffset(i - count, FirstWhere(0, count, [&](int64_t j) { return keys[j] >= i - count; }));
  }
};

// Over 1 x (entries + rows + 1), on arrays that may hold anything. Raises `faults[0]` past a bad
// offset, and `faults[1]` past a bad column.
struct FindFaults {
  Csr csr;
  int64_t count, cols;
  int64_t* faults;

  WEIR_INLINE void operator()(int64_t, int64_t i) const {
    if (i < count) {
      const int64_t col = csr.Column(i);
      const bool is_out_of_order =
          i > 0 && csr.Column(i - 1) >= col && csr.Offset(csr.RowOf(i)) != i;
      if (col < 0 || col >= cols || is_out_of_order) RaiseTo(faults + 1, i + 1);
      return;
    }
    const int64_t row = i - count;
    const int64_t offset = csr.Offset(row);
    if ((row == 0 ? offset != 0 : offset < csr.Offset(row - 1)) ||
        (row == csr.rows && offset != count))
      RaiseTo(faults, row + 1);
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_STRUCTURE_LOOPS_H_
