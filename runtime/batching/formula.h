// A request's graph, apart from the operands that differ from one request to the next.

#ifndef WEIR_RUNTIME_BATCHING_FORMULA_H_
#define WEIR_RUNTIME_BATCHING_FORMULA_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "lineage/node.h"

namespace weir {

enum class Source : uint8_t {
  kArgument,  // Host cells that come with the request.
  kConstant,  // A node without inputs whose attributes are scalars, such as a number or a seed.
  kResident,  // A matrix that requests share, such as weights.
  kComputed,
};

using NodeRefs = absl::InlinedVector<const NodePtr*, 16>;

// One request's, each kind in the formula's order. The residents travel apart.
struct CallOperands {
  absl::InlinedVector<std::shared_ptr<const void>, 2> arguments;
  absl::InlinedVector<Attributes, 2> constants;
};

// The nodes of a graph down to its operands: one for each key, after its inputs. Valid while the
// roots live.
struct Listing {
  // Nothing for a node that a formula cannot have.
  using Classify = absl::FunctionRef<std::optional<Source>(const Node&)>;

  // Nothing for such a node, a sparse one, or too many.
  static std::optional<Listing> Of(absl::Span<const Matrix> roots, Classify classify);

  NodeRefs nodes;
  std::vector<Source> sources;
  std::vector<absl::InlinedVector<int, 2>> inputs;
  std::vector<int> roots;
};

// How a request's nodes are classified, before they are settled. Its arguments are the inputs that
// no request has used.
std::optional<Source> SourceInRequest(const Node& node);

// It names no node, and so keeps no operand alive.
struct Formula {
  struct Vertex {
    Source source;
    int operand = 0;  // Its position among those of its source.
    Operator op;
    Shape shape;
    absl::InlinedVector<int, 2> inputs;
    std::vector<Shape> results;
    std::shared_ptr<const void> payload;
    std::optional<Key> payload_key;
    absl::InlinedVector<uint64_t, 2> signed_words;  // See OpDef::Sign().
    bool has_parts = false;
  };

  // The nodes must be settled by now.
  static Formula Of(const Listing& listing);

  // If a request that is not yet settled has this formula, apart from methods: its nodes, by
  // vertex.
  std::optional<NodeRefs> Match(absl::Span<const Matrix> results) const;
  // Once it is settled.
  bool HasMethods(const NodeRefs& nodes) const;
  CallOperands OperandsIn(const NodeRefs& nodes) const;
  NodeRefs ResidentsIn(const NodeRefs& nodes) const;

  // A settled graph, by vertex. The residents must be settled.
  Nodes Build(const CallOperands& operands, const NodeRefs& residents) const;

  // Appends a vertex, and gives its position.
  int Add(Vertex vertex);
  const Shape& ResultShape(size_t result) const { return vertices[roots[result]].shape; }

  std::vector<Vertex> vertices;
  std::vector<int> roots;
  std::vector<int> arguments, constants, residents;  // Vertices.
};

// The node of a constant vertex.
Node::Description DescribeConstant(const Formula::Vertex& vertex, const Attributes& attributes);

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_FORMULA_H_
