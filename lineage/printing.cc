// Lineage and cache entries as text. Names are users' text, and stay on one line.

#include <array>
#include <ostream>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/shape.h"
#include "lineage/node.h"
#include "weir/cache.h"

namespace weir {
namespace {

using absl::StrCat;

std::string AxisText(Axis axis) {
  return axis == Axis::kAll ? "" : axis == Axis::kEachRow ? " each row" : " each column";
}

std::string Attributes(const Node& node) {
  const auto& [first, second, third] = node.op().ints;
  switch (node.op().op) {
    case Op::kInput:
      return node.is_unique() ? "" : " keyed by content";
    case Op::kCall:
    case Op::kOutput:
      return StrCat(" result ", first);
    case Op::kFill:
      return node.shape().dtype == DType::kInt64
                 ? StrCat(" with ", first)
                 : absl::StrFormat(" with %.17g", FillValue<double>(first));
    case Op::kIndex:
      return StrCat(" from ", first, " by ", second);
    case Op::kSlice:
    case Op::kSparseSlice:
    case Op::kReplaceSlice:
      return StrCat(" at row ", first, ", column ", second);
    case Op::kMatMul:
      return third != 0 ? " in TF32" : "";
    case Op::kSolveTriangular:
      return StrCat(first != 0 ? " upper" : " lower", second != 0 ? ", transposed" : "",
                    third != 0 ? ", unit diagonal" : "");
    case Op::kSort:
      return StrCat(AxisText(node.op().axis()), first != 0 ? " descending" : "");
    case Op::kReduce:
    case Op::kTopK:
    case Op::kCumSum:
    case Op::kCumProduct:
    case Op::kCumMin:
    case Op::kCumMax:
      return AxisText(node.op().axis());
    case Op::kRandomUniform:
    case Op::kRandomNormal:
      return StrCat(" seed ", static_cast<uint64_t>(first));
    default:
      return "";
  }
}

std::string Line(const Node& node, const absl::flat_hash_map<Key, size_t>& numbers) {
  std::vector<std::string> inputs;
  for (const NodePtr& input : node.inputs()) {
    const bool is_transposed = node.op().op == Op::kMatMul && node.op().ints[inputs.size()] != 0;
    inputs.push_back(StrCat("%", numbers.at(input->built_key()), is_transposed ? "'" : ""));
  }
  return StrCat("%", numbers.size(), " = ", absl::Utf8SafeCEscape(node.name()), "(",
                absl::StrJoin(inputs, ", "), ")", Attributes(node),
                node.results().empty() ? ": " + ToString(node.shape()) : "", "\n");
}

}  // namespace

std::string Lineage(const Matrix& matrix) {
  if (!matrix.status().ok())
    return StrCat("error: ", absl::Utf8SafeCEscape(matrix.status().message()), "\n");
  std::string text;
  absl::flat_hash_map<Key, size_t> numbers;
  std::vector<std::pair<const Node*, size_t>> stack = {{NodeOf(matrix).get(), 0}};
  while (!stack.empty()) {
    auto& [node, visited] = stack.back();
    if (numbers.contains(node->built_key())) {
      stack.pop_back();
    } else if (visited < node->inputs().size()) {
      stack.emplace_back(node->inputs()[visited++].get(), 0);
    } else {
      text += Line(*node, numbers);
      numbers.emplace(node->built_key(), numbers.size());
    }
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const CacheEntry& entry) {
  constexpr std::array kTiers = {"in flight", "on the device", "on the host", "on disk"};
  return out << absl::StreamFormat("%s, %s, %d bytes %s, %d hits, %.3g s to compute%s",
                                   absl::Utf8SafeCEscape(entry.name), ToString(entry.shape),
                                   entry.bytes, kTiers[static_cast<int>(entry.tier)], entry.hits,
                                   entry.seconds, entry.in_use ? ", in use" : "");
}

}  // namespace weir
