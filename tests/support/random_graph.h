// Random graphs, each node with its reference value.

#ifndef WEIR_TESTS_SUPPORT_RANDOM_GRAPH_H_
#define WEIR_TESTS_SUPPORT_RANDOM_GRAPH_H_

#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "tests/support/reference.h"
#include "weir/weir.h"

namespace weir {

struct Term {
  Matrix matrix;
  std::shared_ptr<const reference::Table> expected;
  bool is_cellwise = false;  // Nothing but cell-wise operators lies between it and the inputs.
  bool must_fail = false;    // It depends on a singular Solve.
  bool may_fail = false;     // It does, unless a rewrite finds that it reads other parts.
  bool has_bind = false;
};

// Grows a pool of terms over a rows x cols space, with a third, narrow side.
class RandomGraph {
 public:
  struct Options {
    int64_t rows = 1, cols = 1, narrow = 1;
    DType dtype = DType::kDouble;
    bool only_fusible = false;  // No binds, solves or custom tasks.
    // Half of the moves are for rewrites and batches, and the same seed gives the same keys.
    bool is_for_reuse = false;
    bool has_sparse = false;  // Some terms are sparse.
  };

  RandomGraph(const Options& options, uint64_t seed);

  // Adds a term built from earlier ones, most likely recent ones.
  const Term& Grow();
  const Term& Pick();
  void Add(Term term) { terms_.push_back(std::move(term)); }

  // Copies share their terms so far. This makes one go its own way.
  void Reseed(uint64_t seed) { random_.seed(seed); }
  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }

 private:
  Term Input(int64_t rows, int64_t cols);
  Term Shaped(int64_t rows, int64_t cols);
  Term Unary(const Term& a);
  Term Binary(const Term& a);
  Term Reduction(const Term& a);
  Term Multiplication(const Term& a);
  Term Rearrangement(const Term& a);
  Term NestedBind(const Term& a);
  Term Window(const Term& a);
  Term Gram(const Term& a);
  Term Siblings(const Term& a);
  Term Solution(const Term& b);
  Term CustomTask(const Term& a);

  Options options_;
  std::mt19937_64 random_;
  std::vector<Term> terms_;
};

}  // namespace weir

#endif  // WEIR_TESTS_SUPPORT_RANDOM_GRAPH_H_
