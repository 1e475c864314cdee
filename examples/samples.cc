// What the examples run on without a file.

#include <random>

#include "examples/cli.h"

namespace examples {

weir::HostMatrix SampleRegression() {
  constexpr int64_t kRows = 20000;
  constexpr int64_t kFeatures = 8;
  std::mt19937_64 random(1);
  std::normal_distribution normal;
  std::vector<double> cells;
  for (int64_t row = 0; row < kRows; ++row) {
    double target = normal(random);
    for (int feature = 1; feature <= kFeatures; ++feature) {
      target += cells.emplace_back(normal(random)) / feature;
    }
    cells.push_back(target);
  }
  return weir::HostMatrix::Dense(kRows, kFeatures + 1, std::move(cells));
}

weir::HostMatrix SampleGraph() {
  constexpr int64_t kNodes = 100;
  std::mt19937_64 random(1);
  std::vector<int64_t> from(4 * kNodes);
  std::vector<int64_t> to(from.size());
  for (int64_t& node : from) node = static_cast<int64_t>(random() % kNodes);
  for (int64_t& node : to)
    node = static_cast<int64_t>(std::min(random() % kNodes, random() % kNodes));
  return weir::HostMatrix::Triplets(kNodes, kNodes, from, to, std::vector<double>(from.size(), 1));
}

weir::HostMatrix SampleLaplacian() {
  constexpr int64_t kPoints = 100;
  std::vector<int64_t> rows;
  std::vector<int64_t> cols;
  std::vector<double> values;
  for (int64_t row = 0; row < kPoints; ++row) {
    for (int64_t col = std::max<int64_t>(row - 1, 0); col < std::min(row + 2, kPoints); ++col) {
      rows.push_back(row);
      cols.push_back(col);
      values.push_back(row == col ? 2 : -1);
    }
  }
  return weir::HostMatrix::Triplets(kPoints, kPoints, rows, cols, values);
}

weir::HostMatrix SampleClasses() {
  constexpr int64_t kRows = 3001;
  constexpr int64_t kFeatures = 4;
  std::mt19937_64 random(1);
  std::normal_distribution normal;
  std::vector<double> cells;
  for (int64_t row = 0; row < kRows; ++row) {
    const int64_t cloud = row % 3;
    for (int feature = 0; feature < kFeatures; ++feature)
      cells.push_back(normal(random) + (feature == cloud ? 3 : 0));
    cells.push_back(static_cast<double>(cloud));
  }
  return weir::HostMatrix::Dense(kRows, kFeatures + 1, std::move(cells));
}

weir::HostMatrix SampleImages() {
  constexpr int64_t kImages = 2000;
  constexpr int64_t kSide = 16;
  std::mt19937_64 random(1);
  std::uniform_real_distribution uniform;
  std::vector<double> cells;
  for (int64_t image = 0; image < kImages; ++image) {
    const double brightness = 4 * uniform(random);
    for (int64_t cell = 0; cell < kSide * kSide; ++cell)
      cells.push_back(uniform(random) + (cell % kSide == image % kSide ? brightness : 0));
    cells.push_back(brightness);
  }
  return weir::HostMatrix::Dense(kImages, kSide * kSide + 1, std::move(cells));
}

}  // namespace examples
