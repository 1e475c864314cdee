// Forward selection of features. Every trial is fitted from scratch, as the formula reads: Weir
// finds that only one column is new, and solves a round's trials together.

#ifndef WEIR_EXAMPLES_STEPWISE_H_
#define WEIR_EXAMPLES_STEPWISE_H_

#include <algorithm>
#include <numeric>
#include <optional>
#include <thread>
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

inline weir::Matrix Column(const weir::Matrix& x, int64_t index) {
  return Slice(x, {0, x.rows()}, {index, index + 1});
}

// Tries each candidate beside the chosen columns. Every client thread builds and submits a share.
inline std::vector<weir::Future<weir::HostMatrix>> TryEach(
    weir::Runtime& runtime, const weir::Matrix& x, const weir::Matrix& y,
    const std::vector<int64_t>& chosen, const std::vector<int64_t>& candidates, int clients) {
  std::vector<weir::Future<weir::HostMatrix>> fits(candidates.size());
  const auto submit = [&](int64_t begin, int64_t end) {
    std::vector<weir::Matrix> columns(chosen.size() + 1);
    for (size_t i = 0; i < chosen.size(); ++i) columns[i] = Column(x, chosen[i]);
    std::vector<weir::Matrix> trials;
    for (int64_t i = begin; i < end; ++i) {
      columns.back() = Column(x, candidates[i]);
      trials.push_back(Explained(columns, y));
    }
    std::ranges::move(runtime.Submit(trials), fits.begin() + begin);
  };
  std::vector<std::jthread> threads(clients);
  const int64_t count = std::ssize(candidates);
  for (int i = 0; i < clients; ++i)
    threads[i] = std::jthread(submit, count * i / clients, count * (i + 1) / clients);
  threads.clear();
  return fits;
}

struct Selection {
  std::vector<int64_t> columns;
  std::vector<double> explained;  // After each was added.
};

// Adds the column that explains most, `count` times or until no other can be fitted.
inline absl::StatusOr<Selection> SelectStepwise(weir::Runtime& runtime, const weir::Matrix& x,
                                                const weir::Matrix& y, int64_t count, int clients) {
  std::vector<int64_t> candidates(x.cols());
  std::iota(candidates.begin(), candidates.end(), 0);
  Selection selection;
  while (std::ssize(selection.columns) < count) {
    auto fits = TryEach(runtime, x, y, selection.columns, candidates, clients);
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

    selection.columns.push_back(candidates[*best]);
    selection.explained.push_back(most);
    std::erase(candidates, selection.columns.back());
  }
  return selection;
}

}  // namespace examples

#endif  // WEIR_EXAMPLES_STEPWISE_H_
