// What every operator on tensors requires of them.

#ifndef WEIR_DNN_CHECKS_H_
#define WEIR_DNN_CHECKS_H_

#include <limits>

#include "absl/strings/str_cat.h"
#include "ops/application.h"
#include "weir/dnn.h"

namespace weir {

inline constexpr int64_t kMostTensorCells = std::numeric_limits<int32_t>::max();

inline std::string Dimensions(const Tensor& x) {
  return absl::StrCat(x.channels, "x", x.height, "x", x.width);
}

// As a double, so that it cannot overflow.
inline double ImageCells(const Tensor& x) {
  return static_cast<double>(x.channels) * static_cast<double>(x.height) *
         static_cast<double>(x.width);
}

inline void RequireTensor(Application& application, const Tensor& x) {
  const bool is_positive = x.channels > 0 && x.height > 0 && x.width > 0;
  if (!is_positive || ImageCells(x) != static_cast<double>(x.matrix.cols())) {
    application.Require(false, absl::StrCat("a row of ", x.matrix.cols(),
                                            " cells is not an image of ", Dimensions(x)));
  }
  application.Require(x.matrix.cols() <= kMostTensorCells, "an image has more than 2^31 - 1 cells");
}

// Only the dimensions of `output` are used.
inline void RequireGradient(Application& application, const Tensor& dy, int64_t images,
                            const Tensor& output) {
  RequireTensor(application, dy);
  if (dy.matrix.rows() != images || dy.channels != output.channels || dy.height != output.height ||
      dy.width != output.width) {
    application.Require(
        false, absl::StrCat("dy is ", dy.matrix.rows(), "x", Dimensions(dy), ", and the output is ",
                            images, "x", Dimensions(output)));
  }
}

}  // namespace weir

#endif  // WEIR_DNN_CHECKS_H_
