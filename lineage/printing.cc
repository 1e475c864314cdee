// Lineage and cache entries as text. Names are users' text, and stay on one line.

#include <algorithm>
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

std::string Line(const Node& node, const absl::flat_hash_map<Key, size_t>& numbers) {
  std::vector<std::string> inputs;
  for (const NodePtr& input : node.inputs()) {
    inputs.push_back(
        StrCat("%", numbers.at(input->built_key()), node.def().InputSuffix(node, inputs.size())));
  }
  return StrCat("%", numbers.size(), " = ", absl::Utf8SafeCEscape(node.name()), "(",
                absl::StrJoin(inputs, ", "), ")", node.def().Describe(node),
                node.results().empty() ? ": " + ToString(node.shape()) : "", "\n");
}

}  // namespace

std::string DescribeCall(std::string_view name, const Nodes& inputs) {
  constexpr size_t kMostShown = 8;
  std::string text = StrCat(name, "(");
  for (size_t i = 0; i < std::min(inputs.size(), kMostShown); ++i)
    absl::StrAppend(&text, i > 0 ? ", " : "", ToString(inputs[i]->shape()));
  return StrCat(text, inputs.size() > kMostShown ? ", ...)" : ")");
}

std::string Lineage(const Matrix& matrix) {
  if (!matrix.status().ok())
    return StrCat("error: ", absl::Utf8SafeCEscape(matrix.status().message()), "\n");
  std::string text;
  absl::flat_hash_map<Key, size_t> numbers;
  std::vector<std::pair<const Node*, size_t>> stack = {{WrittenNodeOf(matrix).get(), 0}};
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
