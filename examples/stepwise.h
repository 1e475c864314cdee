// Forward selection of features. Every trial is fitted from scratch, as the formula reads: Weir
// finds that only one column is new, and solves a round's trials together.

#ifndef WEIR_EXAMPLES_STEPWISE_H_
#define WEIR_EXAMPLES_STEPWISE_H_

#include <numeric>
#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "weir/weir.h"

namespace examples {

// The sum of squares of y that a least-squares fit on `columns` accounts for.
inline weir::Matrix Explained(const std::vector<weir::Matrix>& columns, const weir::Matrix& y) {
  const weir::Matrix x = weir::CBind(columns);
  const weir::Matrix moments = MatMul(Transpose(x), y);
  const weir::Matrix beta = Solve(MatMul(Transpose(x), x), moments);
  return MatMul(Transpose(beta), moments);
}

struct Selection {
  std::vector<int64_t> columns;
  std::vector<double> explained;  // After each was added.
};

// Adds the column that explains most, `count` times or until no other can be fitted.
inline absl::StatusOr<Selection> SelectStepwise(weir::Runtime& runtime, const weir::Matrix& x,
                                                const weir::Matrix& y, int64_t count) {
  const auto column = [&](int64_t index) { return Slice(x, {0, x.rows()}, {index, index + 1}); };
  std::vector<int64_t> candidates(x.cols());
  std::iota(candidates.begin(), candidates.end(), 0);
  std::vector<weir::Matrix> chosen;
  Selection selection;
  while (std::ssize(chosen) < count) {
    std::vector<weir::Matrix> trials;
    for (int64_t candidate : candidates) {
      chosen.push_back(column(candidate));
      trials.push_back(Explained(chosen, y));
      chosen.pop_back();
    }
    std::vector<weir::Future<weir::HostMatrix>> fits = runtime.Submit(trials);
    std::optional<size_t> best;
    double most = 0;
    for (size_t i = 0; i < fits.size(); ++i) {
      const absl::StatusOr<weir::HostMatrix> fit = std::move(fits[i]).Get();
      // A column that the chosen ones already span makes its own trial singular, and no other.
      if (!fit.ok() && !absl::StrContains(fit.status().message(), "singular")) return fit.status();
      if (!fit.ok() || (best.has_value() && fit->at(0, 0) <= most)) continue;
      best = i;
      most = fit->at(0, 0);
    }
    if (!best.has_value()) break;
    chosen.push_back(column(candidates[*best]));
    selection.columns.push_back(candidates[*best]);
    selection.explained.push_back(most);
    std::erase(candidates, selection.columns.back());
  }
  return selection;
}

}  // namespace examples

#endif  // WEIR_EXAMPLES_STEPWISE_H_
