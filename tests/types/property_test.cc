// Random graphs that mix every cell type, on awkward shapes and at any alignment. Their terms have
// one right value, down to the bit. Each graph also ends in an operator that may round otherwise.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "absl/flags/flag.h"
#include "tests/types/exact.h"

ABSL_FLAG(int, type_seeds, 280, "How many seeds to try");

namespace weir::exact {
namespace {

using Wide = __int128;
using Line = std::vector<Real>;

struct Term {
  Matrix matrix;
  Table value;
  Real spacings = 0, slack = 0;
};

Wide Floored(Wide a, Wide b) {
  if (b == 0) return 0;
  const Wide quotient = a / b;
  return (b > 0 ? quotient * b > a : quotient * b < a) ? quotient - 1 : quotient;
}

bool IsShift(Wide count) { return count >= 0 && count < 64; }

// Either rule is null if the operator does not take those cells, or is not exact for them.
struct BinaryRule {
  Matrix (*build)(Operand, Operand);
  double (*for_floating)(double, double);
  Wide (*for_integers)(Wide, Wide);
};

#define WEIR_RULE(type, expression) [](type a, type b) -> type { return expression; }
#define WEIR_RULES(expression) WEIR_RULE(double, expression), WEIR_RULE(Wide, expression)
const BinaryRule kBinaryRules[] = {
    {operator+, WEIR_RULES(a + b)},
    {operator-, WEIR_RULES(a - b)},
    {operator*, WEIR_RULES(a * b)},
    {Less, WEIR_RULES(a < b)},
    {GreaterEqual, WEIR_RULES(a >= b)},
    {NotEqual, WEIR_RULES(a != b)},
    {Maximum, WEIR_RULE(double, std::isnan(b) ? b : std::max(a, b)),
     WEIR_RULE(Wide, std::max(a, b))},
    {[](Operand a, Operand b) { return Relu(-(a * 1)) + Abs(b * 1); },
     WEIR_RULE(double, std::max(-a, 0.0) + std::abs(b)), nullptr},
    {[](Operand a, Operand b) { return a / Abs(b * 1); }, WEIR_RULE(double, a / std::abs(b)),
     nullptr},
    {FloorDivide, nullptr, Floored},
    {Mod, nullptr, WEIR_RULE(Wide, b == 0 ? 0 : a - Floored(a, b) * b)},
    {BitAnd, nullptr, WEIR_RULE(Wide, a& b)},
    {BitOr, nullptr, WEIR_RULE(Wide, a | b)},
    {[](Operand a, Operand b) { return BitNot(BitXor(a, b)); }, nullptr, WEIR_RULE(Wide, ~(a ^ b))},
    {ShiftLeft, nullptr, WEIR_RULE(Wide, IsShift(b) ? a << b : 0)},
    {ShiftRight, nullptr, WEIR_RULE(Wide, a >> (IsShift(b) ? b : 64))},
};
#undef WEIR_RULES
#undef WEIR_RULE

// NaN is above every number.
bool IsAbove(Real a, Real b) { return std::isnan(a) ? !std::isnan(b) : a > b; }

// Replaces each line along `axis` with what `change` makes of it.
Table ByLines(const Table& x, Axis axis, DType dtype, const std::function<Line(Line)>& change) {
  const bool down = axis == Axis::kEachCol;
  std::vector<Line> lines(axis == Axis::kAll ? 1 : down ? x.cols : x.rows);
  for (int64_t i = 0; i < x.cells(); ++i)
    lines[axis == Axis::kAll ? 0 : down ? i % x.cols : i / x.cols].push_back(x.data[i]);
  for (Line& line : lines) line = change(line);
  const int64_t length = std::ssize(lines[0]);
  if (axis == Axis::kAll && length == x.cells()) return {{x.rows, x.cols, dtype}, lines[0]};
  if (down)
    return Generate({length, x.cols, dtype}, [&](int64_t i, int64_t j) { return lines[j][i]; });
  return Generate({std::ssize(lines), length, dtype},
                  [&](int64_t i, int64_t j) { return lines[i][j]; });
}

Real Total(const Line& line) { return std::accumulate(line.begin(), line.end(), Real{0}); }

Real LogOfSumOfExps(Line line) {
  for (Real& cell : line) cell = std::exp(cell);
  return std::log(Total(line));
}

class TypedGraph {
 public:
  explicit TypedGraph(int seed) : random_(seed), dtype_(kAllTypes[seed / 4 % kAllTypes.count]) {
    // On and around the edges of packs, warps and blocks.
    constexpr int64_t kSides[] = {1,  2,  3,   4,   7,   8,    12,   16,   17,   24,   33,
                                  48, 64, 100, 255, 384, 1023, 1024, 2056, 4112, 9001, 33008};
    do {
      rows_ = kSides[Below(std::ssize(kSides))];
      cols_ = kSides[Below(std::ssize(kSides))];
    } while (rows_ * cols_ > 34000);
  }

  std::vector<Term> Results() {
    Term last = Fresh({rows_, cols_, dtype_});
    const Term first = last = Combined(last);
    for (int64_t i = Below(5); i > 0; --i) {
      const int64_t move = Below(8);
      last = move < 4   ? Combined(last)
             : move < 5 ? Chosen(last)
             : move < 6 ? Moved(last)
             : move < 7 ? CastTo(last, AnyType())
                        : Centred(last);
    }
    return {first, last, Below(3) == 0 ? Ordered(last) : Reduced(last), Inexact()};
  }

 private:
  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }
  DType AnyType() { return kAllTypes[Below(kAllTypes.count)]; }
  Axis AnyAxis() { return std::array{Axis::kAll, Axis::kEachRow, Axis::kEachCol}[Below(3)]; }

  // Mostly small numbers, so that there are ties and zeros. With `is_wild`, any finite ones too.
  Real AnyCell(DType dtype, bool is_wild) {
    if (!IsFloating(dtype))
      return Wrapped(is_wild && Below(4) == 0 ? random_() >> Below(64) : Below(19) - 3, dtype);
    const Real unit = static_cast<Real>(static_cast<int64_t>(random_())) / 0x1p63L;
    if (Below(4) == 0) return std::round(3 * unit);
    return Converted(
        is_wild && Below(8) == 0 ? std::ldexp(unit, static_cast<int>(Below(42)) - 26) : 8 * unit,
        dtype);
  }

  // Some are cut from a longer vector or from wider rows, so that they start anywhere.
  Term Fresh(const Shape& shape, bool is_wild = true) {
    const int64_t cut = Below(6);
    const int64_t skip = cut < 2 ? 1 + Below(16) : 0;
    const Shape outer = cut == 0 ? Shape{skip + shape.cells(), 1, shape.dtype}
                                 : Shape{shape.rows, skip + shape.cols, shape.dtype};
    const Table whole = Generate(outer, [&](auto, auto) { return AnyCell(shape.dtype, is_wild); });
    if (cut == 0) {
      return {Reshape(Slice(Input(whole), {skip, outer.rows}), shape.rows, shape.cols),
              {shape, {whole.data.begin() + skip, whole.data.end()}}};
    }
    return {Slice(Input(whole), {0, outer.rows}, {skip, outer.cols}),
            Generate(shape, [&](int64_t i, int64_t j) { return whole.at(i, skip + j); })};
  }

  Term Beside(const Term& a, DType dtype) {
    return Fresh({Below(4) == 0 ? 1 : a.value.rows, Below(4) == 0 ? 1 : a.value.cols, dtype});
  }

  static Term Applied(const BinaryRule& rule, const Term& a, const Term& b) {
    const DType dtype = a.value.dtype;
    const Matrix result = rule.build(a.matrix, b.matrix);
    // A double has twice the digits of any narrower type, so rounding twice does no harm.
    return {result, Generate(result.shape(), [&](int64_t i, int64_t j) {
              const Real x = a.value.at(i, j);
              const Real y = b.value.at(i, j);
              return IsFloating(dtype)
                         ? Converted(
                               rule.for_floating(static_cast<double>(x), static_cast<double>(y)),
                               dtype)
                         : Wrapped(rule.for_integers(static_cast<Wide>(x), static_cast<Wide>(y)),
                                   dtype);
            })};
  }

  Term Combined(const Term& a) {
    const Term b = Beside(a, a.value.dtype);
    while (true) {
      const BinaryRule& rule = kBinaryRules[Below(std::ssize(kBinaryRules))];
      if (IsFloating(a.value.dtype) ? rule.for_floating != nullptr : rule.for_integers != nullptr)
        return Below(2) == 0 ? Applied(rule, a, b) : Applied(rule, b, a);
    }
  }

  Term Chosen(const Term& a) {
    const Term p = Beside(a, AnyType());
    const Term q = Beside(a, AnyType());
    const Term b = Beside(a, a.value.dtype);
    const bool both = Below(2) == 0;
    return {Where((both ? And : Or)(p.matrix, q.matrix), a.matrix, b.matrix),
            Generate(a.value, [&](int64_t i, int64_t j) {
              const int truths = (p.value.at(i, j) != 0 ? 1 : 0) + (q.value.at(i, j) != 0 ? 1 : 0);
              return (truths >= (both ? 2 : 1) ? a : b).value.at(i, j);
            })};
  }

  static Term CastTo(const Term& a, DType dtype) {
    const Matrix cast = Cast(a.matrix, dtype);
    return {cast, Generate(cast.shape(), [&](int64_t i, int64_t j) {
              return Converted(a.value.at(i, j), dtype);
            })};
  }

  Term Moved(const Term& a) {
    const Table& x = a.value;
    switch (Below(4)) {
      case 0:
        return {Transpose(a.matrix), Generate({x.cols, x.rows, x.dtype},
                                              [&](int64_t i, int64_t j) { return x.at(j, i); })};
      case 1:
        return {Reverse(a.matrix), {x, {x.data.rbegin(), x.data.rend()}}};
      case 2: {
        const Table picks =
            Generate({x.rows, 1, kIndexTypes[Below(2)]}, [&](auto, auto) { return Below(x.rows); });
        return {GatherRows(a.matrix, Input(picks)), Generate(x, [&](int64_t i, int64_t j) {
                  return x.at(static_cast<int64_t>(picks.data[i]), j);
                })};
      }
      default:
        break;
    }
    const Term b = Fresh(x);
    const bool by_rows = Below(2) == 0;
    const int64_t cut = Below((by_rows ? x.rows : x.cols) + 1);
    return {by_rows ? RBind({Slice(a.matrix, {0, cut}), Slice(b.matrix, {cut, x.rows})})
                    : CBind({Slice(a.matrix, {0, x.rows}, {0, cut}),
                             Slice(b.matrix, {0, x.rows}, {cut, x.cols})}),
            Generate(x, [&](int64_t i, int64_t j) {
              return ((by_rows ? i : j) < cut ? a : b).value.at(i, j);
            })};
  }

  static Term Largest(const Term& a, Axis axis) {
    return {Max(a.matrix, axis), ByLines(a.value, axis, a.value.dtype, [](const Line& line) {
              return Line{*std::ranges::min_element(line, IsAbove)};
            })};
  }

  Term Centred(const Term& a) { return Applied(kBinaryRules[1], a, Largest(a, AnyAxis())); }

  Term Reduced(const Term& a) {
    const Axis axis = AnyAxis();
    const int64_t kind = Below(IsFloating(a.value.dtype) ? 2 : 6);
    if (kind == 0) return Largest(a, axis);
    if (kind == 1) {
      return {ArgMin(a.matrix, axis), ByLines(a.value, axis, DType::kInt64, [](const Line& line) {
                const auto least = std::ranges::min_element(line, IsAbove, std::negate());
                return Line{static_cast<Real>(least - line.begin())};
              })};
    }
    const Matrix result = kind == 2   ? Sum(a.matrix, axis)
                          : kind == 3 ? SumOfSquares(a.matrix, axis)
                          : kind == 4 ? Product(BitOr(a.matrix, 1), axis)
                                      : CumSum(a.matrix, axis);
    return {result, ByLines(a.value, axis, DType::kInt64, [&](Line line) {
              uint64_t total = kind == 4 ? 1 : 0;
              for (Real& cell : line) {
                const auto bits = static_cast<uint64_t>(static_cast<Wide>(cell));
                total = kind == 4 ? total * (bits | 1) : total + (kind == 3 ? bits * bits : bits);
                cell = static_cast<int64_t>(total);
              }
              return kind == 5 ? line : Line{line.back()};
            })};
  }

  Term Ordered(const Term& a) {
    const Axis axis = AnyAxis();
    const bool sorts = Below(2) == 0;
    return {sorts ? Sort(a.matrix, axis, SortOrder::kDescending) : CumMax(a.matrix, axis),
            ByLines(a.value, axis, a.value.dtype, [&](Line line) {
              if (sorts) std::ranges::sort(line, IsAbove);
              for (size_t i = 1; !sorts && i < line.size(); ++i)
                line[i] = std::min(line[i], line[i - 1], IsAbove);
              return line;
            })};
  }

  // A 16-bit result is rounded once, from a float that is off by a few spacings of its own.
  Term Inexact() {
    const Term x = Fresh({rows_, cols_, dtype_}, /*is_wild=*/false);
    const Axis axis = AnyAxis();
    const DType dtype = IsFloating(dtype_) ? dtype_ : DType::kDouble;
    const Real spacings = kSixteenBitTypes.Has(dtype) ? 0.51L : 32;
    const Real unit = Spacing(1, ReducedType(dtype));
    const auto lines = [&](const auto& change) { return ByLines(x.value, axis, dtype, change); };
    const auto mean = [](const Line& line) { return Total(line) / line.size(); };
    switch (Below(IsFloating(dtype_) ? 6 : 2)) {
      case 0:
        return {Mean(x.matrix, axis), lines([&](const Line& line) { return Line{mean(line)}; }),
                spacings, 64 * unit};
      case 1:
        return {Variance(x.matrix, axis), lines([&](Line line) {
                  const Real centre = mean(line);
                  for (Real& cell : line) cell = (cell - centre) * (cell - centre);
                  return Line{mean(line)};
                }),
                spacings, 1e-7};
      case 2:
        return {LogSumExp(x.matrix, axis),
                lines([](const Line& line) { return Line{LogOfSumOfExps(line)}; }), spacings,
                16 * unit};
      case 3:
        return {Softmax(x.matrix, axis), lines([](Line line) {
                  const Real shift = LogOfSumOfExps(line);
                  for (Real& cell : line) cell = std::exp(cell - shift);
                  return line;
                }),
                spacings};
      case 4:
        return {CumSum(x.matrix, axis), lines([](Line line) {
                  std::partial_sum(line.begin(), line.end(), line.begin());
                  return line;
                }),
                spacings, 1e-9};
      default:
        return {Gelu(x.matrix),
                Generate(x.value,
                         [&](int64_t i, int64_t j) {
                           return x.value.at(i, j) *
                                  std::erfc(-x.value.at(i, j) / std::numbers::sqrt2_v<Real>) / 2;
                         }),
                spacings};
    }
  }

  std::mt19937_64 random_;
  const DType dtype_;
  int64_t rows_ = 1, cols_ = 1;
};

class TypesPropertyTest : public RuntimeTest {
 protected:
  // Seeds that leave this remainder by 4, so that shards can share the work.
  static void Check(int remainder, const RuntimeOptions& options, int rounds = 1) {
    const TestRuntime runtime(GetParam(), options);
    for (int seed = remainder; seed < absl::GetFlag(FLAGS_type_seeds) && !HasFailure(); seed += 4) {
      const std::vector<Term> terms = TypedGraph(seed).Results();
      std::vector<Matrix> matrices;
      matrices.reserve(terms.size());
      for (const Term& term : terms) matrices.push_back(term.matrix);
      for (int round = 0; round < rounds; ++round) {
        std::vector<Future<HostMatrix>> results = runtime->Submit(matrices);
        for (size_t i = 0; i < terms.size(); ++i) {
          const Term& term = terms[i];
          EXPECT_TRUE(Matches(results[i].Get(kPatience), term.value, term.spacings, term.slack))
              << "seed " << seed << "\n"
              << Lineage(term.matrix);
        }
      }
    }
  }
};
WEIR_ON_EVERY_DEVICE(TypesPropertyTest);

TEST_P(TypesPropertyTest, FusedResultsAreRight) { Check(0, {}); }
TEST_P(TypesPropertyTest, UnfusedResultsAreRight) { Check(1, {.fusion = false}); }
TEST_P(TypesPropertyTest, ReplayedResultsAreRight) { Check(2, {.reuse = false}, /*rounds=*/4); }
TEST_P(TypesPropertyTest, ResultsUnderASmallBudgetAreRight) {
  Check(3, {.device_memory = 2 << 20});
}

}  // namespace
}  // namespace weir::exact
