#include "runtime/batching/row_spaces.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ops/moves.h"

namespace weir {
namespace {

bool IsBroadcasting(Op op) { return op == Op::kCell || op == Op::kCast || op == Op::kUserCell; }

// Until Finish(), a space is named by any of its vertices.
class SpaceFinder {
 public:
  SpaceFinder(const Formula& formula, const StackRules& rules)
      : formula_(formula),
        rules_(rules),
        places_(formula.vertices.size()),
        parents_(places_.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (int v = 0; v < std::ssize(places_); ++v) {
      if (!rules[v].has_value() || !rules[v]->offsets.has_value()) continue;
      const int offsets = formula.vertices[v].inputs[*rules[v]->offsets];
      if (formula.vertices[offsets].source == Source::kArgument) places_[offsets].segments_of = v;
    }
  }

  bool Visit(int v, bool is_promoted) {
    const Formula::Vertex& vertex = formula_.vertices[v];
    const auto is_stacked = [this](int input) { return places_[input].is_stacked(); };
    if (vertex.source == Source::kArgument || is_promoted) {
      places_[v].space = v;
      return !IsOffsets(v) || vertex.shape.cols == 1;
    }
    if (std::ranges::none_of(vertex.inputs, is_stacked)) return true;
    places_[v].space = v;
    if (vertex.op.op == Op::kTranspose || vertex.op.op == Op::kOutput) {
      const int input = vertex.inputs[0];
      places_[v].is_turned = vertex.op.op == Op::kTranspose && !places_[input].is_turned;
      return Follow(v, input);
    }
    return IsBroadcasting(vertex.op.op) ? VisitBroadcasting(v) : VisitByRule(v);
  }

  std::optional<RowSpaces> Finish() && {
    absl::flat_hash_map<int, int> numbers;
    for (const int v : formula_.arguments) numbers.try_emplace(Root(v), numbers.size());
    RowSpaces spaces = {places_, RowCounts(numbers.size())};
    for (int v = 0; v < std::ssize(places_); ++v) {
      RowPlace& place = spaces.places[v];
      if (!place.is_stacked()) continue;
      const auto number = numbers.find(Root(v));
      if (number == numbers.end() || RowsOf(v) < 1 || ShapeOf(v).cols < 1) return std::nullopt;
      place.space = number->second;
      spaces.rows[place.space] = std::max(spaces.rows[place.space], RowsOf(v));
    }
    // One row that is broadcast over two others' joins their spaces, whatever their lengths.
    for (int v = 0; v < std::ssize(places_); ++v) {
      const RowPlace& place = spaces.places[v];
      if (place.is_stacked() && RowsOf(v) > 1 && RowsOf(v) != spaces.rows[place.space])
        return std::nullopt;
    }
    // Neither offsets nor the rows that they cut can be repeated.
    for (const auto& [offsets, cut] : cuts_) {
      RowPlace& place = spaces.places[offsets];
      place.segments_of = spaces.places[cut].space;
      if (RowsOf(offsets) != spaces.rows[place.space] ||
          RowsOf(cut) != spaces.rows[place.segments_of])
        return std::nullopt;
    }
    const auto can_be_split = [&](int root) {
      return places_[root].is_stacked() && !IsOffsets(root) &&
             (!places_[root].is_turned || IsVector(ShapeOf(root)));
    };
    if (!std::ranges::all_of(formula_.roots, can_be_split)) return std::nullopt;
    return spaces;
  }

 private:
  bool IsOffsets(int v) const { return places_[v].segments_of != RowPlace::kNone; }
  Shape ShapeOf(int v) const { return UprightShape(formula_.vertices[v], places_[v]); }
  int64_t RowsOf(int v) const { return ShapeOf(v).rows - (IsOffsets(v) ? 1 : 0); }

  int Root(int v) {
    while (parents_[v] != v) v = parents_[v] = parents_[parents_[v]];
    return v;
  }
  void Join(int a, int b) { parents_[Root(a)] = Root(b); }
  bool Follow(int v, int input) {
    Join(v, input);
    return !IsOffsets(input);
  }

  // An input of one cell can be taken either way round.
  bool VisitBroadcasting(int v) {
    const Formula::Vertex& vertex = formula_.vertices[v];
    std::optional<bool> is_turned;
    for (const int input : vertex.inputs) {
      if (!places_[input].is_stacked()) continue;
      if (!Follow(v, input)) return false;
      if (ShapeOf(input).cells() == 1) continue;
      if (is_turned == !places_[input].is_turned) return false;
      is_turned = places_[input].is_turned;
    }
    places_[v].is_turned = is_turned.value_or(vertex.shape.rows > 1);
    // A user's operator can tell rows from columns.
    if (places_[v].is_turned && vertex.op.op == Op::kUserCell) return false;
    return std::ranges::all_of(vertex.inputs, [&](int input) {
      return places_[input].is_stacked() ||
             UprightShape(formula_.vertices[input], places_[v]).rows == 1;
    });
  }

  bool VisitByRule(int v) {
    const std::optional<StackRule>& rule = rules_[v];
    if (!rule.has_value()) return false;
    const auto& inputs = formula_.vertices[v].inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int input = inputs[i];
      if (i == rule->offsets) {
        if (!IsOffsets(input)) return false;
        // All that one vector of offsets cuts is in one space.
        Join(inputs[0], formula_.vertices[places_[input].segments_of].inputs[0]);
        cuts_.emplace_back(input, inputs[0]);
        if (rule->gives_segments) Join(v, input);
      } else if (places_[input].is_stacked() != rule->rows.Cuts(i) || IsOffsets(input) ||
                 (places_[input].is_turned && ShapeOf(input).cells() > 1)) {
        return false;
      } else if (rule->rows.Cuts(i)) {
        Join(rule->gives_segments ? inputs[0] : v, input);
      }
    }
    return true;
  }

  const Formula& formula_;
  const StackRules& rules_;
  std::vector<RowPlace> places_;  // Here `segments_of` is some vertex that takes the offsets.
  std::vector<int> parents_;
  std::vector<std::pair<int, int>> cuts_;  // Offsets, and a vertex that they cut.
};

}  // namespace

Shape UprightShape(const Formula::Vertex& vertex, const RowPlace& place) {
  Shape shape = vertex.results.empty() ? vertex.shape : vertex.results[0];
  if (place.is_turned) std::swap(shape.rows, shape.cols);
  return shape;
}

std::optional<RowSpaces> RowSpaces::Of(const Formula& formula, const StackRules& rules,
                                       uint64_t promoted) {
  SpaceFinder finder(formula, rules);
  for (int v = 0; v < std::ssize(formula.vertices); ++v) {
    const Formula::Vertex& vertex = formula.vertices[v];
    const bool is_promoted = vertex.source == Source::kConstant && vertex.operand < 64 &&
                             (promoted >> vertex.operand & 1) != 0;
    if (!finder.Visit(v, is_promoted)) return std::nullopt;
  }
  return std::move(finder).Finish();
}

}  // namespace weir
