// Which of a formula's values go by a request's rows.
//
// Values whose rows correspond are in one *space*: a ranker has one, and an encoder has one for
// tokens and one for sentences. Stacking requests lengthens each space. A value with one row that
// is broadcast over a space, such as a request's threshold, is repeated for each of its rows.

#ifndef WEIR_RUNTIME_BATCHING_ROW_SPACES_H_
#define WEIR_RUNTIME_BATCHING_ROW_SPACES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "runtime/batching/formula.h"

namespace weir {

using RowCounts = absl::InlinedVector<int64_t, 2>;         // By space.
using StackRules = std::vector<std::optional<StackRule>>;  // By vertex.

struct RowPlace {
  static constexpr int kNone = -1;

  bool is_stacked() const { return space != kNone; }
  friend bool operator==(const RowPlace&, const RowPlace&) = default;

  int space = kNone;
  // Of offsets: the space that they cut. Their own is that of the segments, and they have one more
  // row than it.
  int segments_of = kNone;
  bool is_turned = false;  // Its columns go by the space, so its transpose is what is stacked.
};

struct RowSpaces {
  // Nothing if requests cannot be stacked. `promoted` has a bit for each constant that differs
  // between them, and so is to be a column. The spaces are numbered by the arguments alone.
  static std::optional<RowSpaces> Of(const Formula& formula, const StackRules& rules,
                                     uint64_t promoted = 0);

  std::vector<RowPlace> places;  // By vertex.
  RowCounts rows;                // The formula's own.
};

// A vertex's shape, or that of its first result, with the stacked side as its rows.
Shape UprightShape(const Formula::Vertex& vertex, const RowPlace& place);

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_ROW_SPACES_H_
