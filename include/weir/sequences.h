// Operators over runs of rows, such as the tokens of sentences that are packed one after another.
//
// `offsets` is an int32 or int64 vector of segments + 1 row numbers. They start at 0, never fall,
// and end at the number of rows. Segment s is the rows from offsets[s] up to offsets[s + 1], and
// may be empty. Offsets are data: the plan does not depend on them, and bad ones fail the request
// with a message that names the first.
//
// A segment gets the same bits alone and in any company, and no NaN or infinity leaves its segment.

#ifndef WEIR_SEQUENCES_H_
#define WEIR_SEQUENCES_H_

#include <cstdint>
#include <optional>

#include "weir/matrix.h"

#pragma GCC visibility push(default)
namespace weir {

struct AttentionOptions {
  // The columns of q, k and v are cut into this many equal parts.
  int64_t heads = 1;
  // A query sees only the keys of its own segment. Without offsets all rows are one segment, and k
  // and v may have other rows than q.
  std::optional<Matrix> offsets;
  // A query sees no later key, and nothing in such a row touches its result. If there are more keys
  // than queries, the queries go with the last of them.
  bool causal = false;
  // By default 1 / sqrt(the columns of a head of q).
  std::optional<double> scale;
  // If k and v have fewer heads than q, a divisor of `heads`. Neighbouring heads of q share one.
  std::optional<int64_t> key_heads;
};

// For each head, Softmax(scale * MatMul(q, Transpose(k))) times v, side by side. The scores are
// never stored. A head of v may have another width than those of q and k. With no keys, the result
// is 0. For floating cells, and at most 2^30 rows and columns.
//
// 16-bit cells are multiplied and summed in float. On tensor cores, each softmax weight is rounded
// to 16 bits before it meets v.
Matrix Attention(const Matrix& q, const Matrix& k, const Matrix& v,
                 const AttentionOptions& options = {});

// A row for each segment, which reduces each column as Sum() and the others do, and has the type
// that they give. An empty segment gives 0, NaN, and the least or greatest value of the type, which
// for floating cells is an infinity.
Matrix SegmentSum(const Matrix& x, const Matrix& offsets);
Matrix SegmentMean(const Matrix& x, const Matrix& offsets);
Matrix SegmentMax(const Matrix& x, const Matrix& offsets);
Matrix SegmentMin(const Matrix& x, const Matrix& offsets);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_SEQUENCES_H_
