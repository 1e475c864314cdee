#include "planner/signature.h"

#include <bit>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "planner/cancellation.h"

namespace weir {
namespace {

// Most words are small, and hashing takes longer than packing them seven bits to a byte.
class Words {
 public:
  void Add(auto... words) { (AddOne(static_cast<uint64_t>(words)), ...); }
  void AddShape(const Shape& shape) { Add(shape.rows, shape.cols, shape.dtype, shape.entries + 1); }
  Key Digest() const { return Key::Digest(std::string_view(bytes_.data(), size_)); }

 private:
  static constexpr size_t kLongest = 10;

  void AddOne(uint64_t word) {
    if (size_ + kLongest > bytes_.size()) bytes_.resize(2 * bytes_.size());
    char* const first = bytes_.data();
    char* next = first + size_;
    for (; word >= 0x80; word >>= 7) *next++ = static_cast<char>(word | 0x80);
    *next++ = static_cast<char>(word);
    size_ = next - first;
  }

  absl::InlinedVector<char, 512> bytes_ = absl::InlinedVector<char, 512>(512);
  size_t size_ = 0;
};

uint64_t Bits(auto... flags) {
  uint64_t bits = 0;
  ((bits = bits << 1 | (flags ? 1 : 0)), ...);
  return bits;
}

}  // namespace

// A vertex's first word says how many follow, so no two graphs have the same words.
absl::StatusOr<Key> SignatureOf(const Graph& graph, const PlanOptions& options) {
  Words words;
  const auto add = [&](absl::Span<const uint64_t> some) {
    for (uint64_t word : some) words.Add(word);
  };
  words.Add(Bits(options.rewrites, options.fusion, options.batching, options.reuse,
                 options.keeps_roots, graph.checkpoints.empty()),
            options.budget, options.slab_bytes, options.most_merged_bytes,
            std::bit_cast<uint64_t>(options.effort_per_second), graph.roots.size());
  for (const absl::StatusOr<int>& root : graph.roots) words.Add(root.value_or(-1));
  CancellationPoll poll(options);
  for (const Vertex& vertex : graph.vertices) {
    if (poll.IsCancelled()) return poll.status();
    const Node& node = *vertex.node;
    const bool has_method = !vertex.claim && node.op().method != Method();
    words.Add(reinterpret_cast<uintptr_t>(&node.def()), vertex.known_as().kind(),
              Bits(has_method, vertex.is_leased, !vertex.claim, vertex.must_store,
                   vertex.awaits_user, node.results().empty()),
              vertex.inputs.size());
    if (node.results().empty()) words.AddShape(node.shape());
    if (!node.results().empty()) words.Add(node.results().size());
    for (const Shape& shape : node.results()) words.AddShape(shape);
    for (int input : vertex.inputs) words.Add(input);
    if (has_method) words.Add(node.op().method.Word(), node.op().method.size);
    if (!vertex.claim) node.def().Sign(node, add);
  }
  return words.Digest();
}

absl::Span<const int> ScalarSources(const PlanStep& step) {
  if (const auto* fused = std::get_if<FusedWork>(&step.work)) return fused->literals;
  return step.members;
}

}  // namespace weir
