// The flags, the clients and the report of the two programs that cross-validate.

#ifndef WEIR_EXAMPLES_FOLDS_H_
#define WEIR_EXAMPLES_FOLDS_H_

#include <vector>

#include "examples/cli.h"

namespace examples {

struct Trials {
  // From --folds, --lambdas and --clients, for data with this many rows.
  static absl::StatusOr<Trials> FromFlags(int64_t rows);

  // Each client is a thread that takes its share of the (fold, lambda) pairs, in a fixed order.
  // `trial` gives the sum of the squared errors on the fold.
  using Trial = std::function<weir::Future<weir::HostMatrix>(int client, int fold, double lambda)>;
  absl::StatusOr<Report> Run(const Trial& trial) const;

  int64_t rows;
  int folds;
  int clients;
  std::vector<double> lambdas;
};

}  // namespace examples

#endif  // WEIR_EXAMPLES_FOLDS_H_
