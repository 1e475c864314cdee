#include "runtime/batching/formula.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

bool HasScalars(const Node& node) {
  ScalarWords words;
  node.def().AppendScalars(node, words);
  return !words.empty();
}

bool HasSignedWords(const Node& node, absl::Span<const uint64_t> expected) {
  bool agrees = true;
  node.def().Sign(node, [&](absl::Span<const uint64_t> words) {
    agrees = agrees && words == expected.subspan(0, words.size());
    if (agrees) expected.remove_prefix(words.size());
  });
  return agrees && expected.empty();
}

bool Suits(const Node& node, const Formula::Vertex& vertex) {
  if (node.shape() != vertex.shape || SourceInRequest(node) != vertex.source) return false;
  if (vertex.source == Source::kArgument) return true;
  if (vertex.source == Source::kResident)
    return static_cast<bool>(node.parts()) == vertex.has_parts;
  return &node.def() == vertex.op.def && node.results() == vertex.results &&
         node.inputs().size() == vertex.inputs.size() && HasSignedWords(node, vertex.signed_words);
}

}  // namespace

std::optional<Source> SourceInRequest(const Node& node) {
  const Op op = node.kind();
  if (!node.status().ok() || op == Op::kTask || op == Op::kCall || op == Op::kStandIn ||
      node.stand_in() != nullptr)
    return std::nullopt;
  if (op == Op::kInput && node.is_unique() && !node.is_settled()) return Source::kArgument;
  if (node.inputs().empty()) return HasScalars(node) ? Source::kConstant : Source::kResident;
  if (node.is_settled() && !node.is_leaf() && node.results().empty()) {
    // A loop's state is for checkpoints to keep.
    const bool is_of_loop = node.turn() != nullptr && node.turn()->number != 1;
    return is_of_loop ? std::nullopt : std::optional(Source::kResident);
  }
  // Scalars of its own would lie in its payload, which a formula keeps.
  if (node.payload() != nullptr && HasScalars(node)) return std::nullopt;
  return Source::kComputed;
}

std::optional<Listing> Listing::Of(absl::Span<const Matrix> roots, Classify classify) {
  struct Frame {
    const NodePtr* node;
    Source source;
    absl::InlinedVector<int, 2> inputs;
  };
  Listing listing;
  absl::flat_hash_map<Key, int> positions;
  std::vector<Frame> stack;
  const auto hand_up = [&](int position) {
    stack.empty() ? listing.roots.push_back(position) : stack.back().inputs.push_back(position);
  };
  const auto enter = [&](const NodePtr& node) {
    const std::optional<Source> source = classify(*node);
    if (!source.has_value() || node->shape().is_sparse() ||
        positions.size() + stack.size() >= kMostFormulaVertices)
      return false;
    const auto found = positions.find(node->key());
    found != positions.end() ? hand_up(found->second) : stack.push_back({&node, *source});
    return true;
  };
  for (const Matrix& root : roots) {
    if (!enter(NodeOf(root))) return std::nullopt;
    while (!stack.empty()) {
      Frame& frame = stack.back();
      const Nodes& inputs = (*frame.node)->inputs();
      if (frame.source == Source::kComputed && frame.inputs.size() < inputs.size()) {
        if (!enter(inputs[frame.inputs.size()])) return std::nullopt;
        continue;
      }
      const int position = static_cast<int>(listing.nodes.size());
      positions.emplace((*frame.node)->key(), position);
      listing.nodes.push_back(frame.node);
      listing.sources.push_back(frame.source);
      listing.inputs.push_back(std::move(frame.inputs));
      stack.pop_back();
      hand_up(position);
    }
  }
  return listing;
}

int Formula::Add(Vertex vertex) {
  const int position = static_cast<int>(vertices.size());
  if (vertex.source != Source::kComputed) {
    std::vector<int>& own = vertex.source == Source::kArgument   ? arguments
                            : vertex.source == Source::kConstant ? constants
                                                                 : residents;
    vertex.operand = static_cast<int>(own.size());
    own.push_back(position);
  }
  vertices.push_back(std::move(vertex));
  return position;
}

Formula Formula::Of(const Listing& listing) {
  Formula formula = {.roots = listing.roots};
  formula.vertices.reserve(listing.nodes.size());
  for (size_t v = 0; v < listing.nodes.size(); ++v) {
    const Node& node = **listing.nodes[v];
    Vertex vertex = {.source = listing.sources[v],
                     .shape = node.shape(),
                     .inputs = listing.inputs[v],
                     .has_parts = static_cast<bool>(node.parts())};
    if (vertex.source == Source::kComputed || vertex.source == Source::kConstant) {
      vertex.op = node.op();
      vertex.results = node.results();
      vertex.payload = node.payload();
      vertex.payload_key = node.payload_key();
      node.def().Sign(node, [&](absl::Span<const uint64_t> words) {
        vertex.signed_words.insert(vertex.signed_words.end(), words.begin(), words.end());
      });
    }
    formula.Add(std::move(vertex));
  }
  return formula;
}

std::optional<NodeRefs> Formula::Match(absl::Span<const Matrix> results) const {
  if (results.size() != roots.size()) return std::nullopt;
  NodeRefs nodes(vertices.size());
  // Two vertices may now have one key, which only computes a value twice.
  const auto place = [&](int v, const NodePtr& node) {
    if (nodes[v] == nullptr) nodes[v] = &node;
    return *nodes[v] == node || ((*nodes[v])->key() == node->key() && node->status().ok());
  };
  for (size_t i = 0; i < roots.size(); ++i) {
    if (!place(roots[i], NodeOf(results[i]))) return std::nullopt;
  }
  for (size_t v = vertices.size(); v-- > 0;) {
    const Node& node = **nodes[v];
    if (!Suits(node, vertices[v])) return std::nullopt;
    for (size_t i = 0; i < vertices[v].inputs.size(); ++i) {
      if (!place(vertices[v].inputs[i], node.inputs()[i])) return std::nullopt;
    }
  }
  return nodes;
}

bool Formula::HasMethods(const NodeRefs& nodes) const {
  return std::ranges::equal(vertices, nodes, [](const Vertex& vertex, const NodePtr* node) {
    return vertex.source != Source::kComputed || (*node)->op().method == vertex.op.method;
  });
}

CallOperands Formula::OperandsIn(const NodeRefs& nodes) const {
  CallOperands operands;
  for (const int v : arguments) operands.arguments.push_back((*nodes[v])->payload());
  for (const int v : constants) operands.constants.push_back((*nodes[v])->op().attributes);
  return operands;
}

NodeRefs Formula::ResidentsIn(const NodeRefs& nodes) const {
  NodeRefs found(residents.size());
  std::ranges::transform(residents, found.begin(), [&](int v) { return nodes[v]; });
  return found;
}

Node::Description DescribeConstant(const Formula::Vertex& vertex, const Attributes& attributes) {
  Node::Description description = {.op = vertex.op, .shape = vertex.shape};
  description.op.attributes = attributes;
  return description;
}

Nodes Formula::Build(const CallOperands& operands, const NodeRefs& given) const {
  Nodes nodes;
  nodes.reserve(vertices.size());
  absl::flat_hash_set<Key> constant_keys;
  const auto describe = [&](const Vertex& vertex) -> Node::Description {
    if (vertex.source == Source::kArgument) {
      return {.op = kInputOp,
              .shape = vertex.shape,
              .key = Key::Unique(),
              .payload = operands.arguments[vertex.operand],
              .is_unique = true};
    }
    if (vertex.source == Source::kConstant)
      return DescribeConstant(vertex, operands.constants[vertex.operand]);
    Node::Description computed = {.op = vertex.op,
                                  .shape = vertex.shape,
                                  .results = vertex.results,
                                  .payload = vertex.payload,
                                  .payload_key = vertex.payload_key};
    computed.op.method = {};
    for (const int input : vertex.inputs) computed.inputs.push_back(nodes[input]);
    if (vertex.op.op == Op::kOutput)
      computed.key = OutputKey(computed.inputs[0]->key(), vertex.op.attrs<OutputAttrs>().index);
    return computed;
  };
  for (const Vertex& vertex : vertices) {
    if (vertex.source == Source::kResident) {
      nodes.push_back(*given[vertex.operand]);
      continue;
    }
    NodePtr node = std::make_shared<Node>(describe(vertex));
    // Constants that happen to be equal stay apart, so that the plan serves other values too.
    if (vertex.source == Source::kConstant && !constant_keys.insert(node->key()).second) {
      Node::Description twin = describe(vertex);
      twin.key = OutputKey(node->key(), nodes.size());
      node = std::make_shared<Node>(std::move(twin));
    }
    node->Settle(vertex.op.method, nullptr);
    nodes.push_back(std::move(node));
  }
  return nodes;
}

}  // namespace weir
