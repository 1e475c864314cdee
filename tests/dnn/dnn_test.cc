#include "weir/dnn.h"

#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

Tensor RandomTensor(int64_t images, int64_t channels, Extent size, uint64_t seed,
                    DType dtype = DType::kDouble) {
  return {FromHost(RandomHost(images, channels * size.height * size.width, seed, dtype)), channels,
          size.height, size.width};
}

Tensor RandomLike(const Tensor& x, uint64_t seed) {
  return RandomTensor(x.matrix.rows(), x.channels, {x.height, x.width}, seed, x.matrix.dtype());
}

class DnnTest : public RuntimeTest {
 protected:
  struct Passes {
    std::vector<double> y, dx, dw;
  };

  // Straight from the definition, a term at a time.
  Passes Convolved(const Tensor& x, const Tensor& w, const Tensor& dy, const ConvOptions& options) {
    const std::vector<double> xs = Cells(x.matrix);
    const std::vector<double> ws = Cells(w.matrix);
    const std::vector<double> dys = Cells(dy.matrix);
    Passes sums = {std::vector<double>(dys.size()), std::vector<double>(xs.size()),
                   std::vector<double>(ws.size())};
    for (int64_t out = 0; out < std::ssize(dys); ++out) {
      const int64_t filter = out / (dy.height * dy.width) % dy.channels;
      for (int64_t tap = 0; tap < w.matrix.cols(); ++tap) {
        const int64_t i = out / dy.width % dy.height * options.stride.height -
                          options.padding.height +
                          tap / w.width % w.height * options.dilation.height;
        const int64_t j = out % dy.width * options.stride.width - options.padding.width +
                          tap % w.width * options.dilation.width;
        if (i < 0 || i >= x.height || j < 0 || j >= x.width) continue;
        const int64_t plane = out / dy.matrix.cols() * x.channels + tap / (w.height * w.width);
        const int64_t in = (plane * x.height + i) * x.width + j;
        const int64_t weight = filter * w.matrix.cols() + tap;
        sums.y[out] += xs[in] * ws[weight];
        sums.dx[in] += dys[out] * ws[weight];
        sums.dw[weight] += dys[out] * xs[in];
      }
    }
    return sums;
  }

  void ExpectRightConvolution(const Tensor& x, const Tensor& w, const ConvOptions& options) {
    const Tensor y = Conv2d(x, w, options);
    ASSERT_OK(y.matrix.status());
    const Tensor dy = RandomLike(y, 3);
    const Passes expected = Convolved(x, w, dy, options);
    const double tolerance = x.matrix.dtype() == DType::kFloat ? 1e-4 : 1e-11;
    EXPECT_TRUE(Near(Cells(y.matrix), expected.y, tolerance));
    EXPECT_TRUE(Near(Cells(Conv2dInputGradient(x, w, dy, options).matrix), expected.dx, tolerance));
    EXPECT_TRUE(
        Near(Cells(Conv2dFilterGradient(x, w, dy, options).matrix), expected.dw, tolerance));
  }

  // Compares `gradient` with central differences of Sum(f(at) * dy), in every cell.
  void ExpectGradient(const Matrix& gradient, const Matrix& at, const Tensor& dy,
                      const std::function<Tensor(const Matrix&)>& f) {
    constexpr double kStep = 1e-6;
    const auto loss = [&](size_t cell, double step) {
      std::vector<double> moved(at.shape().cells());
      moved[cell] = step;
      return Scalar(Sum(f(at + FromHost(HostOf(at.rows(), at.cols(), moved))).matrix * dy.matrix));
    };
    std::vector<double> slopes(at.shape().cells());
    for (size_t i = 0; i < slopes.size(); ++i)
      slopes[i] = (loss(i, kStep) - loss(i, -kStep)) / (2 * kStep);
    EXPECT_TRUE(Near(Cells(gradient), slopes, 1e-7));
  }
};

TEST_P(DnnTest, ConvolutionsOfRandomGeometryMatchTheDefinition) {
  std::mt19937_64 random(1);
  const auto draw = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  };
  for (int round = 0; round < 24; ++round) {
    SCOPED_TRACE(round);
    const DType dtype = kFloatTypes[round % 2];
    const ConvOptions options = {
        {draw(1, 3), draw(1, 3)}, {draw(0, 3), draw(0, 3)}, {draw(1, 2), draw(1, 2)}};
    const Tensor x = RandomTensor(draw(1, 3), draw(1, 5), {draw(7, 11), draw(7, 11)}, 1, dtype);
    ExpectRightConvolution(
        x, RandomTensor(draw(1, 4), x.channels, {draw(1, 4), draw(1, 4)}, 2, dtype), options);
  }
}

TEST_P(DnnTest, SixteenBitCellsGiveWhatDoublesDoRoundedOnce) {
  const auto results = [](DType stored, DType dtype) {
    const auto tensor = [&](int64_t images, int64_t channels, Extent size, uint64_t seed) {
      const Tensor x = RandomTensor(images, channels, size, seed, stored);
      return x.With(Cast(x.matrix, dtype));
    };
    const Tensor x = tensor(3, 2, {5, 7}, 1);
    const Tensor dy = tensor(3, 2, {5, 7}, 2);
    const Tensor w = tensor(2, 2, {3, 3}, 3);
    const Matrix v = Abs(tensor(1, 2, {1, 1}, 4).matrix);
    const ConvOptions same = {.padding = {1, 1}};
    const PoolOptions pool = {{3, 3}, Extent{1, 1}, {1, 1}};
    const BatchNormResult trained = BatchNormTraining(x, v, v, {v, v});
    const BatchNormGradients by = BatchNormGradient(x, v, trained.batch, dy);
    return std::vector{Conv2d(x, w, same).matrix,
                       Conv2dInputGradient(x, w, dy, same).matrix,
                       Conv2dFilterGradient(x, w, dy, same).matrix,
                       AveragePool(x, pool).matrix,
                       MaxPoolGradient(x, dy, pool).matrix,
                       BiasAdd(x, v).matrix,
                       ChannelSums(x),
                       BatchNorm(x, v, v, {v, v}).matrix,
                       trained.output.matrix,
                       trained.running.variance,
                       by.x.matrix,
                       by.scale};
  };
  for (const DType dtype : kSixteenBitTypes) {
    const std::vector<Matrix> expected = results(dtype, DType::kDouble);
    for (size_t i = 0; const Matrix& result : results(dtype, dtype)) {
      EXPECT_EQ(result.dtype(), dtype);
      EXPECT_TRUE(
          Near(Cells(result), Cells(expected[i++]), dtype == DType::kHalf ? 0x1.1p-11 : 0x1.1p-8))
          << i;
    }
  }
}

TEST_P(DnnTest, TheOutputHasPyTorchsDimensions) {
  const Tensor y = Conv2d(RandomTensor(2, 3, {10, 7}, 1), RandomTensor(5, 3, {3, 2}, 2),
                          {.stride = {2, 3}, .padding = {1, 0}, .dilation = {2, 1}});
  EXPECT_THAT(y, testing::FieldsAre(testing::_, 5, 4, 2));
  EXPECT_EQ(y.matrix.shape(), (Shape{2, 40}));
}

TEST_P(DnnTest, AnImageWhosePatchesTakeSeveralBandsIsRight) {
  ExpectRightConvolution(RandomTensor(1, 8, {101, 90}, 1), RandomTensor(2, 8, {3, 3}, 2),
                         {.padding = {1, 1}});
}

TEST_P(DnnTest, SlicesThatStartAtAnyAddressAreRead) {
  const Tensor all = RandomTensor(4, 3, {5, 5}, 1, DType::kFloat);
  const Tensor filters = RandomTensor(3, 3, {3, 3}, 2, DType::kFloat);
  ExpectRightConvolution(all.With(Slice(all.matrix, {1, 4})),
                         filters.With(Slice(filters.matrix, {1, 3})), {});
}

// TF32 would round each cell to 1.
TEST_P(DnnTest, AnIdentityConvolutionChangesNoBit) {
  const HostMatrix cells =
      HostOf(512, 512, std::vector<double>(512 * 512, 1 + 0x1p-20), DType::kFloat);
  const Tensor identity = {Eye(512, DType::kFloat), 512};
  for (const Extent size : {Extent{1, 1}, Extent{8, 8}}) {
    const int64_t plane = size.height * size.width;
    const Tensor x = {Reshape(FromHost(cells), 512 / plane, 512 * plane), 512, size.height,
                      size.width};
    for (const Tensor& same : {Conv2d(x, identity), Conv2dInputGradient(x, identity, x)})
      EXPECT_TRUE(BitEqual(*Get(Reshape(same.matrix, 512, 512)), cells));
  }
  const Tensor x = {FromHost(cells), 512};
  EXPECT_TRUE(BitEqual(*Get(Conv2dFilterGradient(x, identity, identity).matrix), cells));
}

TEST_P(DnnTest, GradientsRepeatBitForBit) {
  const TestRuntime fresh(GetParam(), {.reuse = false});
  const Tensor x = RandomTensor(8, 16, {20, 20}, 1, DType::kFloat);
  const Tensor w = RandomTensor(16, 16, {3, 3}, 2, DType::kFloat);
  const ConvOptions options = {.stride = {2, 2}};
  const Tensor dy = RandomLike(Conv2d(x, w, options), 3);
  for (const auto gradient : {Conv2dInputGradient, Conv2dFilterGradient}) {
    const auto run = [&] { return fresh.Cells(gradient(x, w, dy, options).matrix); };
    const std::vector<double> first = run();
    for (int round = 0; round < 5; ++round) EXPECT_EQ(run(), first);
  }
  EXPECT_EQ(fresh.Steps("Conv2dFilterGradient"), 6);
}

TEST_P(DnnTest, PoolingHasKnownValues) {
  const Tensor x = {MatrixFrom({{-1, -2, -3, -4, -4, -6, -7, -8, -9}}), 1, 3, 3};
  const PoolOptions padded = {.padding = {1, 1}};
  EXPECT_EQ(Cells(MaxPool(x, padded).matrix), (std::vector<double>{-1, -2, -4, -4}));
  EXPECT_EQ(Cells(AveragePool(x, padded).matrix),
            (std::vector<double>{-0.25, -1.25, -2.75, -6.75}));
  const PoolOptions rows = {.window = {1, 3}};
  const Tensor dy = {MatrixFrom({{1, 2, 3}}), 1, 3, 1};
  EXPECT_EQ(Cells(MaxPoolGradient(x, dy, rows).matrix),
            (std::vector<double>{1, 0, 0, 2, 0, 0, 3, 0, 0}));
  const double infinity = std::numeric_limits<double>::infinity();
  const Tensor odd = x.With(MatrixFrom({{NAN, 1, 2, 1, NAN, 2, -infinity, -infinity, -infinity}}));
  const std::vector<double> largest = Cells(MaxPool(odd, rows).matrix);
  EXPECT_THAT(largest, testing::ElementsAre(testing::IsNan(), testing::IsNan(), -infinity));
}

TEST_P(DnnTest, ChannelOperatorsHaveKnownValues) {
  const Tensor x = {MatrixFrom({{1, -2, 3, 4}, {5, 0, 7, 8}}), 2, 1, 2};
  EXPECT_EQ(Cells(BiasAdd(x, MatrixFrom({{10, 20}})).matrix),
            (std::vector<double>{11, 8, 23, 24, 15, 10, 27, 28}));
  EXPECT_EQ(Cells(BiasMultiply(x, MatrixFrom({{2}, {-1}})).matrix),
            (std::vector<double>{2, -4, -3, -4, 10, 0, -7, -8}));
  EXPECT_EQ(Cells(ChannelSums(x)), (std::vector<double>{4, 22}));
  EXPECT_EQ(Cells(ReluGradient(x, x.With(Fill(2, 4, 3))).matrix),
            (std::vector<double>{3, 0, 3, 3, 3, 0, 3, 3}));
  const ChannelMoments running = {MatrixFrom({{1, 3}}), MatrixFrom({{3, 15}})};
  const Matrix scale = MatrixFrom({{2, 4}});
  const Matrix bias = MatrixFrom({{0, 1}});
  EXPECT_EQ(Cells(BatchNorm(x, scale, bias, running, {.epsilon = 1}).matrix),
            (std::vector<double>{0, -3, 1, 2, 4, -1, 5, 6}));
  const BatchNormResult trained = BatchNormTraining(x, scale, bias, running, {.momentum = 0.25});
  EXPECT_EQ(Cells(trained.batch.mean), (std::vector<double>{1, 5.5}));
  EXPECT_EQ(Cells(trained.batch.variance), (std::vector<double>{6.5, 4.25}));
  EXPECT_EQ(Cells(trained.running.mean), (std::vector<double>{1, 3.625}));
  EXPECT_TRUE(Near(Cells(trained.running.variance), {2.25 + 26.0 / 12, 11.25 + 17.0 / 12}, 1e-15));
  EXPECT_NEAR(Cells(trained.output.matrix)[2], 1 - 10 / std::sqrt(4.25 + 1e-5), 1e-14);
}

// One channel, with an image for each cell.
Tensor Channel(const std::vector<double>& cells, DType dtype) {
  return {FromHost(HostOf(std::ssize(cells), 1, cells, dtype)), 1};
}

BatchNormResult Trained(const Tensor& x, const BatchNormOptions& options) {
  const Matrix zero = Fill(1, 1, 0, x.matrix.dtype());
  return BatchNormTraining(x, zero + 1, zero, {zero, zero}, options);
}

TEST_P(DnnTest, AConstantChannelNormalisesToZero) {
  for (const auto& [value, dtype] : {std::pair{double{12345.678F}, DType::kFloat},
                                     {double{3.4e38F}, DType::kFloat},
                                     {1e15 + 0.125, DType::kDouble},
                                     {std::numeric_limits<double>::max(), DType::kDouble}}) {
    const Tensor x = Channel({value, value, value}, dtype);
    const BatchNormResult trained = Trained(x, {.epsilon = 0x1p-40});
    EXPECT_EQ(Cells(trained.output.matrix), std::vector<double>(3));
    EXPECT_EQ(Scalar(trained.batch.mean), value);
    EXPECT_EQ(Scalar(trained.batch.variance), 0);
    const Tensor dx = BatchNormGradient(x, Fill(1, 1, 1, dtype), trained.batch,
                                        Channel({1, 2, 3}, dtype), {.epsilon = 0x1p-40})
                          .x;
    EXPECT_EQ(Cells(dx.matrix), (std::vector<double>{-0x1p20, 0, 0x1p20}));
  }
}

TEST_P(DnnTest, AMeanBetweenTwoCellValuesIsNotRounded) {
  for (const auto& [low, dtype] : {std::pair{0x1p24, DType::kFloat}, {0x1p53, DType::kDouble}}) {
    const Tensor x = Channel({low, low + 2}, dtype);
    const BatchNormResult trained = Trained(x, {.epsilon = 0});
    EXPECT_EQ(Cells(trained.output.matrix), (std::vector<double>{-1, 1}));
    EXPECT_EQ(Scalar(trained.batch.variance), 1);
    EXPECT_EQ(Scalar(BatchNormGradient(x, Fill(1, 1, 1, dtype), trained.batch,
                                       Channel({3, 7}, dtype), {.epsilon = 0})
                         .scale),
              4);
  }
}

// (-3, 3, 3, 3, 3) has the mean 1.8 and the deviation 2.4. Scaling x and dy alike leaves dx as it
// is.
TEST_P(DnnTest, BatchNormalisationIsRightAtEveryScale) {
  for (const auto& [unit, dtype] : {std::pair{0x1p126, DType::kFloat},
                                    {0x1p70, DType::kFloat},
                                    {0x1p-90, DType::kFloat},
                                    {0x1p-149, DType::kFloat},
                                    {0x1p1022, DType::kDouble},
                                    {0x1p-600, DType::kDouble},
                                    {0x1p-1074, DType::kDouble}}) {
    SCOPED_TRACE(unit);
    const Tensor x = Channel({-3 * unit, 3 * unit, 3 * unit, 3 * unit, 3 * unit}, dtype);
    const Tensor dy = Channel({0, 3 * unit, 3 * unit, 3 * unit, -3 * unit}, dtype);
    const double tolerance = dtype == DType::kFloat ? 1e-6 : 1e-14;
    const BatchNormResult trained = Trained(x, {.epsilon = 0});
    EXPECT_TRUE(Near(Cells(trained.output.matrix), {-2, 0.5, 0.5, 0.5, 0.5}, tolerance));
    const BatchNormGradients by =
        BatchNormGradient(x, Fill(1, 1, 1, dtype), trained.batch, dy, {.epsilon = 0});
    EXPECT_TRUE(Near(Cells(by.x.matrix), {0, 0.625, 0.625, 0.625, -1.875}, tolerance));
    EXPECT_NEAR(Scalar(by.scale) / unit, 3, 3 * tolerance);
  }
}

TEST_P(DnnTest, ARunningVarianceFitsThoughTheBatchsDoesNot) {
  const BatchNormResult trained =
      Trained(Channel({-0x1p65, 0x1p65}, DType::kFloat), {.momentum = 0x1p-10});
  EXPECT_EQ(Scalar(trained.running.variance), 0x1p121);
}

TEST_P(DnnTest, InferenceOverflowsOnlyIfItsResultDoes) {
  const auto normalised = [&](double x, double mean, double variance, double scale) {
    const auto one = [](double value) { return Channel({value}, DType::kFloat); };
    return Scalar(BatchNorm(one(x), one(scale).matrix, one(0).matrix,
                            {one(mean).matrix, one(variance).matrix}, {.epsilon = 0})
                      .matrix);
  };
  EXPECT_EQ(normalised(0x1p127, -0x1p127, 16, 1), 0x1p126);
  EXPECT_EQ(normalised(0x1p-100, 0, 0x1p-100, -0x1p100), -0x1p50);
  EXPECT_EQ(normalised(0x1p100, 0, 0x1p120, 0x1p-100), 0x1p-60);
}

TEST_P(DnnTest, AGradientTakesOtherMomentsAsGiven) {
  const BatchNormGradients by = BatchNormGradient(Channel({1, 5}, DType::kDouble), Fill(1, 1, 1),
                                                  {Fill(1, 1, 1), Fill(1, 1, 4)},
                                                  Channel({3, 7}, DType::kDouble), {.epsilon = 0});
  EXPECT_EQ(Scalar(by.scale), 14);
}

TEST_P(DnnTest, ChannelSumsRoundOnce) {
  const Tensor x = {
      MatrixFrom({{0x1p127, -0x1p127, 0x1p24, -0x1p24}, {0x1p127, -0x1p127, 1, 0}}, DType::kFloat),
      2, 1, 2};
  EXPECT_EQ(Cells(ChannelSums(x)), (std::vector<double>{0, 1}));
}

TEST_P(DnnTest, AnAverageOfTheLargestCellsFits) {
  for (const auto& [value, dtype] :
       {std::pair{0x1p127, DType::kFloat}, {0x1p1023, DType::kDouble}}) {
    const Tensor x = {Uniformly(1, 3, value, dtype), 1, 1, 3};
    const PoolOptions pairs = {{1, 2}, Extent{1, 1}};
    const Tensor y = AveragePool(x, pairs);
    EXPECT_EQ(Cells(y.matrix), (std::vector{value, value}));
    EXPECT_EQ(Cells(AveragePoolGradient(x, y, pairs).matrix),
              (std::vector{value / 2, value, value / 2}));
  }
}

TEST_P(DnnTest, EveryGradientMatchesFiniteDifferences) {
  const Tensor x = RandomTensor(2, 2, {4, 5}, 1);
  const Tensor w = RandomTensor(3, 2, {2, 3}, 2);
  const ConvOptions conv = {.stride = {1, 2}, .padding = {1, 1}, .dilation = {2, 1}};
  Tensor dy = RandomLike(Conv2d(x, w, conv), 3);
  ExpectGradient(Conv2dInputGradient(x, w, dy, conv).matrix, x.matrix, dy,
                 [&](const Matrix& m) { return Conv2d(x.With(m), w, conv); });
  ExpectGradient(Conv2dFilterGradient(x, w, dy, conv).matrix, w.matrix, dy,
                 [&](const Matrix& m) { return Conv2d(x, w.With(m), conv); });
  for (const PoolOptions& pool :
       {PoolOptions{{3, 2}, Extent{1, 1}, {1, 1}}, PoolOptions{{2, 2}, Extent{2, 3}}}) {
    dy = RandomLike(MaxPool(x, pool), 4);
    ExpectGradient(MaxPoolGradient(x, dy, pool).matrix, x.matrix, dy,
                   [&](const Matrix& m) { return MaxPool(x.With(m), pool); });
    ExpectGradient(AveragePoolGradient(x, dy, pool).matrix, x.matrix, dy,
                   [&](const Matrix& m) { return AveragePool(x.With(m), pool); });
  }
  dy = RandomLike(x, 5);
  const Matrix scale = MatrixFrom({{0.5}, {-2}});
  const Matrix bias = MatrixFrom({{1}, {3}});
  ExpectGradient(ReluGradient(x, dy).matrix, x.matrix, dy,
                 [&](const Matrix& m) { return Relu(x.With(m)); });
  ExpectGradient(ChannelSums(dy), bias, dy, [&](const Matrix& m) { return BiasAdd(x, m); });
  const auto train = [&](const Matrix& cells, const Matrix& by, const Matrix& plus) {
    return BatchNormTraining(x.With(cells), by, plus, {bias, bias});
  };
  const BatchNormGradients by = BatchNormGradient(x, scale, train(x.matrix, scale, bias).batch, dy);
  ExpectGradient(by.x.matrix, x.matrix, dy,
                 [&](const Matrix& m) { return train(m, scale, bias).output; });
  ExpectGradient(by.scale, scale, dy,
                 [&](const Matrix& m) { return train(x.matrix, m, bias).output; });
  ExpectGradient(by.bias, bias, dy,
                 [&](const Matrix& m) { return train(x.matrix, scale, m).output; });
}

TEST_P(DnnTest, AResultIsReusedButNeverForAnotherGeometry) {
  const Tensor x = RandomTensor(2, 1, {4, 6}, 1);
  const Tensor w = RandomTensor(1, 1, {3, 3}, 2);
  const std::vector<double> first = Cells(Conv2d(x, w).matrix);
  EXPECT_EQ(Cells(Conv2d(x, w).matrix), first);
  EXPECT_EQ(runtime().Steps("Conv2d"), 1);
  ExpectRightConvolution({x.matrix, 1, 6, 4}, w, {});
  EXPECT_NE(Cells(MaxPool(x).matrix), Cells(AveragePool(x).matrix));
  EXPECT_THAT(Explain(Conv2d(x, w).matrix), testing::HasSubstr("Conv2d"));
}

TEST_P(DnnTest, ABatchLargerThanTheBudgetRunsInPanels) {
  constexpr size_t kBudget = 1 << 20;
  const TestRuntime small(GetParam(), {.device_memory = kBudget});
  const Tensor x = RandomTensor(300, 4, {16, 16}, 1);
  const Tensor w = RandomTensor(4, 4, {3, 3}, 2);
  const Matrix each = MatrixFrom({{1, 2, 3, 4}});
  const Tensor y = BatchNormTraining(Conv2d(x, w), each, each, {each, each}).output;
  const Tensor dy = MaxPoolGradient(y, MaxPool(y));
  for (const Tensor& result : {Conv2dFilterGradient(x, w, dy), Conv2dInputGradient(x, w, dy),
                               AveragePoolGradient(y, AveragePool(y))})
    EXPECT_TRUE(Near(small.Cells(result.matrix), Cells(result.matrix), 1e-9));
  EXPECT_LE(small->stats().peak_device_bytes, kBudget);
  EXPECT_GT(small->stats().evictions, 0);
}

TEST_P(DnnTest, EveryBatchSizeLeavesRoomForItsWorkspace) {
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20});
  const PoolOptions same = {{3, 3}, Extent{1, 1}, {1, 1}};
  for (int images = 50; images < 130; images += 9) {
    const Tensor x = RandomTensor(images, 1, {32, 32}, 1, DType::kFloat);
    const Matrix dx = MaxPoolGradient(x, RandomLike(x, 2), same).matrix;
    EXPECT_EQ(small.Cells(dx), Cells(dx));
  }
}

TEST_P(DnnTest, LargeBatchesThatWereBoundAreConvolvedApartAndHaveOneValue) {
  const Tensor base = RandomTensor(520, 2, {64, 64}, 1);
  const Tensor added = RandomTensor(3, 2, {64, 64}, 2);
  const Tensor w = RandomTensor(1, 2, {3, 3}, 3);
  const Matrix y = Conv2d(base.With(RBind({base.matrix, added.matrix})), w).matrix;
  const Matrix last = Slice(y, {520, 523});
  EXPECT_THAT(runtime()->Explain(last), testing::Not(testing::HasSubstr("520x")));
  const std::vector<double> alone = Cells(last);
  EXPECT_EQ(alone, Cells(Conv2d(added, w).matrix));
  const std::vector<double> all = Cells(y);
  EXPECT_EQ(alone, std::vector(all.end() - std::ssize(alone), all.end()));
}

TEST_P(DnnTest, NoImagesAndSparseImagesWork) {
  const Tensor none = RandomTensor(0, 2, {4, 4}, 1);
  const Tensor w = RandomTensor(3, 2, {3, 3}, 2);
  EXPECT_EQ(Get(MaxPool(Conv2d(none, w)).matrix)->shape(), (Shape{0, 3}));
  EXPECT_EQ(Cells(Conv2dFilterGradient(none, w, Conv2d(none, w)).matrix), std::vector<double>(54));
  const Tensor x = Relu(RandomTensor(2, 2, {4, 4}, 3));
  ExpectRightConvolution(x.With(ToSparse(x.matrix)), w.With(ToSparse(w.matrix)), {});
}

TEST(DnnErrorTest, NamesTheOperatorAndTheCause) {
  const Tensor x = RandomTensor(2, 2, {4, 4}, 1);
  const Tensor w = RandomTensor(3, 2, {3, 3}, 2);
  const Matrix two = Fill(2, 1, 1);
  const int64_t huge = std::numeric_limits<int64_t>::max();
  const std::pair<Tensor, std::string> cases[] = {
      {Conv2d({x.matrix, 2, 4, 5}, w),
       "Conv2d(2x32 double, 3x18 double): a row of 32 cells is not an image of 2x4x5"},
      {Conv2d({x.matrix, -2, -4, 4}, w), "is not an image"},
      {Conv2d({x.matrix, huge, huge, huge}, w), "is not an image"},
      {Conv2d({x.matrix, 1, 8, 4}, w), "differ in their channels"},
      {Conv2d(x, w.With(Fill(0, 18, 0))), "no filters"},
      {Conv2d(x, w.With(Cast(w.matrix, DType::kFloat))), "types differ"},
      {Conv2d(x, w, {.stride = {0, 1}}), "strides"},
      {Conv2d(x, w, {.padding = {huge, 0}}), "padding"},
      {Conv2d(x, w, {.stride = {2, 2}, .dilation = {2, 1}}), "larger than the padded image"},
      {Conv2d(x, w, {.padding = {32768, 32768}}), "2^31 - 1"},
      {Conv2dInputGradient(x, w, x), "dy is 2x2x4x4, and the output is 2x3x2x2"},
      {MaxPool(x, {.window = {5, 1}}), "larger than the padded image"},
      {MaxPool(x, {.padding = {2, 0}}), "half the window"},
      {MaxPool(x.With(Cast(x.matrix, DType::kInt64))), "int64"},
      {AveragePoolGradient(x, x), "dy is"},
      {BiasAdd(x, Fill(3, 1, 0)), "BiasAdd(2x32 double, 3x1 double): a vector must have one cell"},
      {BatchNorm(x, two, two, {two, two}, {.epsilon = -1}), "epsilon"},
      {BatchNormTraining({Fill(1, 2, 0), 2}, two, two, {two, two}).output, "two cells or more"},
      {BiasAdd(MaxPool(Conv2d(x, w, {.stride = {0, 1}})), two), "Conv2d("},
  };
  for (const auto& [tensor, text] : cases)
    EXPECT_TRUE(Fails(tensor.matrix.status(), kInvalid, text));
}

WEIR_ON_EVERY_DEVICE(DnnTest);

TEST_P(DnnTest, ARecurringNetworkIsReplayedWithTheSameBits) {
  const TestRuntime stepwise(GetParam(), {.replay = false});
  const TestRuntime replaying(GetParam(), {.capture = true});
  const Tensor filters = RandomTensor(4, 3, {3, 3}, 1);
  const auto network = [&](int round) {
    // The two poolings differ in nothing but their attributes.
    const Extent padding = round % 2 == 0 ? Extent{0, 0} : Extent{1, 1};
    const Tensor features = Relu(Conv2d(RandomTensor(2, 3, {9, 9}, round), filters));
    return MaxPool(features, {.window = {3, 3}, .stride = Extent{4, 4}, .padding = padding}).matrix;
  };
  for (int round = 0; round < 16; ++round) {
    const auto actual = replaying->Submit(network(round), {.device = 0}).Get(kPatience);
    const auto expected = stepwise->Submit(network(round), {.reuse = false}).Get(kPatience);
    ASSERT_OK(actual);
    ASSERT_OK(expected);
    EXPECT_TRUE(BitEqual(*actual, *expected)) << "round " << round;
  }
  EXPECT_GT(replaying->stats().replays, 0);
}

}  // namespace
}  // namespace weir
