// The code of a user-defined fused operator, for both devices. See weir/user_ops.h.

#ifndef WEIR_USER_BODY_H_
#define WEIR_USER_BODY_H_

#include <math.h>  // NOLINT(modernize-deprecated-headers): bodies call the global overloads.

#include <cstdint>
#include <string>
#include <tuple>
#include <utility>

#pragma GCC visibility push(default)
namespace weir {

// Statements that return one cell of type T, which is float or double. They may use:
//   x          the main input's cell
//   side[i]    side input i's cell, broadcast
//   scalar[i]
//   row, col
#define WEIR_CELL_BODY(...)                                                                       \
  ::weir::CellBody(#__VA_ARGS__,                                                                  \
                   []<typename T>([[maybe_unused]] T x, [[maybe_unused]] const T* side,           \
                                  [[maybe_unused]] const T* scalar, [[maybe_unused]] int64_t row, \
                                  [[maybe_unused]] int64_t col) -> T { __VA_ARGS__ })

// Statements that return a lambda, `[=](int64_t j) { return ...; }`, for cell j of the result's
// row. They may use:
//   x[j], cols     the main input's row
//   side[i](r, c)  any cell of side input i, whose size is side[i].rows by side[i].cols
//   scalar[i]
//   row
//   each.Sum(f), each.Min(f), each.Max(f)   of f(j) over the main input's columns
// On a GPU a warp shares the row, so `each` cannot be used inside a lambda.
#define WEIR_ROW_BODY(...)                                                                       \
  ::weir::RowBody(#__VA_ARGS__,                                                                  \
                  []<typename T>([[maybe_unused]] const T* x, [[maybe_unused]] int64_t cols,     \
                                 [[maybe_unused]] const ::weir::SideInput<T>* side,              \
                                 [[maybe_unused]] const T* scalar, [[maybe_unused]] int64_t row, \
                                 [[maybe_unused]] ::weir::EachColumn<T> each) { __VA_ARGS__ })

struct CellBody {
  template <typename T>
  using Function = T (*)(T x, const T* side, const T* scalar, int64_t row, int64_t col);

  // From text alone, it runs only on a GPU.
  explicit CellBody(std::string text) : source(std::move(text)) {}
  template <typename Lambda>
  CellBody(std::string text, Lambda lambda) : source(std::move(text)), on_cpu(lambda, lambda) {}

  std::string source;
  std::tuple<Function<float>, Function<double>> on_cpu = {};
};

template <typename T>
struct SideInput {
  T operator()(int64_t row, int64_t col) const { return cells[row * cols + col]; }

  const T* cells;
  int64_t rows, cols;
};

template <typename T>
struct EachColumn {
  template <typename F>
  T Sum(F f) const {
    double sum = 0;
    for (int64_t j = 0; j < cols; ++j) sum += static_cast<T>(f(j));
    return static_cast<T>(sum);
  }
  template <typename F>
  T Max(F f) const {
    T most = -HUGE_VAL;
    for (int64_t j = 0; j < cols; ++j) {
      const T cell = f(j);
      if (cell > most || isnan(cell)) most = cell;
    }
    return most;
  }
  template <typename F>
  T Min(F f) const {
    return -Max([&](int64_t j) { return -static_cast<T>(f(j)); });
  }

  int64_t cols;
};

struct RowBody {
  template <typename T>
  using Function = void (*)(const T* x, int64_t cols, const SideInput<T>* side, const T* scalar,
                            int64_t row, T* result, int64_t result_cols);

  // From text alone, it runs only on a GPU.
  explicit RowBody(std::string text) : source(std::move(text)) {}
  template <typename Lambda>
  RowBody(std::string text, Lambda)
      : source(std::move(text)), on_cpu(Call<Lambda, float>, Call<Lambda, double>) {}

  template <typename Lambda, typename T>
  static void Call(const T* x, int64_t cols, const SideInput<T>* side, const T* scalar, int64_t row,
                   T* result, int64_t result_cols) {
    const auto cell = Lambda()(x, cols, side, scalar, row, EachColumn<T>{cols});
    for (int64_t j = 0; j < result_cols; ++j) result[j] = static_cast<T>(cell(j));
  }

  std::string source;
  std::tuple<Function<float>, Function<double>> on_cpu = {};
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_USER_BODY_H_
