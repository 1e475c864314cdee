#include "planner/signature.h"

#include <string_view>

#include "absl/container/inlined_vector.h"

namespace weir {
namespace {

// Most words are small, and hashing takes longer than packing them seven bits to a byte.
class Words {
 public:
  void Add(auto... words) { (AddOne(static_cast<uint64_t>(words)), ...); }
  void AddKey(const Key& key) {
    for (uint64_t word : key.words) AddOne(word);
  }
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
Signature SignatureOf(const Graph& graph, const PlanOptions& options) {
  Words structure;
  Words literals;
  structure.Add(
      Bits(options.rewrites, options.fusion, options.batching, options.reuse, options.keeps_roots),
      options.budget, options.slab_bytes, graph.roots.size());
  for (const absl::StatusOr<int>& root : graph.roots) structure.Add(root.value_or(-1));
  for (const Vertex& vertex : graph.vertices) {
    const Node& node = *vertex.node;
    const bool has_method = !vertex.claim && node.op().method != Method();
    structure.Add(reinterpret_cast<uintptr_t>(&node.def()), vertex.known_as().kind(),
                  Bits(has_method, vertex.is_leased, !vertex.claim, vertex.must_store,
                       vertex.awaits_user, node.results().empty()),
                  vertex.inputs.size());
    if (node.results().empty()) structure.AddShape(node.shape());
    if (!node.results().empty()) structure.Add(node.results().size());
    for (const Shape& shape : node.results()) structure.AddShape(shape);
    for (int input : vertex.inputs) structure.Add(input);
    if (has_method) structure.Add(node.op().method.Word(), node.op().method.size);
    if (vertex.claim) {
      literals.Add(vertex.is_fresh);
      continue;
    }
    // An operator's attributes always have the same size, and it always has a payload or never.
    for (uint64_t word : node.op().attributes.words())
      (node.def().traits().has_literal_attributes ? literals : structure).Add(word);
    if (node.payload_key().has_value()) literals.AddKey(*node.payload_key());
  }
  const Key digest = structure.Digest();
  literals.Add(graph.checkpoints.empty());
  literals.AddKey(digest);
  return {digest, literals.Digest()};
}

}  // namespace weir
