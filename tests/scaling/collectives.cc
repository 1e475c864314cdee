// Tests that every rank runs, under mpirun. They must not leave early, or the ranks lose step.

#include <cmath>

#include "absl/flags/flag.h"
#include "tests/serving/holdups.h"
#include "weir/distributed.h"

ABSL_FLAG(std::string, device, "cpu", "cpu, which is the checked device, or cuda");
ABSL_FLAG(bool, expect_nccl, false, "Whether groups should choose NCCL");

namespace weir {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;

class CollectivesTest : public testing::Test {
 protected:
  std::vector<double> Cells(const Matrix& matrix) const { return runtime_.Cells(matrix); }
  void ExpectUsable() const {
    EXPECT_THAT(Cells(group_->AllReduce(Fill(1, 1, 1))), ElementsAre(size_));
  }
  // The first rank has no rows, unless it is alone.
  RowPartitioned Partition(const Matrix& whole) const {
    const auto edge = [&](int rank) {
      return size_ == 1 ? rank * whole.rows() : std::max(rank - 1, 0) * whole.rows() / (size_ - 1);
    };
    return RowPartitioned::Create(*group_, Slice(whole, {edge(rank_), edge(rank_ + 1)})).value();
  }

  const TestDevice device_ =
      absl::GetFlag(FLAGS_device) == "cuda" ? TestDevice::kCuda : TestDevice::kChecked;
  // With room for one request, a collective whose thread submitted anything would hang.
  const TestRuntime runtime_{device_, {.device_memory = 1 << 28, .queue = {.requests = 1}}};
  std::unique_ptr<Group> group_ = Group::Create(*runtime_, MPI_COMM_WORLD).value();
  const int rank_ = group_->rank();
  const int size_ = group_->size();
  const bool is_last_ = rank_ == size_ - 1;
  const std::string last_ = "rank " + std::to_string(size_ - 1);
};

TEST_F(CollectivesTest, NcclIsUsedOnlyByOneGroupOnACardOfItsOwn) {
  EXPECT_EQ(group_->transport() == Transport::kNccl, absl::GetFlag(FLAGS_expect_nccl));
  EXPECT_EQ(Group::Create(*runtime_, MPI_COMM_WORLD).value()->transport(), Transport::kMpi);
  EXPECT_TRUE(Fails(Group::Create(*runtime_, MPI_COMM_WORLD, {.transport = Transport::kNccl}),
                    StatusCode::kFailedPrecondition, "GPU of its own"));
  EXPECT_TRUE(Fails(Group::Create(*runtime_, MPI_COMM_WORLD, {.device = is_last_ ? 7 : 0}),
                    StatusCode::kInvalidArgument, last_ + ": there is no device 7"));
}

TEST_F(CollectivesTest, EachGivesEveryRankItsResult) {
  const double triangle = size_ * (size_ + 1) / 2.0;
  for (DType dtype : kFloatTypes) {
    const Matrix own = MatrixFrom({{1, 2}}, dtype) * (rank_ + 1);
    EXPECT_THAT(Cells(group_->AllReduce(own) + 1), ElementsAre(triangle + 1, 2 * triangle + 1));
    EXPECT_THAT(Cells(group_->Broadcast(own, size_ - 1)), ElementsAre(size_, 2 * size_));
    EXPECT_THAT(Cells(own), ElementsAre(rank_ + 1, 2 * rank_ + 2));
  }
  std::vector<double> stacked;
  for (int rank = 0; rank < size_; ++rank) stacked.insert(stacked.end(), 2 * rank, rank);
  EXPECT_EQ(Cells(group_->AllGather(Fill(rank_, 2, rank_, DType::kInt64), std::ssize(stacked) / 2)),
            stacked);
  EXPECT_EQ(runtime_.Scalar(Sum(group_->AllGather(ToSparse(Eye(3) * (rank_ + 1))))), 3 * triangle);
  EXPECT_THAT(Cells(group_->AllReduce(Fill(0, 4, 1))), testing::IsEmpty());
}

TEST_F(CollectivesTest, EveryCellTypeIsAddedSentAndGathered) {
  for (const DType dtype : kAllTypes) {
    SCOPED_TRACE(Name(dtype));
    const Matrix own = MatrixFrom({{1, 2, 3}}, dtype) * (rank_ + 1);
    const int triangle = size_ * (size_ + 1) / 2;
    const Matrix total = group_->AllReduce(own);
    EXPECT_EQ(total.dtype(), dtype);
    EXPECT_THAT(Cells(total), ElementsAre(triangle, 2 * triangle, 3 * triangle));
    EXPECT_THAT(Cells(group_->Broadcast(own, size_ - 1)), ElementsAre(size_, 2 * size_, 3 * size_));
    EXPECT_THAT(Cells(Sum(group_->AllGather(own))), ElementsAre(6 * triangle));

    // The first rank has no rows, unless it is the only one.
    const Matrix rows = MatrixFrom({{1, 100}, {4, 100}}, dtype);
    const RowPartitioned x =
        RowPartitioned::Create(*group_, Slice(rows, {0, rank_ > 0 || is_last_ ? 2 : 0})).value();
    EXPECT_THAT(Cells(Sum(x, Axis::kEachCol)), ElementsAre(2.5 * x.rows(), 100 * x.rows()));
    EXPECT_THAT(Cells(Mean(x, Axis::kEachCol)), ElementsAre(2.5, 100));
    EXPECT_THAT(Cells(Variance(x, Axis::kEachCol)), ElementsAre(2.25, 0));
    EXPECT_THAT(Cells(Min(x, Axis::kEachCol)), ElementsAre(1, 100));
    EXPECT_THAT(Cells(Max(x, Axis::kEachCol)), ElementsAre(4, 100));
  }
}

TEST_F(CollectivesTest, SumsOfHalvesAreRoundedOnceAndSumsOfIntegersWrapRound) {
  const Matrix halves = Fill(1, 1, rank_ == 0 ? 2048 : 1, DType::kHalf);
  EXPECT_THAT(Cells(group_->AllReduce(halves)),
              ElementsAre(static_cast<double>(static_cast<_Float16>(2047 + size_))));
  // The first rank's part is too large for a half, and the others' take it back.
  const RowPartitioned x = RowPartitioned::Create(*group_, Fill(1, 1, 256, DType::kHalf)).value();
  const RowPartitioned y = x.With(Fill(1, 1, rank_ == 0 ? 256 * (size_ - 1) : -256, DType::kHalf));
  EXPECT_THAT(Cells(CrossProduct(x, y)), ElementsAre(0));
  EXPECT_THAT(Cells(group_->AllReduce(Fill(1, 300, 200, DType::kUint8))), Each(200 * size_ % 256));
  EXPECT_THAT(Cells(group_->AllReduce(Fill(1, 1, INT32_MIN, DType::kInt32))),
              ElementsAre(size_ % 2 * INT32_MIN));
  if (size_ == 1) return;
  EXPECT_TRUE(
      Fails(runtime_.Get(group_->AllReduce(Eye(2, is_last_ ? DType::kHalf : DType::kFloat))),
            StatusCode::kInvalidArgument, last_ + " called AllReduce of 2x2 half"));
}

TEST_F(CollectivesTest, LargeMatricesGoInPieces) {
  const Matrix cells = Sequence(2500000);
  EXPECT_EQ(runtime_.Scalar(Max(Abs(group_->AllReduce(cells) - size_ * cells))), 0);
  EXPECT_EQ(runtime_.Scalar(Max(Abs(group_->Broadcast(cells + rank_, 0) - cells))), 0);
}

TEST_F(CollectivesTest, AChainNeedsNoWaitingInBetween) {
  Matrix x = Fill(2, 2, 0);
  for (int i = 0; i < 150; ++i) x = group_->Broadcast(x + 1, i % size_);
  EXPECT_THAT(Cells(x), Each(150));
}

TEST_F(CollectivesTest, NeitherACacheHitNorADroppedResultSkipsOne) {
  const Matrix x = Sum(Uniformly(8, 8, 1));
  for (int round = 0; round < 3; ++round) {
    if (is_last_) {
      EXPECT_OK(runtime_->TrimCache().Get(kPatience));
    }
    Matrix dropped = group_->AllReduce(x * 100);
    if (is_last_) dropped = {};
    EXPECT_THAT(Cells(group_->AllReduce(x)), ElementsAre(64 * size_));
  }
}

TEST_F(CollectivesTest, TheyGoInTheOrderOfTheCallsWhicheverInputIsReadyFirst) {
  const TestRuntime roomy(device_);
  group_.reset();
  const std::unique_ptr<Group> group = Group::Create(*roomy, MPI_COMM_WORLD).value();
  const Barrier barrier;
  const Matrix& late = barrier.zero();
  const Matrix one = is_last_ ? late + 1 : Fill(1, 1, 1);
  const Matrix ten = is_last_ ? Fill(1, 1, 10) : late + 10;
  const Matrix first = group->AllReduce(one);
  const Matrix second = group->AllReduce(ten);
  EXPECT_EQ(roomy.Scalar(is_last_ ? ten : one), is_last_ ? 10 : 1);
  barrier.Open();
  EXPECT_EQ(roomy.Scalar(first), size_);
  EXPECT_EQ(roomy.Scalar(second), 10 * size_);
}

TEST_F(CollectivesTest, AFailureOnOneRankIsAnErrorOnAll) {
  const Matrix singular = Solve(Eye(2) * (is_last_ ? 0 : 1), Eye(2));
  const auto fails = [&](const Matrix& matrix, StatusCode code, const std::string& cause) {
    const absl::StatusOr<HostMatrix> result = runtime_.Get(matrix);
    EXPECT_TRUE(Fails(result, code, cause));
    EXPECT_TRUE(Fails(result, code, last_));
    ExpectUsable();
  };
  fails(group_->AllReduce(singular), StatusCode::kInvalidArgument, "singular");
  fails(group_->Broadcast(singular, size_ - 1), StatusCode::kInvalidArgument, "singular");
  fails(group_->AllGather(MatMul(Eye(2), Eye(is_last_ ? 3 : 2))), StatusCode::kInvalidArgument,
        "MatMul");
  std::stop_source stop;
  if (is_last_) stop.request_stop();
  fails(group_->AllReduce(Eye(2), {.stop = stop.get_token()}), StatusCode::kCancelled, "");
  fails(group_->Broadcast(Eye(2), 0, {.stop = stop.get_token()}), StatusCode::kCancelled, "");
  fails(group_->AllReduce(Eye(2),
                          {.deadline = is_last_ ? absl::InfinitePast() : absl::InfiniteFuture()}),
        StatusCode::kDeadlineExceeded, "");
  EXPECT_TRUE(
      Fails(group_->Agree(is_last_ ? absl::NotFoundError(std::string(900, 'x')) : absl::OkStatus())
                .Get(kPatience),
            StatusCode::kNotFound, last_ + ": xxx"));
}

TEST_F(CollectivesTest, ARuntimeThatIsShutDownStillTakesPart) {
  if (is_last_) runtime_->Shutdown();
  EXPECT_TRUE(Fails(runtime_.Get(group_->AllReduce(Eye(2))), StatusCode::kCancelled, "shut down"));
}

TEST_F(CollectivesTest, CallsThatAreWrongOrDoNotMatchFailOnAll) {
  const auto refused = [&](const Matrix& matrix, const std::string& cause) {
    EXPECT_TRUE(Fails(runtime_.Get(matrix), StatusCode::kInvalidArgument, cause));
  };
  refused(group_->Broadcast(Eye(2), size_), "the root is");
  refused(group_->AllGather(Eye(2), 1), "rows in all");
  if (size_ > 1) {
    refused(group_->AllReduce(Eye(is_last_ ? 3 : 2)), last_ + " called AllReduce of 3x3");
    refused(is_last_ ? group_->Broadcast(Eye(2), 0) : group_->AllReduce(Eye(2)),
            "called Broadcast");
    refused(group_->Broadcast(Eye(2), rank_), "from rank 1");
    EXPECT_TRUE(Fails(RowPartitioned::Create(*group_, Fill(1, is_last_ ? 3 : 2, 0)),
                      StatusCode::kInvalidArgument, last_ + " has 1x3"));
  }
  ExpectUsable();
}

TEST_F(CollectivesTest, ARankThatLeavesFailsTheOthersLaterCalls) {
  ExpectUsable();
  for (int i = 0; i < 3 && !is_last_; ++i)
    EXPECT_TRUE(Fails(runtime_.Get(group_->AllReduce(Eye(2))), StatusCode::kFailedPrecondition,
                      last_ + " has left"));
}

TEST_F(CollectivesTest, APartitionedMatrixAgreesWithTheWholeOne) {
  for (DType dtype : kFloatTypes) {
    const double tolerance = dtype == DType::kFloat ? 1e-5 : 1e-12;
    const auto agree = [&](const Matrix& a, const Matrix& b) {
      EXPECT_TRUE(Near(Cells(a), Cells(b), tolerance)) << b;
    };
    const Matrix x = FromHost(RandomHost(23, 4, 1, dtype));
    const Matrix y = FromHost(RandomHost(23, 1, 2, dtype));
    const Matrix w = FromHost(RandomHost(4, 1, 3, dtype));
    const RowPartitioned xs = Partition(x);
    const RowPartitioned ys = xs.With(Slice(y, xs.local_rows()));
    agree(Gather(xs), x);
    agree(Gram(xs), MatMul(Transpose(x), x));
    agree(CrossProduct(xs, ys), MatMul(Transpose(x), y));
    agree(Gradient(xs, w, [&](const Matrix& scores) { return Sigmoid(scores) - ys.local(); }),
          MatMul(Transpose(x), Sigmoid(MatMul(x, w)) - y));
    const RowPartitioned some = xs.Rows({{2, 5}, {9, 20}});
    const Matrix picked = RBind({Slice(x, {2, 5}), Slice(x, {9, 20})});
    agree(Gather(some), picked);
    agree(some.local(), Slice(picked, some.local_rows()));
    for (const Matrix& whole : {x, x + 1000, ReplaceSlice(x, Fill(1, 1, NAN, dtype), 22, 1)}) {
      const RowPartitioned parts = Partition(whole);
      for (Axis axis : {Axis::kAll, Axis::kEachCol}) {
        agree(Sum(parts, axis), Sum(whole, axis));
        agree(Mean(parts, axis), Mean(whole, axis));
        agree(Variance(parts, axis, Estimator::kSample), Variance(whole, axis, Estimator::kSample));
        agree(Min(parts, axis), Min(whole, axis));
        agree(Max(parts, axis), Max(whole, axis));
      }
    }
  }
}

// The products are small integers, and many tie. Some shards have fewer rows than k, or none.
TEST_F(CollectivesTest, AShardedSearchFindsWhatAWholeOneDoes) {
  const auto vectors = [](int64_t rows, uint64_t seed) {
    return Round(2 * FromHost(RandomHost(rows, 16, seed, DType::kHalf)));
  };
  const Matrix queries = vectors(3, 1);
  for (const auto& [rows, k] : {std::pair{1001, 12}, {9, 7}, {5, 5}, {5, 0}}) {
    const Matrix corpus = vectors(rows, 2);
    const auto score = [&](const Matrix& some) {
      const Matrix products = MatMul(some, Transpose(queries));
      return Where(products > 0, products, -INFINITY);
    };
    const RowPartitioned shards = Partition(corpus);
    const TopKResult best = TopK(shards.With(score(shards.local())), k);
    const TopKResult expected = TopK(score(corpus), k, Axis::kEachCol);
    EXPECT_EQ(Cells(best.indices), Cells(expected.indices));
    EXPECT_EQ(Cells(best.values), Cells(expected.values));
  }
  EXPECT_TRUE(Fails(runtime_.Get(TopK(Partition(queries), 4).indices), StatusCode::kInvalidArgument,
                    "k must be from 0 to all ranks' rows"));
  ExpectUsable();
}

TEST_F(CollectivesTest, APartitionedMatrixCarriesOneRanksMistakeToAll) {
  const RowPartitioned x = Partition(Fill(6, 2, 1));
  EXPECT_TRUE(Fails(runtime_.Get(Variance(is_last_ ? x.With(Fill(7, 2, 1)) : x)),
                    StatusCode::kInvalidArgument, "number of rows"));
  EXPECT_TRUE(
      Fails(runtime_.Get(Gram(x.Rows({{3, 5}, {4, 6}}))), StatusCode::kInvalidArgument, "ascend"));
  EXPECT_TRUE(Fails(runtime_.Get(Max(x, Axis::kEachRow)), StatusCode::kInvalidArgument, "local()"));
  ExpectUsable();
}

}  // namespace
}  // namespace weir
