#include "planner/signature.h"

#include <bit>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "lineage/task_call.h"
#include "lineage/user_call.h"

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

bool HasLiteralAttributes(const Node& node) {
  const Op op = node.op().op;
  return IsSource(node) || op == Op::kRandomUniform || op == Op::kRandomNormal || op == Op::kCall;
}

// A body is known by its address, which whoever keeps the signature must keep from being reused.
void AddUserCode(const Node& node, Words& literals) {
  if (node.op().op == Op::kUserCell) {
    literals.Add(reinterpret_cast<uintptr_t>(node.payload().get()));
  } else if (node.op().op == Op::kUserRow) {
    const UserRowCall& call = UserRowCallOf(node);
    literals.Add(reinterpret_cast<uintptr_t>(call.body.get()), call.scalars.size());
    for (double scalar : call.scalars) literals.Add(std::bit_cast<uint64_t>(scalar));
  } else if (node.op().op == Op::kTask) {
    const TaskCall& call = TaskCallOf(node);
    literals.Add(call.task->identity.words[0], call.parameters.size());
    if (!call.parameters.empty()) literals.AddKey(Key::Digest(call.parameters));
  }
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
    const bool has_attributes = !vertex.claim && node.op().ints != Operator().ints;
    structure.Add(
        static_cast<uint64_t>(vertex.op()) | static_cast<uint64_t>(vertex.known_as().op().op) << 8 |
        Bits(has_method, vertex.is_leased, !vertex.claim, vertex.must_store, vertex.awaits_user,
             has_attributes && !HasLiteralAttributes(node), node.results().empty())
            << 16 |
        uint64_t{vertex.inputs.size()} << 24);
    if (node.results().empty()) structure.AddShape(node.shape());
    if (!node.results().empty()) structure.Add(node.results().size());
    for (const Shape& shape : node.results()) structure.AddShape(shape);
    for (int input : vertex.inputs) structure.Add(input);
    if (has_method) structure.Add(node.op().method.Word(), node.op().method.size);
    const auto [a, b, c] = node.op().ints;
    if (vertex.claim) {
      literals.Add(vertex.is_fresh);
    } else if (HasLiteralAttributes(node)) {
      literals.Add(a, b, c);
    } else {
      if (has_attributes) structure.Add(a, b, c);
      AddUserCode(node, literals);
    }
  }
  const Key digest = structure.Digest();
  literals.Add(graph.checkpoints.empty());
  literals.AddKey(digest);
  return {digest, literals.Digest()};
}

}  // namespace weir
