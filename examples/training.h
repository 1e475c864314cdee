// What the two classifiers share: their flags, their data and their loop.

#ifndef WEIR_EXAMPLES_TRAINING_H_
#define WEIR_EXAMPLES_TRAINING_H_

#include <vector>

#include "examples/cli.h"

namespace examples {

struct Labelled {
  weir::Matrix x;  // Each feature with mean 0 and deviation 1, and then a column of ones.
  weir::Matrix y;  // A column for each class, with a 1 in the rows that have it.
  std::vector<double> classes;  // The last column's distinct values, ascending.
};

absl::StatusOr<Labelled> SplitClasses(weir::Runtime& runtime, const weir::Matrix& data);

// A column of weights for each of y's, trained as --penalty, --iterations and --tolerance say.
// `curvature` bounds the loss's second derivative in a row's scores.
absl::StatusOr<Report> Train(weir::Runtime& runtime, const Labelled& data, const weir::Matrix& y,
                             double curvature,
                             weir::Matrix (*gradient)(const weir::Matrix& x, const weir::Matrix& y,
                                                      const weir::Matrix& w));

}  // namespace examples

#endif  // WEIR_EXAMPLES_TRAINING_H_
