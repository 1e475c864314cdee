// Exact search: for each query, the rows with the largest inner products.

#include <algorithm>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "examples/cli.h"
#include "weir/npy.h"

ABSL_FLAG(std::string, queries, "",
          "A .npy file with a query in each row. By default, seeded ones");
ABSL_FLAG(int64_t, k, 10, "How many rows to report for each query");
ABSL_FLAG(std::string, dtype, "float", "float or half");

namespace examples {
namespace {

using weir::Matrix;

// The scores are floats whatever the vectors are, so that fewer of them tie.
weir::TopKResult Search(const Matrix& queries, const Matrix& corpus, int64_t k) {
  const Matrix scores = MatMul(queries, Transpose(corpus), {.result = weir::DType::kFloat});
  return TopK(scores, k, weir::Axis::kEachRow);
}

absl::StatusOr<Matrix> Vectors(const std::filesystem::path& path, weir::Shape sample,
                               uint64_t seed) {
  if (path.empty()) return weir::RandomNormal(sample.rows, sample.cols, {seed, sample.dtype});
  const absl::StatusOr<weir::HostMatrix> cells = weir::ReadNpy(path, {.dtype = sample.dtype});
  if (!cells.ok()) return cells.status();
  return weir::FromHost(*cells);
}

absl::Status Run(weir::Runtime& runtime) {
  const absl::StatusOr<weir::DType> dtype = FloatOrHalf(absl::GetFlag(FLAGS_dtype));
  if (!dtype.ok()) return dtype.status();
  const absl::StatusOr<Matrix> corpus = Vectors(DataPath(), {10000, 64, *dtype}, 1);
  if (!corpus.ok()) return corpus.status();
  const std::string file = absl::GetFlag(FLAGS_queries);
  absl::StatusOr<Matrix> queries = Vectors(file.empty() ? std::filesystem::path() : UsersPath(file),
                                           {3, corpus->cols(), *dtype}, 2);
  if (!queries.ok()) return queries.status();
  // An array of one dimension is read as a column.
  if (queries->cols() == 1 && queries->rows() == corpus->cols()) queries = Transpose(*queries);
  if (queries->cols() != corpus->cols()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the queries have %d columns, and the data %d", queries->cols(), corpus->cols()));
  }
  if (absl::GetFlag(FLAGS_k) < 1) return absl::InvalidArgumentError("--k must be at least 1");
  for (const Matrix& vectors : {*corpus, *queries}) {
    if (absl::Status finite = CheckFinite(runtime, vectors); !finite.ok()) return finite;
  }

  return TraceAndPrint(runtime, [&]() -> absl::StatusOr<Report> {
    const auto [scores, indices] =
        Search(*queries, *corpus, std::min(absl::GetFlag(FLAGS_k), corpus->rows()));
    const auto answers = WhenAll(runtime.Submit({indices, scores})).Get();
    if (!answers.ok()) return answers.status();
    return Report{{"indices", RowsOf<int64_t>((*answers)[0])},
                  {"scores", RowsOf<float, double>((*answers)[1])}};
  });
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::WithRuntime(argc, argv, "Finds the rows of --data that best match each query.",
                               {}, examples::Run);
}
