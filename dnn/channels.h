// What the operators that work channel by channel share.

#ifndef WEIR_DNN_CHANNELS_H_
#define WEIR_DNN_CHANNELS_H_

#include <initializer_list>
#include <string_view>

#include "dnn/checks.h"

namespace weir {

// `vectors` have a cell for each channel. `dy` may be null.
Application CheckChannels(std::string_view name, const Tensor& x,
                          std::initializer_list<Matrix> vectors, const Tensor* dy = nullptr);

Matrix AsColumn(const Matrix& vector);

// A row that broadcasts over the images, with each channel's value in all its cells, in x's type.
Matrix OverChannels(const Tensor& x, const Matrix& vector);

// A column of doubles, with each channel's sum of `cells`, which has the size of x.
Matrix WideChannelSums(const Tensor& x, const Matrix& cells);

}  // namespace weir

#endif  // WEIR_DNN_CHANNELS_H_
