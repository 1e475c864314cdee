// Seeing how a matrix would be computed.

#ifndef WEIR_EXPLAIN_H_
#define WEIR_EXPLAIN_H_

#include <string>

#include "weir/matrix.h"

#pragma GCC visibility push(default)
namespace weir {

struct ExplainOptions {
  bool source = false;    // Adds each generated kernel's CUDA source to the text.
  bool graphviz = false;  // Gives a Graphviz digraph instead of text.
};

// The steps, what each has fused, and the bytes that each reads and writes: with default options,
// unlimited memory and nothing cached. Runtime::Explain takes a runtime's own into account. Neither
// runs anything. The wording may change between releases.
std::string Explain(const Matrix& matrix, const ExplainOptions& options = {});

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_EXPLAIN_H_
